//! The components' logs in the run's folder.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

use rollproof_core::component::Component;
use rollproof_core::node::Slot;
use rollproof_core::text::brief;

use crate::secret::{LineRedactor, Secrets};

const TAIL_LINES: usize = 12;
const TAIL_BYTES: u64 = 256 << 10;

pub struct Logs {
    folder: PathBuf,
    secrets: Secrets,
    files: Mutex<HashMap<Slot, Log>>,
    /// Why one could not be written.
    pub(crate) failure: SetOnce<String>,
    /// How far each log has got.
    ends: watch::Sender<LogCursor>,
}

struct Log {
    file: File,
    length: u64,
    redactor: LineRedactor,
    /// The parts of the file in which something is hidden, each as it was printed. Patterns are matched against that.
    originals: Vec<(Range<u64>, String)>,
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

    /// Returns `text` as the file has it, with its secrets hidden.
    pub fn append<'a>(&self, slot: Slot, text: &'a str) -> Cow<'a, str> {
        let mut files = self.files.lock();
        let mut append = || {
            let log = match files.entry(slot) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(place) => {
                    let path = self.folder.join(slot.log_path());
                    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                    place.insert(Log {
                        file: File::create(path)?,
                        length: 0,
                        redactor: LineRedactor::default(),
                        originals: Vec::new(),
                    })
                }
            };
            let (shown, start) = (log.redactor.redact(&self.secrets, text), log.length);
            log.file.write_all(shown.as_bytes())?;
            log.length += shown.len() as u64;
            log.originals.extend((shown != text).then(|| (start..log.length, text.to_owned())));
            std::io::Result::Ok((log.length, shown))
        };
        match append() {
            Ok((length, shown)) => {
                self.ends.send_modify(|ends| *ends.0.entry(slot).or_default() = length);
                shown
            }
            Err(error) => {
                let _ = self.failure.set(format!("cannot write {}: {error}", slot.log_path()));
                Cow::default()
            }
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

    /// What has been printed since `cursor`, which moves to the end. Nothing is hidden in it.
    pub fn read_on(&self, slot: Slot, cursor: &mut LogCursor) -> std::io::Result<String> {
        let end = self.ends.borrow().0.get(&slot).copied().unwrap_or_default();
        let from = cursor.0.insert(slot, end).unwrap_or_default();
        let mut bytes = Vec::new();
        if end > from {
            let mut file = File::open(self.folder.join(slot.log_path()))?;
            file.seek(SeekFrom::Start(from))?;
            let mut done = from;
            for (part, original) in self.originals(slot, from..end) {
                (&mut file).take(part.start - done).read_to_end(&mut bytes)?;
                bytes.extend(original.as_bytes());
                done = file.seek(SeekFrom::Start(part.end))?;
            }
            file.take(end.saturating_sub(done)).read_to_end(&mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn originals(&self, slot: Slot, within: Range<u64>) -> Vec<(Range<u64>, String)> {
        let files = self.files.lock();
        let all = files.get(&slot).map_or(&[][..], |log| &log.originals);
        let later = all.iter().skip(all.partition_point(|(part, _)| part.start < within.start));
        later.take_while(|(part, _)| part.start < within.end).cloned().collect()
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
            relevant_lines(&text).iter().map(|line| format!("    {}\n", brief(line, 300))).collect::<String>()
        )
    }
}

/// A program that refuses a flag prints its whole usage, or its stacks, around the one line that matters.
fn relevant_lines(log: &str) -> Vec<&str> {
    let is_noise = |line: &&str| line.is_empty() || line.starts_with([' ', '\t']) || line.ends_with("flags:");
    let mut lines = Vec::new();
    for line in log.lines().rev().filter(|line| !is_noise(line)) {
        if !lines.contains(&line) && lines.len() < TAIL_LINES {
            lines.insert(0, line);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_hides_a_secret_that_patterns_still_see() {
        let folder = tempfile::tempdir().unwrap();
        let logs = Logs::new(folder.path().to_owned(), Secrets::default());
        let (slot, mut cursor) =
            (Slot::new(rollproof_core::node::NodeName::Balancer, Component::Haproxy), LogCursor::default());
        let lines = ["one\n", "Bearer 0123456789abcdef0123\n", "two\n"];
        for _ in 0..2 {
            lines.iter().for_each(|line| drop(logs.append(slot, line)));
            assert_eq!(logs.read_on(slot, &mut cursor).unwrap(), lines.concat());
        }
        let file = std::fs::read_to_string(folder.path().join(slot.log_path())).unwrap();
        assert_eq!(file, "one\nBearer <hidden-1>\ntwo\n".repeat(2));
    }
}
