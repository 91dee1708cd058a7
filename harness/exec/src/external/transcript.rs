//! Copies what a command of the host prints to its log, without secrets.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;

use rollproof_cluster::secret::{LineRedactor, Secrets};
use rollproof_core::text::brief;

const CHUNK: usize = 1 << 20;
const TAIL_BYTES: usize = 64;
/// A command that prints without a pause must not keep the run from its other work.
const CHUNKS_AT_ONCE: usize = 16;

pub struct Transcript<'a> {
    /// It has no name. A pipe would end whatever the command leaves running.
    spool: File,
    copied: u64,
    /// The last bytes of what has been copied.
    tail: Vec<u8>,
    log: File,
    secrets: &'a Secrets,
    redactor: LineRedactor,
    pub last_line: String,
}

impl<'a> Transcript<'a> {
    pub fn open(path: &Path, secrets: &'a Secrets) -> Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let log = File::options().create(true).append(true).open(path)?;
        // On the folder's disk, whose room is watched.
        let spool = tempfile::Builder::new().append(true).tempfile_in(path.parent().unwrap_or(path))?.into_file();
        Ok(Self {
            spool,
            copied: 0,
            tail: Vec::new(),
            log,
            secrets,
            redactor: LineRedactor::default(),
            last_line: String::new(),
        })
    }

    pub fn sink(&self) -> Result<Stdio> {
        Ok(self.spool.try_clone()?.into())
    }

    /// Until the command `has_ended`, half a line waits for its other half.
    pub fn copy(&mut self, has_ended: bool) -> Result<()> {
        // `>/dev/stderr` in a shell empties the file.
        let mut now = vec![0; self.tail.len()];
        if self.spool.read_exact_at(&mut now, self.copied - self.tail.len() as u64).is_err() || now != self.tail {
            (self.copied, self.tail) = (0, Vec::new());
        }
        let mut bytes = vec![0; CHUNK];
        for _ in (0..).take_while(|round| has_ended || *round < CHUNKS_AT_ONCE).take(CHUNKS_AT_ONCE * 64) {
            let read = self.spool.read_at(&mut bytes, self.copied)?;
            let lines = bytes[..read].iter().rposition(|byte| *byte == b'\n').map(|end| end + 1);
            let length = lines.unwrap_or(if has_ended || read == CHUNK { read } else { 0 });
            if length == 0 {
                break;
            }
            self.copied += length as u64;
            self.tail = bytes[length.saturating_sub(TAIL_BYTES)..length].to_vec();
            let text = String::from_utf8_lossy(&bytes[..length]);
            let text = self.redactor.redact(self.secrets, &text);
            self.log.write_all(text.as_bytes())?;
            for line in text.lines() {
                self.last_line = brief(line, 500);
                tracing::info!("{:>7} | {}", "", self.last_line);
            }
        }
        Ok(())
    }
}

impl Drop for Transcript<'_> {
    /// What an interrupted command says as it ends.
    fn drop(&mut self) {
        let _ = self.copy(true);
    }
}
