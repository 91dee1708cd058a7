//! The `upgrade` step, with its faults.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::version::{Build, Product};
use rollproof_core::yaml::At;

use super::{Step, StepSettings, Trigger};
use crate::driver::{DriverName, RolloutBy};
use crate::plan::{RolloutRequest, first_illegal, plan_rollout};
use crate::spec::{OnFailure, Pace, Strategy};
use crate::validate::{IGNORE_SKEW, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Upgrade {
    pub to: Option<At<Build>>,
    pub etcd: Option<At<Build>>,
    pub via: Vec<At<Build>>,
    pub strategy: Strategy,
    pub max_surge: Option<At<u8>>,
    pub nodes: Vec<At<NodeName>>,
    pub components: Vec<At<Component>>,
    pub ignore_skew: bool,
    pub drain_balancer: bool,
    pub update_endpoints: bool,
    pub on_failure: OnFailure,
    pub faults: Vec<At<Trigger>>,
    #[serde(rename = "<rest>")]
    pub pace: Pace,
}

impl Default for Upgrade {
    fn default() -> Self {
        Self {
            to: None,
            etcd: None,
            via: Vec::new(),
            strategy: Strategy::InPlace,
            max_surge: None,
            nodes: Vec::new(),
            components: Vec::new(),
            ignore_skew: false,
            drain_balancer: true,
            update_endpoints: true,
            on_failure: OnFailure::Stop,
            faults: Vec::new(),
            pace: Pace::default(),
        }
    }
}

impl Upgrade {
    /// Whether a new node joins before the old one leaves.
    pub fn surges(&self) -> bool {
        self.max_surge.is_none_or(|surge| *surge > 0)
    }

    pub fn request(&self, driver: DriverName) -> RolloutRequest<'_> {
        RolloutRequest {
            kubernetes: self.target(Product::Kubernetes, driver),
            etcd: self.target(Product::Etcd, driver),
            via: &self.via,
            strategy: self.strategy,
            nodes: &self.nodes,
            components: &self.components,
            ignore_skew: self.ignore_skew,
        }
    }

    pub fn target(&self, product: Product, driver: DriverName) -> Option<&At<Build>> {
        let to = self.to.as_ref().filter(|_| product == driver.main_product());
        to.or(self.etcd.as_ref().filter(|_| product == Product::Etcd))
    }
}

impl StepSettings for Upgrade {
    fn review(&self, walk: &mut Walk) {
        review_upgrade(self, walk);
        let was_loose = std::mem::replace(&mut walk.loose, true);
        self.faults.iter().for_each(|trigger| trigger.review(trigger.at, Some(self), walk));
        walk.loose = was_loose;
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.faults.iter().flat_map(|trigger| &trigger.steps).collect()
    }
}

