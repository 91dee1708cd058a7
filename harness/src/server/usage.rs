//! How much processor time a node and its machine have had, as the kernel counts it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::protocol::{MachineUsage, Usage};

/// Keeps the totals from falling when a thread ends.
#[derive(Default)]
pub struct Meter {
    /// Nanoseconds on a processor, and waiting for one.
    threads: HashMap<PathBuf, (u64, u64)>,
    total: Usage,
}

impl Meter {
    /// What a kernel does not count stays zero, and excuses nothing.
    pub fn read(&mut self) -> Usage {
        let threads = numbered(Path::new("/proc")).flat_map(|process| numbered(&process.join("task")));
        let now: HashMap<_, _> = threads.filter_map(|thread| Some((thread.clone(), times_of(&thread)?))).collect();
        for (thread, (ran, waited)) in &now {
            let (had_run, had_waited) = self.threads.get(thread).copied().unwrap_or_default();
            self.total.ran += Duration::from_nanos(ran.saturating_sub(had_run));
            self.total.waited += Duration::from_nanos(waited.saturating_sub(had_waited));
        }
        self.threads = now;
        let text = |path| fs::read_to_string(path).unwrap_or_default();
        Usage { machine: machine(&text("/proc/stat"), &text("/proc/pressure/memory")), ..self.total }
    }
}

fn numbered(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
        .map(|entry| entry.path())
}

fn times_of(thread: &Path) -> Option<(u64, u64)> {
    let text = fs::read_to_string(thread.join("schedstat")).ok()?;
    let mut numbers = text.split(' ').map_while(|number| number.parse().ok());
    numbers.next().zip(numbers.next())
}

fn machine(stat: &str, memory: &str) -> MachineUsage {
    // The kernel shows hundredths of a second: user, nice, system, idle, iowait, irq, softirq, steal.
    let first = stat.lines().next().unwrap_or_default().split_whitespace().skip(1);
    let times: Vec<_> = first.map_while(|ticks| Some(Duration::from_millis(ticks.parse().ok()?) * 10)).collect();
    let sum = |columns: &[usize]| columns.iter().filter_map(|column| times.get(*column)).sum();
    let stalled = memory.lines().find_map(|line| line.strip_prefix("full")?.split_once("total=")?.1.parse().ok());
    MachineUsage {
        processors: stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count(),
        busy: sum(&[0, 1, 2, 5, 6]),
        stolen: sum(&[7]),
        short_of_memory: Duration::from_micros(stalled.unwrap_or(0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_kernels_columns() {
        let stat = "cpu  100 20 30 9000 500 4 6 70 11 0\ncpu0 1\ncpu1 1\nintr 5\n";
        let read = machine(stat, "some avg10=0.00 total=9000000\nfull avg10=0.00 total=2000000\n");
        let times = [read.busy, read.stolen, read.short_of_memory].map(|time| time.as_millis());
        assert_eq!((read.processors, times), (2, [1600, 700, 2000]));
        assert_eq!(machine("", "").busy, Duration::ZERO);
    }
}
