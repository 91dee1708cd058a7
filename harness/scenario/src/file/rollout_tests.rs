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
    let one = "kubernetes: 1.31.4, etcd: 3.5.16, controlPlanes: 1";
    assert_eq!(outline(one, "to: 1.34.0"), "cp-1 apiserver 1.32.3, cp-1 apiserver 1.33.4, cp-1 apiserver 1.34.0");
    assert_eq!(outline(one, "to: 1.33.4, via: [1.32.2]"), "cp-1 apiserver 1.32.2, cp-1 apiserver 1.33.4");
    assert_eq!(outline(one, "to: 1.29.4"), "cp-1 apiserver 1.30.3, cp-1 apiserver 1.29.4");
    assert_eq!(outline(one, "to: 1.34.0, ignoreSkew: true"), "cp-1 apiserver 1.34.0");
}

#[test]
fn a_replacement_takes_the_next_name_and_a_chain_follows_it() {
    let outline = outline(
        "kubernetes: 1.32.3, etcd: 3.5.16, workers: 1",
        "to: 1.34.3, strategy: replace, nodes: [cp-2, cp-1, cp-3, worker-1]",
    );
    assert_eq!(
        outline.replace(" etcd 3.5.16", ""),
        "cp-4, cp-5, cp-6, worker-2 kubelet 1.33.4, cp-7, cp-8, cp-9, worker-3 kubelet 1.34.3"
    );
    let leavers = moves("kubernetes: 1.33.4", "to: 1.34.3, strategy: replace, nodes: [cp-3, cp-1]");
    assert_eq!(list(leavers.iter().map(|next| next.node)), "cp-3, cp-1");
}

#[test]
fn a_minor_outside_the_catalogue_is_open_until_it_is_looked_up() {
    let text = "{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {kubernetes: 1.35, etcd: 3.6},
        steps: [{upgrade: {to: 1.37}}]}";
    let loaded = |patches: &[&str]| {
        let upstream =
            Upstream { patches: patches.iter().map(|it| it.parse().unwrap()).collect(), ..Upstream::default() };
        load(&Source::new("a", text), &Choice { upstream, ..Choice::default() }).unwrap()
    };
    let releases = |scenario: &Scenario| list(validate(scenario, &LocalVersions::default()).needs.releases());
    assert_eq!(releases(&loaded(&[])), "1.35, 1.36, 1.37, 3.6");
    let stored = loaded(&["1.35.8", "1.36.4", "1.37.1", "3.6.14"]).to_yaml().unwrap();
    assert_eq!(
        releases(&load(&Source::new("a", stored), &Choice::default()).unwrap()),
        "1.35.8, 1.36.4, 1.37.1, 3.6.14"
    );
    assert!(refusal("kubernetes: 1.34", "to: 1.4000000000").contains("too many minors"));
}

/// Of one control plane, after each move.
fn etcds(cluster: &str, upgrade: &str) -> String {
    let cluster = format!("{cluster}, controlPlanes: 1");
    let mut layout = Layout::initial(&scenario(&cluster, &format!("{{upgrade: {{{upgrade}}}}}")).unwrap().cluster);
    let etcd =
        |layout: &Layout| layout.builds.iter().find(|(slot, _)| slot.component == Component::Etcd).unwrap().1.clone();
    let first = etcd(&layout);
    list([first].into_iter().chain(moves(&cluster, upgrade).iter().map(|next| {
        next.apply(&mut layout);
        etcd(&layout)
    })))
}

#[test]
fn etcd_moves_as_kubeadm_would_unless_the_scenario_chooses() {
    assert_eq!(etcds("kubernetes: 1.31.4", "to: 1.34.3"), "3.5.16, 3.5.16, 3.5.21, 3.6.5");
    assert_eq!(etcds("kubernetes: 1.36.2", "to: 1.37.0, strategy: replace"), "3.6.8, 3.7.0");
    assert_eq!(etcds("kubernetes: 1.34.3", "to: 1.33.4"), "3.6.5, 3.6.5");
    assert_eq!(etcds("kubernetes: 1.33.4", "to: 1.34.3, components: [kube-apiserver]"), "3.5.21, 3.5.21");
    assert_eq!(etcds("kubernetes: 1.33.4, etcd: 3.5.30", "to: 1.34.3"), "3.5.30, 3.5.30");
    assert!(
        refusal("driver: kind, kubernetes: 1.35, etcd: 3.5.16", "to: 1.36").contains("1.36 cannot start etcd 3.5.16")
    );
    assert_eq!(etcds("kubernetes: 1.34.3", "etcd: 3.5.30"), "3.5.16, 3.5.30");
}

