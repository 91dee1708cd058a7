//! The `upgrade` step, with its faults.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Destination, Flags};
use rollproof_core::version::{Build, Product};
use rollproof_core::yaml::At;

use super::{Step, StepSettings, Trigger};
use crate::driver::{Capability, DriverName, RolloutBy};
use crate::plan::{Move, RolloutRequest, first_illegal, plan_rollout};
use crate::spec::{Configuration, Environment, NodeFile, OnFailure, Pace, Strategy};
use crate::validate::{IGNORE_SKEW, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Upgrade {
    /// The Kubernetes version, or the etcd version on the `etcd` driver. An older one rolls back, and the same one
    /// restarts.
    #[schemars(with = "Option<Build>")]
    pub to: Option<At<Destination>>,
    /// Upgrade etcd as well, or alone. Without `cluster.etcd`, it goes where kubeadm would take it.
    pub etcd: Option<At<Build>>,
    /// Releases to pass through. By default, what each bare minor on the way means.
    pub via: Vec<At<Build>>,
    pub strategy: Strategy,
    /// For `replace`. With 1 (the default), a new node joins before the old one leaves. With 0 it joins after, which
    /// needs three members.
    pub max_surge: Option<At<u8>>,
    /// Only these, in this order.
    pub nodes: Vec<At<NodeName>>,
    /// Only these.
    pub components: Vec<At<Component>>,
    /// By component. Each node gets these with its new version, over those that it had, and keeps them.
    pub flags: BTreeMap<Component, At<Flags>>,
    /// Likewise. `null` takes a variable away.
    pub env: BTreeMap<Component, At<Environment>>,
    /// Likewise.
    pub files: Vec<At<NodeFile>>,
    /// Go straight to `to`, and allow what the skew rules forbid.
    pub ignore_skew: bool,
    /// Take a node out of the balancer before stopping it. By default that is done in place, and not by `replace`,
    /// since Cluster API has no such step.
    pub drain_balancer: Option<bool>,
    /// With `etcdEndpoints: all`, do `update-endpoints` after each replacement.
    pub update_endpoints: bool,
    /// What to do after a stall. `roll-back` undoes each node that was touched, last first, and works only in place.
    pub on_failure: OnFailure,
    /// Faults that are triggered by this rollout's phases.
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
            flags: BTreeMap::new(),
            env: BTreeMap::new(),
            files: Vec::new(),
            ignore_skew: false,
            drain_balancer: None,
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

    pub fn drains_balancer(&self) -> bool {
        self.drain_balancer.unwrap_or(self.strategy == Strategy::InPlace)
    }

    pub fn request(&self, driver: DriverName) -> RolloutRequest<'_> {
        RolloutRequest {
            kubernetes: self.target(Product::Kubernetes, driver),
            etcd: self.target(Product::Etcd, driver),
            via: &self.via,
            strategy: self.strategy,
            nodes: &self.nodes,
            components: &self.components,
            flags: &self.flags,
            ignore_skew: self.ignore_skew,
        }
    }

    pub fn target(&self, product: Product, driver: DriverName) -> Option<At<Build>> {
        let to = self.build().filter(|_| product == driver.main_product());
        to.or_else(|| self.etcd.clone().filter(|_| product == Product::Etcd))
    }

    /// What `next` changes beside versions. A stop on the way changes nothing, since it may not know a new flag.
    pub fn changes_of(&self, next: &Move, driver: DriverName) -> Configuration {
        let target = |component: &Component| self.target(component.product()?, driver);
        let has_arrived = |component: &Component| {
            next.builds.get(component).is_some_and(|build| target(component).is_none_or(|to| to.value == *build))
        };
        let mut changes = Configuration::of(&self.flags, &self.env, &self.files);
        changes.flags.retain(|component, _| has_arrived(component));
        changes.env.retain(|component, _| has_arrived(component));
        // etcd may arrive a round before Kubernetes, whose components would then read the files too soon.
        let leading =
            if self.target(Product::Kubernetes, driver).is_some() { Product::Kubernetes } else { Product::Etcd };
        changes.files.retain(|_| next.builds.keys().any(|it| it.product() == Some(leading) && has_arrived(it)));
        changes
    }

    fn build(&self) -> Option<At<Build>> {
        self.to.as_ref().map(|to| At { value: to.build(), at: to.at })
    }
}

