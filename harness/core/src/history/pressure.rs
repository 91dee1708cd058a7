//! Host contention: the processor time that the host withheld from a run.

use serde::{Deserialize, Serialize};

use super::Moment;

/// The engine's own work counts as other programs', and stays under this share of the processors.
const BUSY_HOST: f64 = 0.25;
/// A virtual machine always loses a little.
const NOISE: f64 = 0.1;

/// Each figure is a share of the time from `since` to the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pressure {
    pub since: Moment,
    /// The observers were behind their own timer.
    pub late: f64,
    /// The node that waited most was ready to run, and had no processor.
    pub waited: f64,
    /// Of all processors, the run's nodes and the harness used this much.
    #[serde(rename = "own")]
    pub used_by_run: f64,
    /// Other programs used this much.
    pub others: f64,
    /// The hypervisor had the processors, a CPU quota held a node back, or every task waited for memory.
    pub halted: f64,
}

impl Pressure {
    /// The share of the time that the host withheld.
    pub fn withheld(&self) -> f64 {
        // Alone, a node would have had its whole wait back, up to the part of the processors that others took.
        // The rest is a wait behind the run's own work, and the cluster's doing.
        let contended =
            if self.others < BUSY_HOST { 0.0 } else { self.waited.min(self.others / (self.others + self.used_by_run)) };
        let share = self.late.max(self.halted + contended);
        if share >= NOISE { share.min(1.0) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_withheld_is_the_speed_that_a_fair_scheduler_takes_away() {
        const PROCESSORS: f64 = 2.0;
        for (ours, others) in [(1.0, 2.0), (2.0, 2.0), (4.0, 2.0), (2.0, 1.0), (2.0, 6.0), (1.0, 1.0)] {
            let speed = |threads: f64| (PROCESSORS / threads).min(1.0);
            let (alone, contended) = (speed(ours), speed(ours + others));
            let used = |threads: f64| threads * contended / PROCESSORS;
            let pressure = Pressure {
                waited: 1.0 - contended,
                used_by_run: used(ours),
                others: used(others),
                ..Pressure::default()
            };
            let lost = 1.0 - contended / alone;
            assert!((pressure.withheld() - lost).abs() < 1e-9, "{pressure:?} lost {lost}");
        }
    }
}
