//! What a plan's run is judged by: the scenario's invariants, with room for what the plan itself does.

use std::time::Duration;

use serde_json::{Value, json};

use rollproof_core::value::Period;

use super::steps::LAST_STEP;
use super::{Activity, Plan, When};
use crate::file::Scenario;
use crate::invariant::{Check, Invariant, Need};

/// For a fault, its writes and the recovery from it.
const ROOM_FOR_AN_EPISODE: Duration = Duration::from_secs(120);
pub const NO_PANIC: &str = "nothing-panics";
const ONE_LEADER: &str = "one-leader";
const RECOVERS: &str = "episodes-recover";
const RECOVERY: &str = "2m";
const ON_DATA: [&str; 4] = ["linearizable", "etcd-consistent", "etcd-watch-complete", "etcd-leases-honoured"];

/// Whether a fault may rightly break it for a time.
fn yields_to_faults(check: &Check) -> bool {
    use Check::*;
    if let LogHolds(log) = check {
        // A fault may add lines, but takes none away.
        return log.min.is_none();
    }
    let excuses_them_itself = matches!(
        check,
        NoCrashLoop(_) | NoSeatLeak(_) | CredentialsWork(_) | ReadAfterWrite(_) | CertsValid(_) | UpgradeComplete(_)
    );
    check.settings().can_recover() && !excuses_them_itself
}

/// `written` are the `scenario`'s invariants.
pub fn of(scenario: &Scenario, written: &Value, plan: &Plan) -> Value {
    let joins = plan.episodes.iter().any(|episode| matches!(episode.activity, Activity::Join { .. }));
    let applies = |Invariant { check, window, .. }: &Invariant| match check {
        Check::LogHolds(log) if log.min.is_some() && log.max.is_some() => !plan.disrupts() && !plan.is_alone,
        Check::Timing(_) => !plan.disrupts() && !plan.is_alone,
        _ if window.is_some() => !(plan.is_alone || (plan.disrupts() && yields_to_faults(check))),
        Check::UpgradeComplete(_) => !plan.is_alone || joins,
        Check::Expectations(_) | Check::RightsKept(_) | Check::UpgradeUnblocked(_) | Check::LogHolds(_) => {
            !plan.is_alone
        }
        _ => !plan.is_alone || check.settings().needs() == Need::Nothing,
    };
    let own = scenario.invariants.iter().zip(written.as_array().into_iter().flatten());
    let own: Vec<_> = own.filter(|(invariant, _)| applies(invariant)).collect();
    let lacks = |name: &str| own.iter().all(|(invariant, _)| invariant.name() != name);
    let mut all: Vec<_> =
        own.iter().map(|(invariant, written)| with_room(scenario, invariant, written, plan)).collect();
    // A fault may leave a lease without a leader, but never with two.
    let elects = own.iter().any(|(invariant, _)| matches!(invariant.check, Check::LeaderElected(_)));
    let one_leader = json!({"leader-elected": {"within": "24h"}, "name": ONE_LEADER, "window": {"before": LAST_STEP}});
    all.extend((elects && plan.disrupts() && lacks(ONE_LEADER)).then_some(one_leader));
    let wanted = ON_DATA.into_iter().chain(joins.then_some("upgrade-complete"));
    all.extend(wanted.filter(|name| lacks(name)).map(Value::from));
    all.extend((!plan.episodes.is_empty()).then(|| json!({"expectations": {}, "name": RECOVERS})));
    all.push(json!({"log": {"matches": "^(panic|fatal error): "}, "name": NO_PANIC}));
    all.into()
}

fn with_room(scenario: &Scenario, invariant: &Invariant, written: &Value, plan: &Plan) -> Value {
    let (mut written, episodes) = (written.clone(), plan.episodes.iter());
    let pauses = episodes.clone().filter(|episode| matches!(episode.when, When::At(..))).count() as u32;
    let with_pauses = |within: Period| json!(Period(within.0 + ROOM_FOR_AN_EPISODE * pauses));
    match &invariant.check {
        Check::UpgradeComplete(settings) => written["upgrade-complete"]["within"] = with_pauses(settings.within),
        // A controller exits when it cannot renew its lease, as it cannot while its apiserver or its etcd is struck.
        Check::NoCrashLoop(settings) if scenario.cluster.driver.has_kubernetes() => {
            let faults = episodes.filter(|episode| matches!(episode.activity, Activity::Fault(_) | Activity::Wipe));
            written["no-crash-loop"]["maxExits"] = json!(settings.max_exits + faults.count());
        }
        check if plan.disrupts() && yields_to_faults(check) => {
            written["window"] = json!({"after": LAST_STEP});
            if invariant.eventually.is_none() {
                written["eventually"] = json!({"within": RECOVERY, "stable": "2s"});
            }
        }
        // Clients may pause the rollout while a member is down.
        Check::EtcdMembersMatch(settings) => written["etcd-members-match"]["within"] = with_pauses(settings.within),
        _ => {}
    }
    written
}
