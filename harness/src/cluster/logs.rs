//! The components' logs in the run's folder.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

use crate::component::Component;
use crate::node::Slot;
use crate::secret::{Secrets, Sieve};
use crate::text::brief;

const TAIL_LINES: usize = 12;
const TAIL_BYTES: u64 = 256 << 10;

pub struct Logs {
    folder: PathBuf,
    secrets: Secrets,
    files: Mutex<HashMap<Slot, (File, Sieve)>>,
    /// Why one could not be written.
    pub(super) failure: SetOnce<String>,
    /// How far each log has got.
    ends: watch::Sender<LogCursor>,
}

/// A place in every log.
#[derive(Clone, Debug, Default)]
pub struct LogCursor(BTreeMap<Slot, u64>);

impl LogCursor {
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.0.keys().copied()
    }

    /// The places that differ from those of `earlier`.
    pub fn moved_since(&self, earlier: &Self) -> Vec<(Slot, u64)> {
        self.0.iter().filter(|(slot, end)| earlier.0.get(slot) != Some(end)).map(|(slot, end)| (*slot, *end)).collect()
    }
}

impl Logs {
    pub fn new(run_folder: PathBuf, secrets: Secrets) -> Self {
        let (files, failure, ends) = Default::default();
        Self { folder: run_folder, secrets, files, failure, ends }
    }

    pub fn append(&self, slot: Slot, text: &str) {
        let mut files = self.files.lock();
        let mut append = || {
            let (file, sieve) = match files.entry(slot) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(place) => {
                    let path = self.folder.join(slot.log_path());
                    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                    place.insert((File::create(path)?, Sieve::default()))
                }
            };
            let text = sieve.pass(&self.secrets, text);
            file.write_all(text.as_bytes()).map(|()| text.len() as u64)
        };
        match append() {
            Ok(length) => self.ends.send_modify(|ends| *ends.0.entry(slot).or_default() += length),
            Err(error) => drop(self.failure.set(format!("cannot write {}: {error}", slot.log_path()))),
        }
    }

    /// Makes the log of `slot` another name for that of `process`, on the same node.
    pub fn alias(&self, slot: Slot, process: Component) {
        self.append(Slot::new(slot.node, process), "");
        let _ = std::os::unix::fs::symlink(format!("{process}.log"), self.folder.join(slot.log_path()));
    }

    /// The ends of all logs, now and as they move.
    pub fn ends(&self) -> watch::Receiver<LogCursor> {
        self.ends.subscribe()
    }

    /// What has come since `cursor`, which moves to the end.
    pub fn read_on(&self, slot: Slot, cursor: &mut LogCursor) -> std::io::Result<String> {
        let end = self.ends.borrow().0.get(&slot).copied().unwrap_or_default();
        let from = cursor.0.insert(slot, end).unwrap_or_default();
        let mut bytes = Vec::new();
        if end > from {
            let mut file = File::open(self.folder.join(slot.log_path()))?;
            file.seek(SeekFrom::Start(from))?;
            file.take(end - from).read_to_end(&mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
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
