//! What each driver can do. `validate` refuses the rest, and the table in `docs/drivers.md` is made from this.

use crate::scenario::DriverName;
use crate::scenario::invariant::Check;
use crate::step::Action;

type Names = &'static [&'static str];

const FLOW: Names = &[
    "observe",
    "wait",
    "repeat",
    "sequence",
    "parallel",
    "heal",
    "chaos",
    "command",
    "guard",
    "expect",
    "stop-reading",
    "resume-reading",
    "close",
];
const ETCD_CLIENT: Names = &[
    "etcd-get",
    "etcd-put",
    "etcd-delete",
    "etcd-txn",
    "etcd-grant",
    "etcd-renew",
    "etcd-revoke",
    "etcd-watch",
    "etcd-progress",
];
const ROLLOUT: Names =
    &["upgrade", "preflight", "join", "promote", "move-leadership", "drain", "remove-member", "stop", "delete-node"];
const API: Names = &["apply", "patch", "delete", "request", "watch", "serve"];
const PROCESS: Names = &["kill", "terminate", "keep-down", "signal", "pause", "restart"];
const POWER: Names = &["crash", "reboot", "vanish"];
const NETWORK: Names = &["partition", "drop", "reject", "reset", "loss", "delay", "drop-on"];
const ETCD_UPKEEP: Names = &["etcd-move-leader", "etcd-compact", "etcd-defragment", "etcd-snapshot"];
const REBUILDING: Names = &["wipe", "etcd-add-member", "etcd-promote-member", "etcd-remove-member", "etcd-restore"];
const FILES: Names = &["delete-file", "replace-file"];
const OWN_LAYOUT: Names = &["clock", "stall-disk", "fill-disk", "issue-certificates", "renew-certificates"];
const BALANCER: Names =
    &["balancer-check", "balancer-idle-timeout", "balancer-pin", "balancer-keep", "balancer-restart"];

const OF_NODES: Names = &[
    "command",
    "etcd-members-match",
    "etcd-quorum",
    "expectations",
    "timing",
    "log",
    "no-crash-loop",
    "no-lost-writes",
    "upgrade-complete",
];
const OF_THE_API: Names = &["api-available", "csr-approved", "leader-elected", "no-429-storm", "nodes-ready", "object"];
const OF_DATA: Names = &["etcd-consistent", "etcd-leases-honoured", "etcd-watch-complete", "linearizable"];
const OF_OBJECTS: Names = &["apiservers-agree", "objects-survive", "workloads-undisturbed"];
const OF_COMPONENTS: Names = &["metric", "probes-truthful"];

/// `None` is everything.
pub struct Capabilities {
    steps: Option<&'static [Names]>,
    invariants: Option<&'static [Names]>,
    /// Whether it has been seen to work on a real cluster.
    has_been_run: bool,
}

pub fn of(driver: DriverName) -> Capabilities {
    let only =
        |steps, invariants| Capabilities { steps: Some(steps), invariants: Some(invariants), has_been_run: true };
    match driver {
        DriverName::Native => Capabilities { steps: None, invariants: None, has_been_run: true },
        DriverName::Etcd => only(
            &[FLOW, ETCD_CLIENT, ROLLOUT, PROCESS, POWER, NETWORK, ETCD_UPKEEP, REBUILDING, FILES, OWN_LAYOUT],
            &[OF_NODES, OF_DATA, OF_COMPONENTS, &["certs-valid"]],
        ),
        DriverName::Kind => only(
            &[FLOW, ETCD_CLIENT, ROLLOUT, API, PROCESS, POWER, NETWORK, ETCD_UPKEEP, REBUILDING, FILES, BALANCER],
            &[
                OF_NODES,
                OF_DATA,
                OF_THE_API,
                OF_OBJECTS,
                OF_COMPONENTS,
                &["controllers-progress", "no-seat-leak", "watch-current"],
            ],
        ),
        DriverName::K3s => Capabilities {
            has_been_run: false,
            ..only(
                &[FLOW, ETCD_CLIENT, ROLLOUT, API, PROCESS, POWER, NETWORK, ETCD_UPKEEP, BALANCER],
                &[OF_NODES, OF_DATA, OF_THE_API, OF_OBJECTS, &["controllers-progress", "no-seat-leak"]],
            )
        },
        DriverName::External => {
            only(&[&["upgrade", "observe"]], &[OF_THE_API, &["no-lost-writes", "upgrade-complete", "watch-current"]])
        }
    }
}

fn has(groups: Option<&[Names]>, name: &str) -> bool {
    groups.is_none_or(|groups| groups.iter().any(|names| names.contains(&name)))
}

impl Capabilities {
    pub fn performs(&self, step: &str) -> bool {
        has(self.steps, step)
    }

    pub fn observes(&self, invariant: &str) -> bool {
        has(self.invariants, invariant)
    }
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    name: DriverName,
    has_been_run: bool,
    steps: Vec<&'static str>,
    faults: Vec<&'static str>,
    invariants: Vec<&'static str>,
}

pub fn listing(name: DriverName) -> Listing {
    let Capabilities { steps, invariants, has_been_run } = of(name);
    let among = |groups, all: Names| all.iter().copied().filter(|name| has(groups, name)).collect();
    let (faults, invariants) = (among(steps, Action::FAULTS), among(invariants, Check::NAMES));
    Listing { name, has_been_run, steps: among(steps, Action::STEPS), faults, invariants }
}

/// As Markdown. Names that the same drivers support share a row.
pub fn table() -> String {
    let row = |first: &str, cells: [String; 5]| format!("| {first} | {} |\n", cells.join(" | "));
    let marks = |test: &dyn Fn(Capabilities) -> bool| {
        DriverName::ALL.map(|driver| if test(of(driver)) { "yes" } else { "no" }.to_owned())
    };
    let mut text = row("", DriverName::ALL.map(|driver| format!("`{driver}`"))) + "|---|---|---|---|---|---|\n";
    text += &row("has been run", marks(&|own| own.has_been_run));
    let performs: fn(&Capabilities, &str) -> bool = Capabilities::performs;
    for (kind, names, test) in [
        ("steps", Action::STEPS, performs),
        ("faults", Action::FAULTS, performs),
        ("invariants", Check::NAMES, Capabilities::observes),
    ] {
        let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
        for name in names {
            groups.entry(marks(&|own| test(&own, name))).or_default().push(format!("`{name}`"));
        }
        text.extend(groups.into_iter().map(|(cells, names)| row(&format!("{kind}: {}", names.join(", ")), cells)));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_names_are_declared() {
        for Capabilities { steps, invariants, .. } in DriverName::ALL.map(of) {
            for step in steps.unwrap_or_default().concat() {
                assert!(Action::STEPS.contains(&step) || Action::FAULTS.contains(&step), "{step}");
            }
            assert!(invariants.unwrap_or_default().concat().iter().all(|name| Check::NAMES.contains(name)));
        }
    }

    #[test]
    fn the_manual_has_the_table() {
        let advice = "paste the output of `rollproof list --capabilities` into docs/drivers.md";
        assert!(include_str!("../../../docs/drivers.md").contains(&table()), "{advice}");
    }
}
