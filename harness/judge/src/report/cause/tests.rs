use std::path::Path;
use std::time::Instant;

use rollproof_core::component::Component;
use rollproof_core::history::{
    self, Answer, Ending, EtcdIdentity, EtcdStatus, Event, Exit, LastLines, Launched, Logged, MemberRole, MemberStatus,
    Moment, ObjectChanged, Printed, Record, Records, Stage,
};
use rollproof_core::node::{NodeName, Slot};

use super::Cause;
use crate::invariant::Verdict;
use crate::invariant::fixture::*;
use crate::report::result::Violation;
use crate::report::{RunOutcome, RunRecord};
use crate::snapshot;

/// An invariant's name, and of its first violation: from, to, the culprit, and the words.
type Found = (String, Moment, Moment, Option<Slot>, String);

const CP3: NodeName = NodeName::ControlPlane(3);

/// The violations are given, so that a history can do without the samples that prove them.
fn cause_of(found: &[Found], records: &Records) -> Cause {
    let mut result = RunRecord::of_test(History::lasting(10.0).with(11.0, Event::Ended(Ending::Completed))).result;
    let invariant = |(name, from, to, culprit, what): &Found| {
        let mut invariant = result.invariants[0].clone();
        let violation =
            Violation { what: what.clone(), from: *from, to: *to, node: None, log: None, culprit: *culprit };
        (invariant.name, invariant.verdict, invariant.violations) = (name.clone(), Verdict::Violated, vec![violation]);
        invariant
    };
    result.invariants = found.iter().map(invariant).collect();
    (result.verdict, result.outcome) = (Verdict::Violated, RunOutcome::Violated);
    Cause::of(&result, records).unwrap()
}

fn pinned(cause: Cause) -> Cause {
    let log = cause.log.map(|(slot, at)| format!("; {} at {at}", slot.log_path()));
    snapshot::pin(&format!("{cause}\n[{}{}]", cause.kind, log.unwrap_or_default()));
    assert!(cause.lines.len() <= 7, "{cause}");
    cause
}

/// The cause of a real run opens with `words`, within its first two lines. The file has the violations on its first
/// line, and then the history, with most of its samples cut.
#[track_caller]
fn real_run(name: &str, words: &[&str]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/causes/{name}.jsonl"));
    let text = std::fs::read_to_string(path).unwrap();
    let (found, history) = text.split_once('\n').unwrap();
    let found: Vec<Found> = serde_json::from_str(found).unwrap();
    let cause = pinned(cause_of(&found, &history::read(history.as_bytes()).unwrap()));
    let opening = cause.lines[..2].join(" ");
    assert!(words.iter().all(|word| opening.contains(word)), "{cause}");
}

macro_rules! real_runs {
    ($($name:ident: $words:expr,)*) => {
        $(#[test]
        fn $name() {
            real_run(stringify!($name), &$words);
        })*
    };
}

real_runs! {
    removed_gate: ["kube-controller-manager 1.34.3", "does not start", "unrecognized feature gate: PodDisruptionConditions"],
    member_removed_under_its_apiserver: ["cp-2's etcd member was removed", "answered 429", "lost their leases"],
    cut_off_mid_upgrade_in_format_1: ["cp-2 was cut off", "etcd on cp-1 was stopped", "lost its quorum"],
    budget_refuses_eviction: ["PodDisruptionBudget `sick`", "default/sick-"],
    etcd_out_of_space: ["NOSPACE", "database space exceeded"],
    webhook_denies_service_cidr: ["1.33.4", "policy.example.test", "ServiceCIDR"],
    member_founds_a_cluster: ["etcd-1 founded an etcd cluster of its own"],
    controller_deletes: ["The controller `wiper` deleted"],
    statefulset_rolled_by_an_upgrade: ["statefulset-controller of kube-controller-manager 1.34.0"],
    loopback_certificate_expired: ["https://localhost:6443", "certificate has expired"],
    approver_gives_up: ["The controller `approver`", "there is no Machine worker-1"],
    foreign_authority: ["on cp-4 does not start", "unknown authority"],
    balancer_checks_only_the_port: ["checks only that the port is open"],
    server_vanishes: ["kube-controller-manager 1.18.8", "only to the apiserver on bootstrap"],
    lone_apiserver_upgraded: ["was stopped by the rollout", "no other kube-apiserver"],
    watch_holds_up_a_stop: ["after SIGTERM", "watch"],
    watch_repeats_after_a_snapshot: ["etcd 3.4.23", "incoming snapshot"],
}

fn slot(node: NodeName, component: Component) -> Slot {
    Slot::new(node, component)
}

