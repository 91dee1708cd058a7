//! Rollout plans, and the skew rules on the way.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use rollproof_core::component::Component;
use rollproof_core::text::list;

use super::*;
use crate::plan::{Layout, Move, plan_rollout};
use crate::snapshot::Snapshot;
use crate::step::Action;

fn scenario(cluster: &str, steps: &str) -> Result<Scenario, String> {
    let text = format!(
        "{{apiVersion: rollproof/v1, kind: Scenario, name: a, invariants: [etcd-quorum],\n cluster: {{{cluster}}},\n steps: [{steps}]}}"
    );
    load(&Source::new("s.yaml", text), &Choice::default()).map_err(|mistakes| mistakes.to_string())
}

fn moves(cluster: &str, upgrade: &str) -> Vec<Move> {
    let scenario = scenario(cluster, &format!("{{upgrade: {{{upgrade}}}}}")).unwrap_or_else(|error| panic!("{error}"));
    let Action::Upgrade(upgrade) = &scenario.steps[0].action else { panic!() };
    plan_rollout(
        &scenario.cluster,
        &Layout::initial(&scenario.cluster),
        &upgrade.request(scenario.cluster.driver),
        &LocalVersions::default(),
    )
    .unwrap()
}

/// Each move as its node, and its first component with the new build.
fn outline(cluster: &str, upgrade: &str) -> String {
    list(moves(cluster, upgrade).iter().map(|next| {
        let (slot, build) = next.slots().next().unwrap();
        format!("{} {} {build}", slot.node, slot.component.name().trim_start_matches("kube-"))
    }))
}

fn refusal(cluster: &str, upgrade: &str) -> String {
    scenario(cluster, &format!("{{upgrade: {{{upgrade}}}}}")).unwrap_err()
}

#[test]
fn a_jump_is_a_chain_through_each_minors_newest_patch() {
    let one = "kubernetes: 1.31.4, controlPlanes: 1";
    assert_eq!(outline(one, "to: 1.34.0"), "cp-1 apiserver 1.32.3, cp-1 apiserver 1.33.4, cp-1 apiserver 1.34.0");
    assert_eq!(outline(one, "to: 1.33.4, via: [1.32.2]"), "cp-1 apiserver 1.32.2, cp-1 apiserver 1.33.4");
    assert_eq!(outline(one, "to: 1.29.4"), "cp-1 apiserver 1.30.3, cp-1 apiserver 1.29.4");
    assert_eq!(outline(one, "to: 1.34.0, ignoreSkew: true"), "cp-1 apiserver 1.34.0");
}

#[test]
fn a_replacement_takes_the_next_name_and_a_chain_follows_it() {
    let outline =
        outline("kubernetes: 1.32.3, workers: 1", "to: 1.34.3, strategy: replace, nodes: [cp-2, cp-1, cp-3, worker-1]");
    assert_eq!(
        outline.replace(" etcd 3.5.16", ""),
        "cp-4, cp-5, cp-6, worker-2 kubelet 1.33.4, cp-7, cp-8, cp-9, worker-3 kubelet 1.34.3"
    );
    let leavers = moves("kubernetes: 1.33.4", "to: 1.34.3, strategy: replace, nodes: [cp-3, cp-1]");
    assert_eq!(list(leavers.iter().map(|next| next.node)), "cp-3, cp-1");
}

#[test]
fn a_minor_outside_the_catalogue_has_to_be_named() {
    assert!(refusal("kubernetes: 1.18.8", "to: 1.20.3").contains("via: [1.19.0]"));
    assert_eq!(moves("kubernetes: 1.18.8", "to: 1.20.3, via: [1.19.16]").len(), 6);
}

#[test]
fn the_same_version_still_restarts_every_node() {
    assert_eq!(moves("kubernetes: 1.33.4", "to: 1.33.4").len(), 3);
}

#[test]
fn controllers_behind_the_balancer_go_up_last_and_down_first() {
    let cluster = |from| format!("kubernetes: {from}, controllersVia: balancer");
    let firsts = |moves: Vec<Move>| moves.iter().map(|next| next.restarts[0]).collect::<Vec<_>>();
    let [api, manager] = [[Component::Apiserver; 3], [Component::ControllerManager; 3]];
    assert_eq!(firsts(moves(&cluster("1.33"), "to: 1.34")), [api, manager].concat());
    assert_eq!(firsts(moves(&cluster("1.34"), "to: 1.33")), [manager, api].concat());
}

#[test]
fn changing_etcd_restarts_what_depends_on_it() {
    let first = moves("kubernetes: 1.33.4, etcd: 3.4.23", "etcd: 3.5.16").remove(0);
    assert_eq!((first.builds.len(), first.restarts.len()), (1, 4));
}

#[test]
fn etcd_passes_every_minor_and_its_required_patches() {
    assert_eq!(
        outline("driver: etcd, etcd: 3.3.15, members: 1", "to: 3.6.4"),
        "etcd-1 etcd 3.4.23, etcd-1 etcd 3.5.32, etcd-1 etcd 3.6.4"
    );
}

#[test]
fn illegal_states_on_the_way_are_refused_unless_asked_for() {
    let mut snapshot = Snapshot::default();

    for (cluster, upgrade, rule) in [
        ("kubernetes: 1.32.3", "to: 1.34.3, nodes: [cp-1]", "within one minor of each other"),
        ("kubernetes: 1.33.4", "to: 1.34.3, components: [kube-scheduler]", "must not be newer"),
        ("kubernetes: 1.32.3", "to: 1.34.3, components: [kube-apiserver]", "at most 1 minor older"),
        ("kubernetes: 1.33.4, controllersVia: balancer", "to: 1.34.3, nodes: [cp-1]", "must not be newer"),
        ("driver: etcd, etcd: 3.5.16", "to: 3.4.23", "below its cluster's version"),
        ("driver: etcd, etcd: 3.5.16", "to: 3.6.4, via: [3.5.30]", "must reach 3.5.32 first"),
    ] {
        let shown = refusal(cluster, upgrade);
        assert!(shown.contains("s.yaml:3:"), "{shown}");
        snapshot.add(&format!("cluster: {{{cluster}}}\nupgrade: {{{upgrade}}}"), &shown, rule);
        assert!(!moves(cluster, &format!("{upgrade}, ignoreSkew: true")).is_empty());
    }
    snapshot.assert_matches("skew");
}

#[test]
fn a_half_done_etcd_upgrade_can_go_back() {
    scenario("driver: etcd, etcd: 3.4.23", "{upgrade: {to: 3.5.16, nodes: [etcd-1, etcd-2]}}, {upgrade: {to: 3.4.23}}")
        .unwrap();
}

#[test]
fn the_first_layout_obeys_the_rules_too() {
    let skewed = "kubernetes: 1.32.3, nodes: {cp-2: {kubernetes: 1.34.3}}";
    assert!(scenario(skewed, "").unwrap_err().contains("within one minor"));
    scenario(&format!("{skewed}, ignoreSkew: true"), "{observe: 1s}").unwrap();
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_whole_upgrade_or_rollback_is_planned_legally_and_arrives(from in 29..=34u32, to in 29..=34u32, via in "local|balancer") {
        // Loading has checked every state on the way.
        let moves = moves(&format!("kubernetes: 1.{from}, controllersVia: {via}"), &format!("to: 1.{to}"));
        let mut layout = Layout::default();
        moves.iter().for_each(|next| next.apply(&mut layout));
        prop_assert_eq!(layout.builds.len(), 9);
        let prefix = format!("1.{to}.");
        prop_assert!(layout.builds.values().all(|build| build.to_string().starts_with(&prefix)));
    }
}
