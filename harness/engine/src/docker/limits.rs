//! Keeps one node that runs away from taking the host with it.

use anyhow::{Context, Result};
use bollard::models::{ContainerUpdateBody, HostConfig};

use super::EngineHost;
use crate::environment::setting;

const VARIABLE: &str = "ROLLPROOF_NODE_MIB";
/// Threads count too. A kubelet with its 110 pods stays well below.
const PROCESSES: i64 = 8192;

/// Each is `None` where the engine cannot set it.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    bytes: Option<i64>,
    processes: Option<i64>,
}

impl NodeLimits {
    pub fn on(host: &EngineHost) -> Result<Self> {
        let bytes = match setting(VARIABLE) {
            Some(text) => {
                let mib = text.parse::<u32>().ok().filter(|mib| *mib > 0);
                i64::from(mib.with_context(|| format!("{VARIABLE}={text} is no number of MiB"))?) << 20
            }
            None => host.memory / 2,
        };
        Ok(Self { bytes: host.limits_memory.then_some(bytes), processes: host.limits_processes.then_some(PROCESSES) })
    }

    /// For a container that runs. `mib` cannot raise the limit.
    pub fn lowered_to(self, mib: Option<u32>) -> ContainerUpdateBody {
        let bytes = self.bytes.map(|most| mib.map_or(most, |mib| most.min(i64::from(mib) << 20)));
        ContainerUpdateBody { memory: bytes, memory_swap: bytes, ..Default::default() }
    }

    pub fn apply(self, host: &mut HostConfig) {
        // The second is memory and swap together.
        (host.memory, host.memory_swap, host.pids_limit) = (self.bytes, self.bytes, self.processes);
    }
}
