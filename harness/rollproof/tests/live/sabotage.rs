//! Breaks a sound upgrade behind the harness's back. Whatever is broken, however and whenever, the run must not hold.

use std::process::Child;

use crate::common::printed;
use crate::run::{Run, docker, leftovers};

/// The invariants of `rolling-upgrade`. The limits on progress are shorter, only so that a run that is stuck ends sooner.
const SCENARIO: &str = "cluster: {kubernetes: 1.33.4}
steps: [{upgrade: {to: 1.34.3, nodes: [cp-1], timeout: 40s}}, {observe: 3s}]
invariants:
  - api-available: {maxOutage: 5s, maxFailed: 0}
  - leader-elected
  - csr-approved: {within: 1m}
  - controllers-progress: {within: 1m}
  - no-429-storm
  - etcd-quorum
  - no-lost-writes
  - no-crash-loop
  - upgrade-complete";

/// The progress lines that say it is early, late, and the very end.
const TIMES: [&str; 3] = ["cp-1: drained", "step 2", "the steps are done"];

/// Each process with its port. Those of cp-3 are not upgraded, and neither lead nor need to for the API to serve.
const COMPONENTS: [(&str, &str, u16); 5] = [
    ("cp-3", "etcd", 2379),
    ("cp-3", "kube-apiserver", 6443),
    ("cp-3", "kube-controller", 10257),
    ("cp-3", "kube-scheduler", 10259),
    ("balancer", "haproxy", 6443),
];

#[derive(Clone, Copy, Debug)]
enum Sabotage {
    Freeze,
    /// Again whenever it has started.
    Kill,
    CutOff,
}

impl Sabotage {
    fn commit(self, run: &Run, (node, process, port): (&str, &str, u16)) {
        let label = format!("--filter=label=rollproof.run={}", run.id());
        let listed = docker(&["ps", &label, "--format={{.Names}} {{.Image}}"]);
        let mut containers = listed.lines().filter_map(|line| line.split_once(' '));
        let (container, image) = containers.find(|(name, _)| name.ends_with(node)).expect(&listed);
        match self {
            Self::Freeze => docker(&["exec", container, "pkill", "-STOP", process]),
            Self::Kill => {
                let script = format!("for round in $(seq 1500); do pkill -KILL {process}; sleep 0.2; done");
                docker(&["exec", "--detach", container, "sh", "-c", &script])
            }
            // The node itself has no capability to change its firewall.
            Self::CutOff => {
                let (network, rule) = (
                    format!("--network=container:{container}"),
                    format!(
                        "nft 'add table ip cut; add chain ip cut in {{ type filter hook input priority 0; }}; add rule ip cut in tcp dport {port} drop'"
                    ),
                );
                docker(&[
                    "run",
                    "--rm",
                    &network,
                    "--cap-add=NET_ADMIN",
                    "--cap-add=NET_RAW",
                    "--entrypoint=sh",
                    image,
                    "-c",
                    &rule,
                ])
            }
        };
    }
}

/// Each component once, and each at another time, so that the three tests together try every pair of two things.
fn is_never_green(sabotage: Sabotage) {
    for (number, component) in COMPONENTS.into_iter().enumerate() {
        let (run, time) = (Run::of(SCENARIO), TIMES[(number + sabotage as usize) % TIMES.len()]);
        let child: Child = run.until_line(time);
        sabotage.commit(&run, component);
        let output = child.wait_with_output().unwrap();
        assert!(matches!(output.status.code(), Some(1 | 3)), "{component:?} at `{time}`:\n{}", printed(&output));
        assert_eq!(leftovers(&run.id()), "");
    }
}

#[test]
#[ignore = "nightly"]
fn a_frozen_component_is_never_green() {
    is_never_green(Sabotage::Freeze);
}

#[test]
#[ignore = "nightly"]
fn a_component_that_is_killed_again_and_again_is_never_green() {
    is_never_green(Sabotage::Kill);
}

#[test]
#[ignore = "nightly"]
fn a_component_that_is_cut_off_is_never_green() {
    is_never_green(Sabotage::CutOff);
}
