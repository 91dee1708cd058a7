//! Ends a run before its history and logs fill the disk.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::statvfs;

use super::RunFolder;

const VARIABLE: &str = "ROLLPROOF_MAX_RUN_MIB";
const DEFAULT_MIB: u64 = 4096;
/// Room for the reports, and for whatever else shares the disk. A small disk keeps a tenth.
const RESERVE: u64 = 64 << 20;
const POLL: Duration = Duration::from_millis(500);

/// How large a run's history and logs may grow.
#[derive(Clone, Copy)]
pub struct SizeLimit {
    mib: u64,
}

impl SizeLimit {
    pub fn from_environment() -> Result<Self> {
        let given = std::env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty());
        let parse =
            |text: String| text.trim().parse().with_context(|| format!("{VARIABLE}={text} is no number of MiB"));
        Ok(Self { mib: given.map_or(Ok(DEFAULT_MIB), parse)? })
    }

    /// Completes when `folder` has reached the limit, or its disk is nearly full.
    pub async fn reached(self, folder: &RunFolder) -> anyhow::Error {
        loop {
            let disk = statvfs(folder.path()).ok();
            let bytes = |disk: nix::sys::statvfs::Statvfs| {
                [disk.blocks_available(), disk.blocks()].map(|blocks| blocks.saturating_mul(disk.fragment_size()))
            };
            if let Err(error) = self.check(folder.size(), disk.map_or([0, 0], bytes)) {
                return error.context(format!("there is no more room for {}", folder.path().display()));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn check(self, used: u64, [free, total]: [u64; 2]) -> Result<()> {
        let help = format!("see which log is the largest, or raise {VARIABLE}");
        ensure!(used >> 20 < self.mib, "its history and logs have reached {} MiB\n  help: {help}", self.mib);
        let help = "free some space, or choose another --out";
        ensure!(
            free >= RESERVE.min(total / 10),
            "its disk is nearly full: {} KiB are free\n  help: {help}",
            free >> 10
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_folder_or_a_nearly_full_disk_is_refused() {
        let check = |used: u64, disk: [u64; 2]| SizeLimit { mib: 100 }.check(used << 20, disk.map(|mib| mib << 20));
        for disk in [[64, 10_000], [3, 20], [0, 0]] {
            check(99, disk).unwrap();
        }
        assert!(check(100, [64, 10_000]).unwrap_err().to_string().contains("reached 100 MiB"));
        for disk in [[63, 10_000], [1, 20]] {
            assert!(check(0, disk).unwrap_err().to_string().contains("nearly full"));
        }
    }
}