fn start(history: History, at: f64, slot: Slot) -> History {
    let launched = Launched { slot, version: "1.34.3".parse().ok(), flags: Vec::new() };
    history
        .with(at, Event::Launched(launched.into()))
        .with(at, Event::ProcessStarted { slot, pid: 1, unelected: false })
}

/// Three control planes that came up at 10 s, and were observed until 100 s.
fn cluster() -> History {
    let history = History::lasting(100.0).without(0.0, 0.0).with(10.0, Event::Stage(Stage::Stepping));
    [CP1, CP2, CP3].into_iter().flat_map(NodeName::slots).fold(history, |history, slot| start(history, 1.0, slot))
}

fn printed(slot: Slot, message: &str) -> Event {
    Event::Printed(Printed { slot, line: format!("E0101 00:00:00.000000 1 a.go:1] {message}"), count: 1 })
}

fn crash(history: History, at: f64, slot: Slot, line: &str) -> History {
    let history = history.with(at, Event::LastLines(LastLines { slot, lines: vec![line.into()] }));
    start(history.with(at, Event::ProcessExited { slot, exit: Exit::Code(1), asked: false }), at + 0.5, slot)
}

fn fault(history: History, from: f64, to: f64, what: &str, slot: Slot) -> History {
    let (step, name) = (|| from.to_string(), what.split(' ').next().unwrap().into());
    let (nodes, components) = (vec![slot.node], vec![slot.component]);
    history
        .with(from, Event::StepBegan { step: step(), id: None, what: what.into() })
        .with(from, Event::FaultBegan { step: step(), name, nodes, components, lasts: true })
        .with(from, Event::FaultProved { step: step(), proof: "it is so".into() })
        .with(from, Event::StepEnded { step: step(), error: None })
        .with(to, Event::FaultHealed { step: step(), error: None })
}

fn found(name: &str, from: f64, to: f64, culprit: Slot) -> Found {
    (name.into(), moment(from), moment(to), Some(culprit), "it did not work".into())
}

fn explained(history: History, found: &[Found]) -> Cause {
    pinned(cause_of(found, &history.records.into_iter().collect()))
}

#[test]
fn usual_lines_noise_and_others_lines_are_no_cause() {
    let apiserver = slot(CP1, Component::Apiserver);
    let history = cluster()
        .with(5.0, printed(apiserver, "the frobnicator on port 1 is odd"))
        .with(21.0, printed(apiserver, "the frobnicator on port 2 is odd"))
        .with(22.0, printed(apiserver, "http: Handler timeout"))
        .with(23.0, printed(slot(CP2, Component::Scheduler), "something else broke"));
    let cause = explained(history.clone(), &[found("api-available", 20.0, 40.0, apiserver)]);
    assert!(cause.to_string().contains("shows no more of why") && !cause.to_string().contains('`'), "{cause}");
    let history = history.with(24.0, printed(apiserver, "the key ring is empty"));
    assert!(explained(history, &[found("api-available", 20.0, 40.0, apiserver)]).lines[1].contains("key ring"));
}

#[test]
fn what_was_over_or_is_not_depended_on_is_no_cause() {
    let (apiserver, outage) =
        (slot(CP1, Component::Apiserver), |culprit| [found("api-available", 50.0, 90.0, culprit)]);
    let long_before = crash(cluster(), 15.0, apiserver, "Error: long ago");
    let of_a_client = crash(cluster(), 50.0, slot(CP1, Component::Scheduler), "Error: an effect");
    let too_short = fault(cluster(), 49.0, 51.0, "pause cp-1", apiserver);
    for history in [long_before, of_a_client, too_short] {
        assert_eq!(explained(history, &outage(apiserver)).kind, "api-available, of kube-apiserver");
    }
    let frozen = fault(cluster(), 49.0, 88.0, "pause cp-1", apiserver);
    assert_eq!(explained(frozen, &outage(apiserver)).kind, "kube-apiserver was frozen");
}

#[test]
fn the_end_of_a_process_is_no_cause_of_its_last_line() {
    let slot = slot(CP1, Component::Etcd);
    let logged = Logged { watch: "nothing-panics".into(), slot, count: 1, first: "panic: it is gone".into() };
    let history = cluster().with(40.0, Event::ProcessExited { slot, exit: Exit::Code(2), asked: true });
    let cause = explained(history.with(40.1, Event::Logged(logged)), &[found("nothing-panics", 40.1, 40.1, slot)]);
    assert_eq!(cause.kind, "nothing-panics, of etcd");
}

