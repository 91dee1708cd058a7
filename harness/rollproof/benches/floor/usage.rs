//! The processor time and the memory of a run, as `/proc` shows them.

use std::collections::HashMap;
use std::fs;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::figures::{Figure, Figures};
use crate::programs::KillOnDrop;

pub const HARNESS_CPU: Figure = Figure("the harness and its agents: CPU-seconds");
pub const HARNESS_MEMORY: Figure = Figure("the harness and its agents: peak MiB");
pub const CLUSTER_CPU: Figure = Figure("the cluster: CPU-seconds");
const CLUSTER_MEMORY: Figure = Figure("the cluster: peak MiB");

const POLL: Duration = Duration::from_millis(250);
const TICKS_IN_A_SECOND: f64 = 100.0;

struct Process {
    parent: u32,
    is_agent: bool,
    seconds: f64,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        Some(Self {
            parent: number(1)?,
            is_agent: command.starts_with("/opt/rollproof/agent/") && command.ends_with("\0agent\0"),
            seconds: f64::from(number(11)? + number(12)?) / TICKS_IN_A_SECOND,
        })
    }
}

/// A field of the process's `status`, such as `VmRSS`. Zero once it has ended.
pub fn mib(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}

fn processes() -> Result<HashMap<u32, Process>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(pids.filter_map(|pid| Some((pid, Process::read(pid)?))).collect())
}

fn seconds_of_children() -> Result<f64> {
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((used.user_time() + used.system_time()).num_milliseconds() as f64 / 1000.0)
}

/// How many cores all processes use over that time.
pub fn cores_during(length: Duration) -> Result<f64> {
    let before = processes()?;
    std::thread::sleep(length);
    let gained = |(pid, now): (u32, Process)| now.seconds - before.get(&pid).map_or(0.0, |earlier| earlier.seconds);
    Ok(processes()?.into_iter().map(gained).sum::<f64>() / length.as_secs_f64())
}

/// Runs the harness. The cluster is whatever its agents start.
pub fn measure(harness: &mut Command, figures: &mut Figures) -> Result<ExitStatus> {
    let (before, preexisting) = (seconds_of_children()?, processes()?);
    let mut harness = KillOnDrop(harness.spawn()?);
    let (mut agents, mut cluster) = (HashMap::new(), HashMap::new());
    let (mut harness_peak, mut cluster_peak) = (0.0_f64, 0.0_f64);
    let status = loop {
        if let Some(status) = harness.0.try_wait()? {
            break status;
        }
        let (all, mut harness_now, mut cluster_now) = (processes()?, mib(harness.0.id(), "VmRSS"), 0.0);
        for (pid, process) in all.iter().filter(|(pid, _)| !preexisting.contains_key(pid)) {
            let mut ancestors = std::iter::successors(all.get(&process.parent), |one| all.get(&one.parent));
            if ancestors.any(|one| one.is_agent) {
                cluster.insert(*pid, process.seconds);
                cluster_now += mib(*pid, "VmRSS");
            } else if process.is_agent {
                agents.insert(*pid, process.seconds);
                harness_now += mib(*pid, "VmRSS");
            }
        }
        (harness_peak, cluster_peak) = (harness_peak.max(harness_now), cluster_peak.max(cluster_now));
        std::thread::sleep(POLL);
    };
    ensure!(!status.success() || !cluster.is_empty(), "the nodes' processes cannot be seen; is the engine remote?");
    figures.add(HARNESS_CPU, seconds_of_children()? - before + agents.values().sum::<f64>());
    figures.add(CLUSTER_CPU, cluster.values().sum());
    figures.add(HARNESS_MEMORY, harness_peak);
    figures.add(CLUSTER_MEMORY, cluster_peak);
    Ok(status)
}
