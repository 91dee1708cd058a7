//! How much processor time a node and its machine have had, as the kernel counts it.

use std::collections::HashMap;
use std::time::Duration;

use procfs::process::all_processes;
use procfs::{Current, CurrentSI, KernelStats, MemoryPressure};

use crate::protocol::{MachineUsage, Usage};

/// Of cgroup v2 and v1, from Linux 6.6 on. Unlike `cpu.stat`, they count the quota of an enclosing cgroup, such as a CI job's.
const THROTTLING: [&str; 2] = ["/sys/fs/cgroup/cpu.stat.local", "/sys/fs/cgroup/cpu/cpu.stat.local"];

/// Keeps the totals from falling when a thread ends.
#[derive(Default)]
pub struct Meter {
    /// By thread id: nanoseconds on a processor, and waiting for one.
    threads: HashMap<i32, (u64, u64)>,
    total: Usage,
}

impl Meter {
    /// What a kernel does not count stays zero, so it is never taken for host contention.
    pub fn read(&mut self) -> Usage {
        let processes = all_processes().into_iter().flatten().flatten();
        let threads = processes.flat_map(|process| process.tasks().into_iter().flatten().flatten());
        let now: HashMap<_, _> = threads
            .filter_map(|thread| {
                thread.schedstat().ok().map(|times| (thread.tid, (times.sum_exec_runtime, times.run_delay)))
            })
            .collect();
        for (thread, (ran, waited)) in &now {
            let (had_run, had_waited) = self.threads.get(thread).copied().unwrap_or_default();
            self.total.ran += Duration::from_nanos(ran.saturating_sub(had_run));
            self.total.waited += Duration::from_nanos(waited.saturating_sub(had_waited));
        }
        self.threads = now;
        let throttled = THROTTLING.iter().find_map(|file| throttled(&std::fs::read_to_string(file).ok()?));
        let machine = machine(KernelStats::current().ok(), MemoryPressure::current().ok());
        Usage { machine, throttled: throttled.unwrap_or_default(), ..self.total }
    }
}

fn throttled(stat: &str) -> Option<Duration> {
    stat.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_usec", micros) => micros.parse().ok().map(Duration::from_micros),
        ("throttled_time", nanos) => nanos.parse().ok().map(Duration::from_nanos),
        _ => None,
    })
}

fn machine(stat: Option<KernelStats>, memory: Option<MemoryPressure>) -> MachineUsage {
    let short_of_memory = Duration::from_micros(memory.map_or(0, |memory| memory.full.total));
    let Some(KernelStats { total, cpu_time, .. }) = stat else {
        return MachineUsage { short_of_memory, ..MachineUsage::default() };
    };
    let interrupts = total.irq_duration().unwrap_or_default() + total.softirq_duration().unwrap_or_default();
    MachineUsage {
        processors: cpu_time.len(),
        busy: total.user_duration() + total.nice_duration() + total.system_duration() + interrupts,
        stolen: total.steal_duration().unwrap_or_default(),
        short_of_memory,
    }
}

#[cfg(test)]
mod tests {
    use procfs::{FromRead, FromReadSI};

    use super::*;

    #[test]
    fn reads_the_kernels_columns() {
        let stat = "cpu  100 20 30 9000 500 4 6 70 11 0\ncpu0 1 0 0 0\ncpu1 1 0 0 0\nctxt 1\nbtime 1\nprocesses 1\n";
        let stat = || KernelStats::from_read(stat.as_bytes(), procfs::current_system_info()).ok();
        let memory = "some avg10=0 avg60=0 avg300=0 total=9000000\nfull avg10=0 avg60=0 avg300=0 total=2000000\n";
        let read = machine(stat(), MemoryPressure::from_read(memory.as_bytes()).ok());
        let times = [read.busy, read.stolen, read.short_of_memory].map(|time| time.as_millis());
        assert_eq!((read.processors, times), (2, [1600, 700, 2000]));
        assert_eq!(machine(stat(), None).busy, read.busy);
        assert_eq!(machine(None, None).busy, Duration::ZERO);
    }

    #[test]
    fn throttling_is_read_in_the_unit_of_each_cgroup_version() {
        for stat in ["throttled_usec 1500000\n", "throttled_time 1500000000\n"] {
            assert_eq!(throttled(stat), Some(Duration::from_millis(1500)));
        }
    }

    #[test]
    fn totals_never_fall() {
        let mut meter = Meter::default();
        let (first, second) = (meter.read(), meter.read());
        assert!(second.ran >= first.ran && second.machine.processors > 0);
    }
}