#[test]
fn a_leader_that_is_away_is_the_cause_only_if_none_can_stand_in() {
    let [first, second, third] = [CP1, CP2, CP3].map(|node| slot(node, Component::Scheduler));
    let (one, gap) = (fault(cluster(), 20.0, 99.0, "pause cp-1", first), [found("leader-elected", 20.0, 99.0, first)]);
    assert_eq!(explained(one.clone(), &gap).slots, [first]);
    let all = fault(fault(one, 12.0, 99.0, "pause cp-2", second), 13.0, 99.0, "pause cp-3", third);
    assert_eq!(explained(all, &gap).slots, [first, second, third]);
}

#[test]
fn a_lost_quorum_explains_an_outage_and_an_exit_but_no_wrong_answer() {
    let status = |node, at: f64, sent| {
        let is_out = (20.0..40.0).contains(&at);
        let role = if node == CP1 && !is_out { MemberRole::Leader } else { MemberRole::Leaderless };
        let status = MemberStatus { role, term: 2, index: 1, revision: 1, version: "3.5.16".into() };
        let answer = if is_out && node != CP1 { Answer::Error("no answer in 1s".into()) } else { Answer::Ok(status) };
        Some(Event::EtcdStatus(EtcdStatus { sent, node, voteless: false, answer }))
    };
    let history =
        [CP1, CP2, CP3].into_iter().fold(cluster(), |history, node| history.polls(|at, sent| status(node, at, sent)));
    let (scheduler, member) = (slot(CP1, Component::Scheduler), slot(CP1, Component::Etcd));
    let history = crash(
        fault(history, 19.0, 40.0, "pause cp-2 etcd", slot(CP2, Component::Etcd)),
        30.0,
        scheduler,
        "Error: lost",
    );
    let exit = found("no-crash-loop", 30.0, 30.0, scheduler);
    let cause =
        explained(history.clone(), &[exit, found("api-available", 20.0, 41.0, slot(CP1, Component::Apiserver))]);
    assert!(cause.kind == "etcd lost its quorum" && cause.lines[0].contains("etcd on cp-3 did not answer"), "{cause}");
    assert_eq!(explained(history, &[found("linearizable", 25.0, 26.0, member)]).kind, "linearizable, of etcd");
}

#[test]
fn a_second_cause_is_told_after_the_first() {
    let (apiserver, scheduler) = (slot(CP1, Component::Apiserver), slot(CP2, Component::Scheduler));
    let history = fault(cluster(), 12.0, 20.0, "pause cp-1", apiserver);
    let history = (30..99)
        .step_by(3)
        .fold(history, |history, at| crash(history, at.into(), scheduler, "Error: unknown flag: --x"));
    let all = [found("api-available", 12.0, 20.0, apiserver), found("no-crash-loop", 30.0, 96.0, scheduler)];
    assert!(explained(history, &all).lines.iter().any(|line| line.starts_with("Later") && line.contains("--x")));
}

#[test]
fn the_kind_leaves_out_times_nodes_and_counts() {
    let kind = |node, at: f64, line| {
        let culprit = slot(node, Component::Scheduler);
        cause_of(
            &[found("no-crash-loop", at, at, culprit)],
            &crash(cluster(), at, culprit, line).records.into_iter().collect(),
        )
        .kind
    };
    assert_eq!(kind(CP1, 20.0, "Error: cannot bind 10.0.0.1:80"), kind(CP2, 70.0, "Error: cannot bind 10.0.0.2:81"));
    assert_ne!(kind(CP1, 20.0, "Error: cannot bind 10.0.0.1:80"), kind(CP1, 20.0, "Error: no such file"));
}

#[test]
fn a_restore_of_all_members_and_an_alarm_that_was_disarmed_are_no_cause() {
    let identity = |node, id: &str, errors: &[&str]| {
        let errors = errors.iter().map(ToString::to_string).collect();
        Event::EtcdIdentity(EtcdIdentity { node, cluster_id: id.into(), member_id: "1".into(), errors }.into())
    };
    let history = [CP1, CP2, CP3].into_iter().fold(cluster(), |history, node| {
        let history = history.with(11.0, identity(node, "a", &[])).with(12.0, identity(node, "a", &["alarm:NOSPACE"]));
        history.with(20.0, identity(node, "b", &[]))
    });
    let outage = found("api-available", 50.0, 90.0, slot(CP1, Component::Apiserver));
    assert_eq!(explained(history, &[outage]).kind, "api-available, of kube-apiserver");
}

