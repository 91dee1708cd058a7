use super::*;
use crate::file::{Choice, Source, load};

const HEAD: &str = "apiVersion: rollproof/v1\nkind: Scenario\nname: a\n";
const ETCD: &str = "cluster: {driver: etcd, etcd: 3.4.23}\nsteps: [{upgrade: {to: 3.5.16}}]";
const NATIVE: &str = "cluster: {kubernetes: 1.33.4, etcd: 3.5.16}\nsteps: [{upgrade: {to: 1.34.3}}]
invariants: [standard, {api-available: {maxFailed: 0}}]";

fn space(body: &str) -> anyhow::Result<Space> {
    Space::around(load(&Source::new("a", format!("{HEAD}{body}")), &Choice::default())?)
}

/// Each from the two before it.
fn plans(space: &Space, count: u64) -> Vec<Plan> {
    let (mut plans, mut tried) = (Vec::<Plan>::new(), Tried::default());
    for seed in 0..count {
        let parents: Vec<_> = plans.iter().rev().take(if seed % 2 == 0 { 0 } else { 2 }).collect();
        plans.push(space.draw(seed, &parents, &mut tried));
    }
    plans
}

fn assert_valid(space: &Space, plan: &Plan) {
    let text = rollproof_core::yaml::to_string(&space.write(plan).unwrap()).unwrap();
    if let Err(mistakes) = load(&Source::new("a", text), &Choice::default()) {
        panic!("{plan:?}\n{mistakes}");
    }
}

#[test]
fn each_plan_and_each_smaller_one_is_a_valid_scenario_and_can_be_stored() {
    for body in [
        ETCD,
        NATIVE,
        "cluster: {driver: etcd, etcd: 3.4.23}\nsteps: [{upgrade: {to: 3.5.16, strategy: replace}}]",
        "cluster: {kubernetes: 1.33.4, controlPlanes: 1, workers: 1}\nsteps: [{observe: 1s}]",
        "cluster: {driver: kind, kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3}}]",
        "cluster: {driver: k3s, kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3}}]",
    ] {
        let space = space(body).unwrap();
        for plan in plans(&space, 12) {
            assert!(!plan.episodes.is_empty(), "{body}");
            assert_eq!(serde_json::from_str::<Plan>(&serde_json::to_string(&plan).unwrap()).unwrap(), plan);
            let narrowed = space.narrowed(&plan, 0);
            let smaller = space.smaller(&narrowed);
            [&plan, &narrowed].into_iter().chain(smaller.first()).for_each(|plan| assert_valid(&space, plan));
        }
    }
}

#[test]
fn no_member_is_struck_while_the_rollout_has_another_down() {
    let is_down = |when| matches!(when, When::At(_, Phase::Stopped | Phase::Started));
    let plans = plans(&space(ETCD).unwrap(), 300);
    let while_down = |members| {
        let episodes = plans.iter().filter(move |plan| plan.members == members).flat_map(|plan| &plan.episodes);
        episodes.filter(|episode| is_down(episode.when)).map(|episode| episode.activity.name()).collect::<Vec<_>>()
    };
    assert!(while_down(Some(1)).is_empty());
    assert!(!while_down(None).is_empty() && while_down(None).iter().all(|name| *name == "clients"));
    assert!(while_down(Some(5)).iter().any(|name| *name != "clients"));
}

#[test]
fn no_fault_is_added_where_one_of_the_scenarios_own_may_be_in_force() {
    let episodes = |body: &str| plans(&space(body).unwrap(), 20).into_iter().flat_map(|plan| plan.episodes);
    let unhealed = "cluster: {driver: etcd}\nsteps: [{partition: etcd-1}]";
    assert!(episodes(unhealed).all(|episode| episode.when == When::Before));
    let triggered = "cluster: {driver: etcd}\nsteps: [{observe: 9s}]\nfaults: [{after: 3s, do: {kill: etcd-1}}]";
    assert!(episodes(triggered).all(|episode| episode.activity.name() == "clients"));
}

#[test]
fn limits_on_outages_yield_only_to_a_plan_that_disrupts() {
    let space = space(NATIVE).unwrap();
    let has_window = |activity, name: &str| {
        let plan = Plan { episodes: vec![Episode { when: When::Before, activity }], ..Plan::default() };
        let written = space.write(&plan).unwrap();
        written["invariants"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it.get(name).is_some())
            .unwrap()
            .get("window")
            .is_some()
    };
    assert!(has_window(Activity::Wipe, "api-available") && !has_window(Activity::Wipe, "no-lost-writes"));
    assert!(!has_window(Activity::Clients(Vec::new()), "api-available"));
}

#[test]
fn a_plan_gets_only_the_room_that_it_needs() {
    let space = space(NATIVE).unwrap();
    let invariant = |when, activity, key: &str, name: Option<&str>| {
        let written = space.write(&Plan { episodes: vec![Episode { when, activity }], ..Plan::default() }).unwrap();
        let mut all = written["invariants"].as_array().unwrap().iter();
        all.find(|it| it.get(key).is_some() && (name.is_none() || it["name"].as_str() == name)).cloned().unwrap()
    };
    let exits =
        |activity| invariant(When::Before, activity, "no-crash-loop", None)["no-crash-loop"]["maxExits"].clone();
    assert_eq!([exits(Activity::MoveLeader), exits(Activity::Wipe)], [2, 3]);
    let stopped = When::At("cp-1".parse().unwrap(), Phase::Stopped);
    let members = invariant(stopped, Activity::Clients(Vec::new()), "etcd-members-match", None);
    assert_eq!(members["etcd-members-match"]["within"], "3m");
    let two_leaders = invariant(When::Before, Activity::Wipe, "leader-elected", Some("one-leader"));
    assert!(two_leaders["window"].get("after").is_none());
}

#[test]
fn shrinking_ends_with_what_the_failure_needs() {
    let space = space(ETCD).unwrap();
    let needed = [Operation::Delete { key: 1 }, Operation::Compact { back: 0 }];
    let fails = |plan: &Plan| {
        let has_both =
            |it: &Episode| matches!(&it.activity, Activity::Clients(all) if needed.iter().all(|one| all.contains(one)));
        plan.episodes.iter().any(|episode| episode.when == When::Before && has_both(episode))
    };
    let mut plan = plans(&space, 200).into_iter().find(fails).unwrap();
    while let Some(smaller) = space.smaller(&plan).into_iter().find(fails) {
        plan = smaller;
    }
    assert!(matches!(&plan.episodes[..], [Episode { activity: Activity::Clients(left), .. }] if left.len() == 2));
    assert!(plan.is_alone && !plan.snapshots_often);
}

#[test]
fn a_scenario_around_which_a_failure_would_be_no_find_is_refused() {
    for (body, why) in [
        ("cluster: {driver: etcd}\nquiet: true\nsteps: [{etcd-put: k}]", "`quiet`"),
        ("cluster: {driver: etcd}\nsteps: [{observe: 1s}]\nexpect: {violated: [etcd-quorum]}", "not expected to hold"),
        ("cluster: {driver: external, external: {upgrade: [up]}}\nsteps: [{upgrade: {}}]", "no nodes"),
    ] {
        let error = space(body).err().unwrap().to_string();
        assert!(error.contains(why), "{error}");
    }
}