fn review_upgrade(upgrade: &Upgrade, walk: &mut Walk) {
    let (cluster, at) = (walk.cluster, walk.here);
    walk.rollouts += 1;
    let mistakes_before = walk.problems.len();
    if cluster.driver.row().rollout_by == RolloutBy::UserCommand {
        return review_external_upgrade(upgrade, walk);
    }
    if cluster.driver.has_machines() {
        review_machine_upgrade(upgrade, walk);
    }
    walk.without_bootstrap();
    walk.pace(upgrade.pace);
    let Some(target) = upgrade.to.as_ref().or(upgrade.etcd.as_ref()) else {
        return walk.miss(at, "this upgrade has no target", "add `to:` with a version");
    };
    if let (Some(_), Some(etcd), Product::Etcd) = (&upgrade.to, &upgrade.etcd, cluster.driver.main_product()) {
        walk.refuse(etcd.at, "`to` already names the etcd version", "keep one of the two");
    }
    for product in [Product::Kubernetes, Product::Etcd] {
        upgrade.target(product, cluster.driver).into_iter().for_each(|build| walk.build(product, build));
    }
    for stop in &upgrade.via {
        let is_etcd = matches!(&stop.value, Build::Release(version) if version.minor().0 != 1);
        match (&stop.value, if is_etcd { Product::Etcd } else { Product::Kubernetes }) {
            (Build::Path(_), _) => {
                walk.refuse(stop.at, "`via` takes releases only", "give the path an upgrade step of its own")
            }
            (_, product) if upgrade.target(product, cluster.driver).is_none() => {
                walk.miss(stop.at, format!("this step does not upgrade {product}"), "remove it");
            }
            (_, product) => walk.build(product, stop),
        }
    }
    review_strategy(upgrade, walk);
    upgrade.nodes.iter().for_each(|node| walk.node(**node, node.at));
    upgrade.components.iter().for_each(|component| walk.versioned(None, **component, component.at));
    if walk.problems.len() > mistakes_before || walk.layout.builds.is_empty() {
        return;
    }
    match plan_rollout(cluster, &walk.layout, &upgrade.request(cluster.driver), walk.local) {
        Err(problem) => walk.problems.push(problem),
        Ok(moves) if moves.is_empty() => {
            walk.miss(at, "this upgrade changes nothing", "check `nodes` and `components`")
        }
        Ok(moves) => {
            if let Some(rule) = first_illegal(walk.rules(), &walk.layout, &moves).filter(|_| !upgrade.ignore_skew) {
                walk.refuse(target.at, rule, IGNORE_SKEW);
            }
            let is_passed =
                |stop: &Build| moves.iter().flat_map(|next| next.builds.values()).any(|build| build == stop);
            for stop in upgrade.via.iter().filter(|stop| !is_passed(stop) && matches!(target.value, Build::Release(_)))
            {
                walk.miss(
                    stop.at,
                    format!("{} is not on the way", stop.value),
                    "remove it, or give it a step of its own",
                );
            }
            for next in moves {
                next.apply(&mut walk.layout);
                walk.note_builds();
            }
        }
    }
}

fn review_strategy(upgrade: &Upgrade, walk: &mut Walk) {
    let members = walk.layout.nodes().into_iter().filter(|node| node.runs(Component::Etcd)).count();
    match (upgrade.strategy, upgrade.max_surge) {
        (Strategy::InPlace, Some(surge)) => {
            walk.miss(surge.at, "`maxSurge` is for replacing nodes", "add `strategy: replace`");
        }
        (_, Some(surge)) if *surge > 1 => walk.refuse(surge.at, "`maxSurge` is too high", "use 0 or 1"),
        (_, Some(surge)) if *surge == 0 && members < 3 => {
            walk.miss(surge.at, "`maxSurge: 0` needs three control planes or more", "use `maxSurge: 1`");
        }
        _ => {}
    }
    if (upgrade.strategy, upgrade.on_failure) == (Strategy::Replace, OnFailure::RollBack) {
        walk.refuse(walk.here, "a deleted node cannot be rolled back", "add another `upgrade` step to go back");
    }
}

fn review_machine_upgrade(upgrade: &Upgrade, walk: &mut Walk) {
    let settings = [
        ("etcd", upgrade.etcd.is_some()),
        ("components", !upgrade.components.is_empty()),
        ("onFailure: roll-back", upgrade.on_failure == OnFailure::RollBack),
    ];
    walk.lacks(walk.here, settings);
}

fn review_external_upgrade(upgrade: &Upgrade, walk: &mut Walk) {
    let at = walk.here;
    let is_release = upgrade.to.iter().all(|build| matches!(build.value, Build::Release(_)));
    if *upgrade != (Upgrade { to: upgrade.to.clone(), ..Upgrade::default() }) || !is_release {
        walk.refuse(at, "the cluster's own command does this upgrade", "keep `to` alone, with a version");
    }
    if walk.cluster.external.iter().all(|external| external.upgrade.is_empty()) {
        walk.miss(at, "there is no command that upgrades", "set `cluster.external.upgrade`");
    }
    if !walk.outline.judges_rollouts {
        walk.miss(at, "nothing would judge a command that fails", "add the invariant `upgrade-complete`");
    }
}
