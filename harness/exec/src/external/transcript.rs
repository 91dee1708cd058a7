//! Keeps what a command of the host prints, without secrets. Only a user who asks for that gets it.

use std::fs::{self, File};
use std::io::{PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};

use rollproof_agent::wait::until;
use rollproof_cluster::secret::{LineRedactor, Secrets};
use rollproof_core::text::brief;

/// Of its end.
const KEPT_BYTES: u64 = 64 << 20;
/// A process of its own reads the pipe, so that neither our end nor a full disk breaks it.
const COPY: &str = "trap '' HUP INT TERM PIPE TTOU XFSZ; exec tee -a /dev/stderr /dev/null";

pub struct Transcript {
    /// It has no name, so what is not yet hidden is in no folder.
    spool: File,
    tee: Child,
    log: PathBuf,
}

impl Transcript {
    /// What is written to the pipe also goes to standard error, as it is.
    pub fn open(log: PathBuf) -> Result<(Self, PipeWriter)> {
        let folder = log.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let (spool, (reader, writer)) = (tempfile::tempfile_in(folder)?, std::io::pipe()?);
        let mut tee = Command::new("sh");
        tee.args(["-c", COPY]).stdin(reader).stdout(std::io::stderr()).stderr(spool.try_clone()?).process_group(0);
        Ok((Self { tee: tee.spawn()?, spool, log }, writer))
    }

    /// At the end, since a line may name as a secret what an earlier one has shown. Returns the last line.
    pub async fn write(mut self, secrets: &Secrets) -> Result<String> {
        // What the command leaves running keeps the pipe open.
        let has_ended = || std::future::ready(self.tee.try_wait().ok().flatten().context("it still runs"));
        let _ = until(Duration::from_secs(1), has_ended).await;
        let (skipped, mut bytes) = (self.spool.metadata()?.len().saturating_sub(KEPT_BYTES), Vec::new());
        self.spool.seek(SeekFrom::Start(skipped))?;
        self.spool.take(KEPT_BYTES).read_to_end(&mut bytes)?;
        let (text, secrets) = (String::from_utf8_lossy(&bytes), secrets.with_whole_environment());
        // Half a secret would not be recognized.
        let text = if skipped > 0 { text.split_once('\n').unwrap_or_default().1 } else { &text };
        secrets.remember_shapes_in(text);
        let shown = LineRedactor::default().redact(&secrets, text);
        File::options().create(true).append(true).open(&self.log)?.write_all(shown.as_bytes())?;
        Ok(brief(shown.lines().next_back().unwrap_or_default(), 200))
    }
}