impl StepSettings for Upgrade {
    fn validate(&self, validator: &mut Validator) {
        let mut moves = Vec::new();
        validate_upgrade(self, &mut moves, validator);
        validate_changes(self, &moves, validator);
        // A provider picks its own order.
        moves.retain(|_| validator.cluster.driver.row().rollout_by == RolloutBy::Rollproof);
        let was_order_unknown = std::mem::replace(&mut validator.is_order_unknown, true);
        for trigger in &self.faults {
            let deleted = std::mem::replace(&mut validator.deleted, deleted_before(trigger, &moves));
            trigger.validate(trigger.at, Some(self), validator);
            validator.deleted = deleted;
        }
        validator.is_order_unknown = was_order_unknown;
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.faults.iter().flat_map(|trigger| &trigger.steps).collect()
    }
}

/// The nodes that have been replaced when the rollout comes to the node that `trigger` names.
fn deleted_before(trigger: &Trigger, moves: &[Move]) -> BTreeSet<NodeName> {
    let node = trigger.moment.as_ref().and_then(|moment| moment.node.as_ref()?.name());
    let turn = moves.iter().position(|next| node.is_some() && [Some(next.node), next.successor].contains(&node));
    moves.iter().take(turn.unwrap_or(0)).filter(|next| next.successor.is_some()).map(|next| next.node).collect()
}

fn validate_changes(upgrade: &Upgrade, moves: &[Move], validator: &mut Validator) {
    let driver = validator.cluster.driver;
    if driver.row().rollout_by != RolloutBy::UserCommand && !driver.has(Capability::CommandLines) {
        let used = [
            ("upgrade.flags", !upgrade.flags.is_empty()),
            ("upgrade.env", !upgrade.env.is_empty()),
            ("upgrade.files", !upgrade.files.is_empty()),
        ];
        return validator.reject_unsupported(validator.here, used);
    }
    validator.variables_and_files(&upgrade.env, &upgrade.files);
    validator.needs.files.extend(upgrade.files.iter().map(|file| file.value.clone()));
    upgrade.flags.get(&Component::Apiserver).into_iter().for_each(|flags| validator.named_files(flags, flags.at));
    let changes: Vec<_> = moves.iter().map(|next| upgrade.changes_of(next, driver)).collect();
    let of_flags = upgrade.flags.iter().map(|(component, flags)| (component, flags.at));
    for (component, at) in of_flags.chain(upgrade.env.iter().map(|(component, env)| (component, env.at))) {
        let has_it =
            |changes: &Configuration| changes.flags.contains_key(component) || changes.env.contains_key(component);
        if !moves.is_empty() && !changes.iter().any(has_it) {
            let help = "give it a version in this step; the one that it has restarts it";
            validator.report_missing(at, format!("this step does not upgrade {component}"), help);
        }
    }
}

/// Puts its moves in `planned`, if it is sound enough to have any.
fn validate_upgrade(upgrade: &Upgrade, planned: &mut Vec<Move>, validator: &mut Validator) {
    let (cluster, at) = (validator.cluster, validator.here);
    validator.rollouts += 1;
    let mistakes_before = validator.problems.len();
    if cluster.driver.row().rollout_by == RolloutBy::UserCommand {
        return validate_external_upgrade(upgrade, validator);
    }
    if cluster.driver.has_node_images() {
        validate_node_image_upgrade(upgrade, validator);
    }
    if cluster.driver.row().rollout_by == RolloutBy::Provider {
        validate_provider_upgrade(upgrade, validator);
    }
    validator.require_no_bootstrap();
    validator.pace(upgrade.pace);
    let Some(target) = upgrade.build().or_else(|| upgrade.etcd.clone()) else {
        return validator.report_missing(at, "this upgrade has no target", "add `to:` with a version");
    };
    if let (Some(_), Some(etcd), Product::Etcd) = (&upgrade.to, &upgrade.etcd, cluster.driver.main_product()) {
        validator.report(etcd.at, "`to` already names the etcd version", "keep one of the two");
    }
    for product in [Product::Kubernetes, Product::Etcd] {
        upgrade.target(product, cluster.driver).iter().for_each(|build| validator.build(product, build));
    }
    for stop in &upgrade.via {
        match (&stop.value, stop.release().map_or(Product::Kubernetes, |version| version.minor().product())) {
            (Build::Path(_), _) => {
                validator.report(stop.at, "`via` takes releases only", "give the path an upgrade step of its own")
            }
            (_, product) if upgrade.target(product, cluster.driver).is_none() => {
                validator.report_missing(stop.at, format!("this step does not upgrade {product}"), "remove it");
            }
            (_, product) => validator.build(product, stop),
        }
    }
    validate_strategy(upgrade, validator);
    upgrade.nodes.iter().for_each(|node| validator.node(**node, node.at));
    upgrade.components.iter().for_each(|component| validator.versioned(None, **component, component.at));
    if validator.problems.len() > mistakes_before || validator.layout.builds.is_empty() {
        return;
    }
    match plan_rollout(cluster, &validator.layout, &upgrade.request(cluster.driver), validator.local) {
        Err(problem) => validator.problems.push(problem),
        Ok(moves) if moves.is_empty() => {
            validator.report_missing(at, "this upgrade changes nothing", "check `nodes` and `components`")
        }
        Ok(moves) => {
            if let Some(rule) =
                first_illegal(validator.rules(), &validator.layout, &moves).filter(|_| !upgrade.ignore_skew)
            {
                validator.report(target.at, rule, IGNORE_SKEW);
            }
            let is_passed =
                |stop: &Build| moves.iter().flat_map(|next| next.builds.values()).any(|build| build == stop);
            for stop in upgrade.via.iter().filter(|stop| !is_passed(stop) && matches!(target.value, Build::Release(_)))
            {
                validator.report_missing(
                    stop.at,
                    format!("{} is not on the way", stop.value),
                    "remove it, or give it a step of its own",
                );
            }
            for next in &moves {
                next.apply(&mut validator.layout);
                validator.record_builds();
            }
            *planned = moves;
        }
    }
}

