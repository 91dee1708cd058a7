//! Time that is sped up.

use std::time::Instant;

use crate::campaigns::answer;
use crate::run::Run;

#[test]
fn leases_are_renewed_by_the_faster_clock_and_outlast_a_node_that_stalls() {
    let run = Run::of(
        "cluster: {kubernetes: 1.34.3, controlPlanes: 1, speed: 10}
steps: [{observe: 90s}]
invariants: [{leader-elected: {within: 10s}}, {no-crash-loop: {maxExits: 0}}, csr-approved]",
    );
    let child = run.until_line("step 1");
    // At ten times the speed, these 3 s would be twice a lease's duration.
    let node = ["ps", "-q", &format!("--filter=label=rollproof.run={}", run.id()), "--filter=name=cp-1"];
    let (node, began) = (crate::run::docker(&node), Instant::now());
    while run.events("sped-up").iter().all(|event| event["skipped"].as_f64() < Some(5.0)) {
        assert!(began.elapsed().as_secs() < 60, "time was not sped up");
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let stall = "pkill -STOP ^kube-; sleep 3; pkill -CONT ^kube-";
    crate::run::docker(&["exec", node.trim(), "sh", "-c", stall]);
    let shown = run.ends(child, 0);
    assert!(shown.contains("Time was sped up") && run.result()["seconds"]["skipped"].as_f64() > Some(20.0), "{shown}");
}

#[test]
#[ignore = "nightly"]
fn a_violation_in_faster_time_is_replayed_at_real_speed() {
    let run = Run::of("");
    let found = answer(1, &run, "run approver-drops-csr --variant broken --set speed=5 --set deadline=90s --out fast");
    let replayed = answer(1, &run, "replay fast --real-speed --out real");
    assert!(found["seconds"]["skipped"].as_f64() > Some(20.0));
    assert_eq!(
        (replayed["seconds"]["skipped"].as_f64(), replayed["sameInvariants"].as_bool()),
        (Some(0.0), Some(true))
    );
}
