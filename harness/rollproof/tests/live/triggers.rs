//! When and where faults strike, and what becomes of one that misses.

use crate::helpers::*;

#[test]
fn a_fault_that_misses_makes_the_run_inconclusive() {
    let run = scenario(
        ONE,
        &[
            "upgrade: {to: 3.5.16, faults: [{at: rolled-back, do: {kill: upgrading}}, {after: 1h, do: {pause: etcd-1}}]}",
            "drop: {node: etcd-1, ports: 9, for: 500ms}",
            "etcd-promote-member: etcd-1",
        ],
        "faults: [{when: {log: no-line-has-this}, do: {crash: etcd-1}}]\ninvariants: [etcd-quorum]",
    );
    let shown = run.exits(3);
    for why in
        ["reached the phase `rolled-back`", "ended before its delay", "counted no packet", "is no learner", "never met"]
    {
        assert!(shown.contains(why), "{why}: {shown}");
    }
    let fired: Vec<_> = run.result()["faults"].as_array().unwrap().iter().map(|fault| fault["fired"].clone()).collect();
    assert_eq!(fired, [false; 5]);
}

#[test]
fn faults_strike_at_their_phase_line_condition_or_delay() {
    let run = scenario(
        THREE,
        &["upgrade:
      to: 3.5.16
      strategy: replace
      nodes: [etcd-1]
      faults:
        - at: {node: etcd-4, phase: joined}
          hold: true
          do: {pause: {node: upgrading, for: 1s, id: at-phase}}
        - when: {log: {node: etcd-2, matches: promote member}}
          do: {etcd-defragment: etcd-2, id: on-line}
        - when: {command: {node: etcd-4, run: 'true'}}
          do: {etcd-snapshot: {}, id: on-condition}"],
        "faults: [{after: {range: [1s, 2s]}, do: {etcd-defragment: {node: {choice: [etcd-2, etcd-3]}}, id: delayed}}]
invariants: [upgrade-complete, etcd-members-match, no-lost-writes, no-crash-loop]",
    );
    run.exits(0);
    let phases = run.events("phase");
    let order: Vec<_> =
        phases.iter().map(|phase| format!("{} {}", phase["node"], phase["phase"]).replace('"', "")).collect();
    assert_eq!(
        order.join(", "),
        "etcd-4 preflight, etcd-4 provisioned, etcd-4 joined, etcd-4 promoted, etcd-4 ready, etcd-1 preflight, \
         etcd-1 leadership-moved, etcd-1 drained, etcd-1 member-removed, etcd-1 stopped, etcd-1 deleted"
    );
    let result = run.result();
    let fault = |name: &str| result["faults"].as_array().unwrap().iter().find(|fault| fault["name"] == name).unwrap();
    let (at, from) =
        (|index: usize| phases[index]["at"].as_f64().unwrap(), |name| fault(name)["from"].as_f64().unwrap());
    assert_eq!(fault("at-phase")["nodes"][0], "etcd-4");
    assert!(at(2) < from("at-phase") && fault("at-phase")["to"].as_f64().unwrap() < at(3));
    assert!(from("on-line") > from("at-phase") + 1.0 && from("on-condition") > at(0));
    assert_eq!(fault("delayed")["nodes"][0], result["draws"]["faults.1.do.etcd-defragment.node"]);
    assert!(from("delayed") > run.events("step-began")[0]["at"].as_f64().unwrap() + 0.9);
}

#[test]
fn open_invariants_windows_and_eventually_judge_a_real_cluster() {
    let leader = "component: etcd, node: etcd-2, series: etcd_server_has_leader, min: 1, every: 500ms";
    let run = scenario(
        THREE,
        &["observe: 2s", "partition: {node: etcd-2, for: 5s, id: cut}"],
        &format!(
            "invariants:
  - metric: {{name: always, {leader}}}
  - metric: {{name: before, {leader}, window: {{before: cut}}}}
  - metric: {{name: again, {leader}, window: {{after: cut}}, eventually: {{within: 20s, stable: 1s}}}}
  - command: {{name: reaches, node: etcd-1, run: '{}'}}
  - command: {{name: runs, node: members, run: pgrep -x etcd}}
  - log: {{name: notices, matches: peer became inactive|lost TCP streaming|starting a new election, min: 1}}
  - log: {{name: silent, node: etcd-2, matches: .}}
  - probes-truthful",
            curl("etcd-2", 2379, 0)
        ),
    );
    run.exits(1);
    assert_eq!(run.violated(), ["always", "reaches", "silent"]);
    assert!(
        run.result()["invariants"].as_array().unwrap().iter().all(|invariant| invariant["verdict"] != "inconclusive")
    );
}