#[test]
fn etcd_goes_back_from_3_6_on_and_only_in_place() {
    assert!(refusal("driver: etcd, etcd: 3.6.13", "to: 3.5.32, strategy: replace").contains("only in place"));
    assert_eq!(outline("driver: etcd, etcd: 3.7.1, members: 1", "to: 3.5.32"), "etcd-1 etcd 3.6, etcd-1 etcd 3.5.32");
    let join = "{join: {etcd: 3.5.32}}";
    assert!(scenario("driver: etcd, etcd: 3.6.13", join).unwrap_err().contains("below its cluster's version"));
}

#[test]
fn with_emulation_the_binaries_jump_and_the_emulated_minor_does_not() {
    let all = |flags: &str| {
        format!("flags: {{kube-apiserver: {flags}, kube-controller-manager: {flags}, kube-scheduler: {flags}}}")
    };
    let step = |flags: &str| format!("to: 1.34.3, {}", all(flags));
    let (from, jump) = (
        "kubernetes: 1.31.4, etcd: 3.5.16, workers: 1",
        step("{emulated-version: 1.31}") + ", nodes: [cp-1, cp-2, cp-3]",
    );
    assert_eq!(outline(from, &jump), "cp-1 apiserver 1.34.3, cp-2 apiserver 1.34.3, cp-3 apiserver 1.34.3");
    let then = |next: String| {
        scenario(from, &format!("{{upgrade: {{{jump}}}}}, {{upgrade: {{{next}, nodes: [cp-1, cp-2, cp-3]}}}}"))
    };
    then(step("[--emulated-version=kube=1.32]")).unwrap();
    assert!(
        then(step("{emulated-version: null}"))
            .unwrap_err()
            .contains("from 1.34.3 as 1.31 to 1.34.3, but it must not skip")
    );
    // The kubelet cannot emulate.
    assert!(refusal(from, &step("{emulated-version: 1.31}")).contains("must not be newer"));
    assert!(refusal("kubernetes: 1.30.3", &step("{emulated-version: 1.30}")).contains("not beyond 1.31"));
}

#[test]
fn a_minimum_compatibility_version_widens_the_skew() {
    let cluster = "kubernetes: 1.35.6, versions: {kube-scheduler: 1.32.3}";
    assert!(scenario(cluster, "{observe: 1s}").unwrap_err().contains("at most 1 minor older"));
    scenario(&format!("{cluster}, flags: {{kube-apiserver: [--min-compatibility-version=1.32]}}"), "{observe: 1s}")
        .unwrap();
}

#[test]
fn a_kubelet_from_1_38_on_gets_containerd_2() {
    let has_it = |to: &str| {
        let scenario = scenario("kubernetes: 1.37.0, workers: 1", &format!("{{upgrade: {{to: {to}}}}}")).unwrap();
        validate(&scenario, &LocalVersions::default()).needs.builds.iter().any(|(it, _)| *it == Component::Containerd)
    };
    assert_eq!([has_it("1.37.1"), has_it("1.38.0-rc.1")], [false, true]);
}

#[test]
fn the_same_version_still_restarts_every_node() {
    assert_eq!(moves("kubernetes: 1.33.4", "to: 1.33.4").len(), 3);
}

#[test]
fn controllers_behind_the_balancer_go_up_last_and_down_first() {
    let cluster = |from| format!("kubernetes: {from}, etcd: 3.5.16, controllersVia: balancer");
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
        let moves = moves(&format!("kubernetes: 1.{from}, etcd: 3.5.16, controllersVia: {via}"), &format!("to: 1.{to}"));
        let mut layout = Layout::default();
        moves.iter().for_each(|next| next.apply(&mut layout));
        prop_assert_eq!(layout.builds.len(), 9);
        let prefix = format!("1.{to}.");
        prop_assert!(layout.builds.values().all(|build| build.to_string().starts_with(&prefix)));
    }
}
