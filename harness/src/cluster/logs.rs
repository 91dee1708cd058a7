//! The components' logs in the run's folder.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::node::Slot;
use crate::text::brief;

const TAIL_LINES: usize = 12;
const TAIL_BYTES: u64 = 256 << 10;

pub struct Logs {
    folder: PathBuf,
    files: Mutex<HashMap<Slot, File>>,
}

impl Logs {
    pub fn new(run_folder: PathBuf) -> Self {
        Self { folder: run_folder, files: Mutex::default() }
    }

    pub fn append(&self, slot: Slot, text: &str) {
        let append = || match self.files.lock().entry(slot) {
            Entry::Occupied(file) => file.into_mut().write_all(text.as_bytes()),
            Entry::Vacant(place) => {
                let path = self.folder.join(slot.log_path());
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                place.insert(File::create(path)?).write_all(text.as_bytes())
            }
        };
        // A disk that fails here fails the history too, and that ends the run.
        if let Err(error) = append() {
            tracing::debug!("cannot write the log of {slot}: {error}");
        }
    }

    /// The end of a log, under a line that names the file.
    pub fn tail(&self, slot: Slot) -> String {
        let path = self.folder.join(slot.log_path());
        let mut bytes = Vec::new();
        let _ = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.read_to_end(&mut bytes)
        });
        let text = String::from_utf8_lossy(&bytes);
        format!(
            "  the end of {}:\n{}",
            path.display(),
            telling_lines(&text).iter().map(|line| format!("    {}\n", brief(line, 300))).collect::<String>()
        )
    }
}

/// A program that refuses a flag prints its whole usage, or its stacks, around the one line that matters.
fn telling_lines(log: &str) -> Vec<&str> {
    let is_filler = |line: &&str| line.is_empty() || line.starts_with([' ', '\t']) || line.ends_with("flags:");
    let mut lines = Vec::new();
    for line in log.lines().rev().filter(|line| !is_filler(line)) {
        if !lines.contains(&line) && lines.len() < TAIL_LINES {
            lines.insert(0, line);
        }
    }
    lines
}