fn validate_strategy(upgrade: &Upgrade, validator: &mut Validator) {
    let members = validator.layout.nodes().into_iter().filter(|node| node.runs(Component::Etcd)).count();
    match (upgrade.strategy, upgrade.max_surge) {
        (Strategy::InPlace, Some(surge)) => {
            validator.report_missing(surge.at, "`maxSurge` is for replacing nodes", "add `strategy: replace`");
        }
        (_, Some(surge)) if *surge > 1 => validator.report(surge.at, "`maxSurge` is too high", "use 0 or 1"),
        (_, Some(surge)) if *surge == 0 && members < 3 => {
            validator.report_missing(surge.at, "`maxSurge: 0` needs three control planes or more", "use `maxSurge: 1`");
        }
        _ => {}
    }
    if (upgrade.strategy, upgrade.on_failure) == (Strategy::Replace, OnFailure::RollBack) {
        validator.report(
            validator.here,
            "a deleted node cannot be rolled back",
            "add another `upgrade` step to go back",
        );
    }
}

fn validate_node_image_upgrade(upgrade: &Upgrade, validator: &mut Validator) {
    let settings = [
        ("etcd", upgrade.etcd.is_some()),
        ("components", !upgrade.components.is_empty()),
        ("onFailure: roll-back", upgrade.on_failure == OnFailure::RollBack),
    ];
    validator.reject_unsupported(validator.here, settings);
}

fn validate_provider_upgrade(upgrade: &Upgrade, validator: &mut Validator) {
    if upgrade.strategy != Strategy::Replace {
        validator.report_missing(validator.here, "a provider replaces its machines", "add `strategy: replace`");
    }
    let settings = [
        ("nodes", !upgrade.nodes.is_empty()),
        ("drainBalancer", upgrade.drain_balancer == Some(true)),
        ("stopTimeout", upgrade.pace.stop_timeout.is_some()),
    ];
    validator.reject_unsupported(validator.here, settings);
}

fn validate_external_upgrade(upgrade: &Upgrade, validator: &mut Validator) {
    let at = validator.here;
    let is_release = upgrade.to.iter().all(|to| !matches!(to.value, Destination::Build(Build::Path(_))));
    let drain_balancer = upgrade.drain_balancer.filter(|drains| *drains);
    if *upgrade != (Upgrade { to: upgrade.to.clone(), drain_balancer, ..Upgrade::default() }) || !is_release {
        validator.report(at, "the cluster's own command does this upgrade", "keep `to` alone, with a version");
    }
    if validator.cluster.external.iter().all(|external| external.upgrade.is_empty()) {
        validator.report_missing(at, "there is no command that upgrades", "set `cluster.external.upgrade`");
    }
    if !validator.outline.judges_rollouts {
        validator.report_missing(
            at,
            "nothing would judge a command that fails",
            "add the invariant `upgrade-complete`",
        );
    }
}
