//! Forwards what a static pod prints, over all its restarts, from the files that its kubelet has it written to.

use std::collections::{BTreeMap, btree_map};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rollproof_core::component::Component;

use super::Reports;
use crate::protocol::Report;

const PODS: &str = "/var/log/pods";
const PAUSE: Duration = Duration::from_millis(200);
const CHUNK: usize = 256 << 10;

/// A file stays open, so that its end is read even after the kubelet has rotated or removed it.
struct Tail {
    file: BufReader<File>,
    unfinished: Vec<u8>,
}

pub async fn forward(component: Component, reports: Reports) {
    let (booted, mut tails) = (SystemTime::now(), BTreeMap::new());
    loop {
        for path in files_of(component) {
            let Ok(metadata) = path.metadata() else { continue };
            // What was written before a reboot has been sent already.
            let is_of_this_boot = metadata.modified().is_ok_and(|at| at >= booted);
            let identity = (metadata.created().ok(), std::os::unix::fs::MetadataExt::ino(&metadata));
            if let (btree_map::Entry::Vacant(place), true) = (tails.entry(identity), is_of_this_boot)
                && let Ok(file) = File::open(path)
            {
                place.insert(Tail { file: BufReader::new(file), unfinished: Vec::new() });
            }
        }
        for tail in tails.values_mut() {
            while let Some(text) = tail.read_on() {
                if reports.send(Report::Log { component, text }).await.is_err() {
                    return;
                }
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}

fn files_of(component: Component) -> impl Iterator<Item = PathBuf> {
    let within = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let prefix = format!("kube-system_{component}-");
    let pods = within(Path::new(PODS)).filter(move |pod| pod.file_name().to_string_lossy().starts_with(&prefix));
    let files = pods.flat_map(move |pod| within(&pod.path().join(component.name()))).map(|file| file.path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "log"))
}

impl Tail {
    fn read_on(&mut self) -> Option<String> {
        let mut text = String::new();
        while text.len() < CHUNK {
            let read = self.file.read_until(b'\n', &mut self.unfinished);
            if read.is_err() || !self.unfinished.ends_with(b"\n") {
                break;
            }
            text += printed(&String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)));
        }
        (!text.is_empty()).then_some(text)
    }
}

/// An entry is `TIME STREAM TAG TEXT`. The tag `P` marks part of a line.
fn printed(entry: &str) -> &str {
    match entry.splitn(4, ' ').collect::<Vec<_>>()[..] {
        [_, _, "P", part] => part.trim_end_matches('\n'),
        [_, _, _, line] => line,
        _ => entry,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_runtimes_prefix_is_dropped_and_parts_are_joined() {
        let entries = ["2026-01-01T00:00:00Z stderr P a b\n", "2026-01-01T00:00:00Z stderr F  c\n"];
        assert_eq!(entries.map(super::printed).concat(), "a b c\n");
    }
}
