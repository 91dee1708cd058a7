//! TCP's timers keep real time. So a connection whose peer has gone is ended when the run's clock says that TCP would.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};

use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::Moment;
use rollproof_core::node::NodeName;

use super::Wait;

/// Without etcd's end of its clients' connections: nobody waits for that to close.
const LIST: &str = "ss --no-header --tcp --numeric --options state established 'sport != :2379'";
/// It then lists what is left of it.
const DESTROY: &str = "ss --kill --tcp state established src \"$1\" dst \"$2\" >/dev/null 2>&1 || true
    ss --no-header --tcp state established src \"$1\" dst \"$2\"";
const FIRST_TIMEOUT: Duration = Duration::from_millis(200);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(120);
/// Linux's `tcp_retries2`.
const RETRIES: u32 = 15;

#[derive(Debug, PartialEq)]
enum Unanswered {
    /// This many times.
    Retransmitted([SocketAddr; 2], u32),
    /// A keepalive, or a probe of a closed window.
    Probe,
}

#[derive(Default)]
pub struct Connections {
    /// Each with when its data was first sent.
    retransmitting: HashMap<(NodeName, [SocketAddr; 2]), Moment>,
    is_probing: bool,
}

/// From the first sending until that many timeouts have passed.
fn after_timeouts(count: u32) -> Duration {
    (0..count).map(|doublings| FIRST_TIMEOUT.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_TIMEOUT)).sum()
}

/// Of a line such as `0 120 10.0.0.2:5000 10.0.0.3:6443 timer:(on,1min2sec,9)`.
fn unanswered(line: &str) -> Option<Unanswered> {
    let [_, _, local, peer, timer] = line.split_whitespace().take(5).collect::<Vec<_>>().try_into().ok()?;
    let (name, rest) = timer.strip_prefix("timer:(")?.strip_suffix(')')?.split_once(',')?;
    let times = rest.rsplit(',').next()?.parse().ok().filter(|times| *times > 0)?;
    Some(match name {
        "on" => Unanswered::Retransmitted([local.parse().ok()?, peer.parse().ok()?], times),
        _ => Unanswered::Probe,
    })
}

impl Connections {
    pub async fn read(&mut self, cluster: &Cluster) -> Result<()> {
        let before = std::mem::take(self).retransmitting;
        for node in cluster.nodes.names().into_iter().filter_map(|name| cluster.nodes.live(name)) {
            for found in node.run_in_base(LIST, &[]).await?.lines().filter_map(unanswered) {
                let Unanswered::Retransmitted(ends, times) = found else {
                    self.is_probing = true;
                    continue;
                };
                let now = cluster.recorder.now();
                let since = before.get(&(node.name, ends)).copied().unwrap_or(now - after_timeouts(times));
                self.retransmitting.insert((node.name, ends), since);
                if now - since >= after_timeouts(RETRIES + 1) {
                    let [local, peer] = ends.map(|end| end.to_string());
                    ensure!(
                        node.run_in_base(DESTROY, &[&local, &peer]).await?.trim().is_empty(),
                        "this host cannot end a dead connection when TCP would, so run the scenario at `speed` 1"
                    );
                }
            }
        }
        Ok(())
    }

    /// Once a fault is undone, a connection would wait out a real timeout of up to two minutes before it sends again.
    pub fn can_skip(&self, wait: Wait) -> bool {
        !self.is_probing && (self.retransmitting.is_empty() || wait == Wait::AfterTheSteps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tcp_gives_up_after_the_time_that_the_kernels_manual_names() {
        assert_eq!(after_timeouts(RETRIES + 1), Duration::from_millis(924_600));
    }

    #[test]
    fn only_a_timer_that_has_run_out_counts() {
        let of = |timer: &str| unanswered(&format!("0 120 10.0.0.2:5000 [::ffff:10.0.0.3]:6443 {timer}"));
        assert!(matches!(of("timer:(on,1min2sec,9)"), Some(Unanswered::Retransmitted(_, 9))));
        assert_eq!(of("timer:(keepalive,8.2sec,2)"), Some(Unanswered::Probe));
        assert_eq!([of("timer:(on,200ms,0)"), of("timer:(keepalive,8.2sec,0)"), of("")], [None, None, None]);
    }
}