#[test]
fn only_who_changed_that_very_object_is_named() {
    let deleted = |user: &str, resource: &str, namespace: Option<&str>, name: &str| {
        let (verb, namespace, name) = ("delete".into(), namespace.map(Into::into), Some(name.into()));
        Event::ObjectChanged(
            ObjectChanged { node: CP1, user: user.into(), verb, resource: resource.into(), namespace, name }.into(),
        )
    };
    let mut harm = found("objects-survive", 30.0, 30.1, slot(CP1, Component::ControllerManager));
    harm.4 = "ConfigMap shop/a was deleted unasked".into();
    let others = cluster()
        .with(20.0, deleted("eve", "configmaps", Some("shop"), "b"))
        .with(21.0, deleted("eve", "secrets", Some("shop"), "a"))
        .with(22.0, deleted("eve", "configmaps", Some("bank"), "a"));
    let unknown = explained(others.clone(), std::slice::from_ref(&harm));
    assert!(unknown.slots.is_empty() && unknown.to_string().contains("does not show who"), "{unknown}");
    let with_its_namespace = others
        .with(23.0, deleted("mallory", "namespaces", None, "shop"))
        .with(24.0, deleted("system:serviceaccount:kube-system:namespace-controller", "configmaps", Some("shop"), "a"));
    assert!(explained(with_its_namespace, &[harm]).lines[0].starts_with("The user `mallory` deleted namespaces shop"));
}

fn judged(history: History, ending: Ending) -> Cause {
    pinned(RunRecord::of_test(history.with(200.0, Event::Ended(ending))).result.cause.unwrap())
}

#[test]
fn every_run_without_a_verdict_says_why() {
    let sound = || cluster().requests(BALANCER, |_, _| Some(0.01));
    let failed =
        sound().with(20.0, Event::StepBegan { step: "1".into(), id: None, what: "apply ConfigMap".into() }).with(
            21.0,
            Event::StepEnded { step: "1".into(), error: Some("ApiError: no: Invalid (Status { code: 422 })".into()) },
        );
    let text = judged(failed, Ending::Completed).to_string();
    assert!(text.starts_with("Step 1 (`apply ConfigMap`) failed: no: Invalid") && !text.contains("Status"), "{text}");
    let missed =
        sound().with(20.0, Event::FaultMissed { step: "1".into(), name: "kill".into(), why: "it was down".into() });
    assert_eq!(judged(missed, Ending::Completed).kind, "the fault kill missed");
    assert_eq!(judged(cluster(), Ending::Completed).kind, "api-available could not be judged");
    assert!(judged(sound(), Ending::Interrupted).lines[0].contains("interrupted"));
    assert!(judged(sound(), Ending::Failed("no space left".into())).lines[0].contains("no space left"));
}

#[test]
fn a_cluster_that_never_came_up_has_its_last_lines() {
    let member = slot(CP1, Component::Etcd);
    let never = || History::lasting(100.0).without(0.0, 100.0);
    let why = "the cluster did not come up: etcd on cp-1 keeps exiting\n  the end of a.log:\n    flag provided but not defined: -x\n  help: check";
    let booted = (2..6)
        .fold(start(never(), 1.0, member), |it, at| crash(it, at.into(), member, "flag provided but not defined: -x"));
    for history in [booted.with(6.0, Event::Stage(Stage::TearingDown)), never()] {
        assert!(judged(history, Ending::Failed(why.into())).lines[0].contains("not defined: -x"));
    }
}

#[test]
fn a_starved_host_is_named() {
    let cause = explained(
        cluster().contended(0, 60, 0.9),
        &[found("api-available", 40.0, 50.0, slot(CP1, Component::Apiserver))],
    );
    assert!(cause.lines.last().unwrap().starts_with("The host was busy"));
}

#[test]
fn a_long_history_takes_no_more_than_its_share_of_time() {
    let scheduler = slot(CP1, Component::Scheduler);
    let time = |rounds: u32| {
        let round = |number: u32| {
            let at = 10.0 + f64::from(number);
            let history =
                fault(History::lasting(9.0).without(0.0, 9.0), at, at + 0.2, &format!("pause {number}"), scheduler);
            crash(history, at + 0.3, scheduler, "Error: again").with(at + 0.9, printed(scheduler, "again")).records
        };
        let boot = cluster().without(11.0, 100.0).records.into_iter();
        let records: Records = boot.chain((0..rounds).flat_map(round)).collect::<Vec<Record>>().into_iter().collect();
        let all =
            ["api-available", "no-crash-loop", "linearizable"].map(|name| found(name, 11.0, rounds.into(), scheduler));
        let once = |_| {
            let began = Instant::now();
            cause_of(&all, &records);
            began.elapsed()
        };
        (0..3).map(once).min().unwrap()
    };
    // A square would be 256 times as long.
    assert!(time(16_000) < time(1000) * 100);
}
