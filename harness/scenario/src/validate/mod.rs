//! The state of a pass through a scenario, and the checks that its steps, faults and invariants share.

mod cluster;
mod controllers;
mod drivers;
mod outline;
mod scripts;

use std::collections::BTreeSet;

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::text::{closest, list, suggestion};
use rollproof_core::value::{Name, NodeImages, Privilege, Program, Target};
use rollproof_core::version::Build;
use rollproof_core::yaml::{At, Position, Problem};

use crate::driver::Capability;
use crate::plan::{Layout, LocalVersions, Rules};
use crate::spec::{ClusterSpec, Pace};

pub use outline::{Leaves, Outline, StepOutline};

pub(crate) const IGNORE_SKEW: &str = "choose other versions, or set `ignoreSkew: true` here to try it anyway";

/// What must be there before a run starts.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub builds: BTreeSet<(Component, Build)>,
    pub etcd_tools: bool,
    pub clocks: bool,
    pub node_agents: bool,
    pub programs: BTreeSet<Program>,
    pub node_images: Option<NodeImages>,
    pub privileges: BTreeSet<Privilege>,
    /// Every node that it is known to have at some time.
    pub nodes: BTreeSet<NodeName>,
}

/// A part of a scenario that can be checked with no cluster.
pub trait Validate {
    fn validate(&self, validator: &mut Validator);
}

/// Goes through a scenario in order, and gathers its mistakes and its needs.
pub struct Validator<'a> {
    pub cluster: &'a At<ClusterSpec>,
    pub outline: &'a Outline,
    pub(crate) local: &'a LocalVersions,
    pub layout: Layout,
    /// Where the step or invariant at hand stands.
    pub here: Position,
    pub step_at_hand: Option<Name>,
    /// Each `expect` step so far, with its `id`.
    pub expectations: Vec<(Position, Option<Name>)>,
    pub rollouts: usize,
    pub has_snapshot: bool,
    pub has_handed_over: bool,
    pub needs: Needs,
    /// The order of events is not known here, so a node that has been deleted may still be there.
    pub loose: bool,
    pub(crate) problems: Vec<Problem>,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(cluster: &'a At<ClusterSpec>, outline: &'a Outline, local: &'a LocalVersions) -> Self {
        let layout = Layout::initial(cluster);
        let (here, rollouts, has_snapshot, has_handed_over, needs, loose, problems) = Default::default();
        Self {
            cluster,
            outline,
            expectations: Vec::new(),
            local,
            layout,
            here,
            step_at_hand: None,
            rollouts,
            has_snapshot,
            has_handed_over,
            needs,
            loose,
            problems,
        }
    }

    pub fn refuse(&mut self, at: Position, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Problem::new(at, message, help));
    }

    /// For a complaint that may only follow from a part that could not be read.
    pub fn miss(&mut self, at: Position, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Problem::absence(at, message, help));
    }

    pub fn is_sound(&self) -> bool {
        self.problems.is_empty()
    }

    pub(crate) fn rules(&self) -> Rules<'a> {
        Rules { via: self.cluster.controllers_via, local: self.local }
    }

    pub fn note_builds(&mut self) {
        self.needs.builds.extend(self.layout.builds.iter().map(|(slot, build)| (slot.component, build.clone())));
        if let Some(node) = self.layout.named.iter().find(|node| !node.is_addressable()) {
            let help = format!("a run can name nodes up to number {}", NodeName::LAST);
            self.refuse(self.here, format!("there is no address for {node}"), help);
        }
    }

    /// Refuses a step that the driver cannot do.
    pub fn performs(&mut self, step: &str, needs: &[Capability]) -> bool {
        let driver = self.cluster.driver;
        let can = driver.has_all(needs);
        if !can {
            let help = "`rollproof list --capabilities` shows which drivers can";
            self.refuse(self.here, format!("the {driver} driver cannot do `{step}`"), help);
        }
        can
    }

    /// Refuses each of `settings` that is used.
    pub fn lacks<const N: usize>(&mut self, at: Position, settings: [(&str, bool); N]) {
        for (name, _) in settings.into_iter().filter(|(_, is_used)| *is_used) {
            let message = format!("the {} driver has no `{name}`", self.cluster.driver);
            self.refuse(at, message, "remove it, or use another driver");
        }
    }

    pub fn kubernetes(&mut self) {
        let driver = self.cluster.driver;
        if !driver.has_kubernetes() {
            self.refuse(self.here, format!("the {driver} driver has no Kubernetes for this"), "use `driver: native`");
        }
    }

    /// A rollout would wait for the bootstrap node, and treat it as any control plane.
    pub fn without_bootstrap(&mut self) {
        if self.layout.nodes().contains(&NodeName::Bootstrap) {
            self.miss(self.here, "the bootstrap node is still there", "put `hand-over` and `remove-bootstrap` first");
        }
    }

    pub fn pace(&mut self, pace: Pace) {
        if pace.wait_for_probes {
            self.lacks(self.here, [("waitForProbes", !self.cluster.driver.has(Capability::NodeAgent))]);
            self.needs.node_agents = true;
        }
    }

    pub fn vault(&mut self) {
        if self.cluster.vault.is_none() {
            self.miss(self.here, "there is no Vault", "add `vault: 1.21.4` to `cluster`");
        }
    }

    pub fn node(&mut self, node: NodeName, at: Position) {
        let mut nodes = if self.loose { self.layout.named.clone() } else { self.layout.nodes() };
        let is_known = !nodes.is_empty();
        nodes.extend(self.cluster.side_nodes());
        if is_known && !nodes.contains(&node) {
            let role = closest(&node.to_string(), &Target::roles()).filter(|_| matches!(node, NodeName::Controller(_)));
            let help = role.map_or(format!("use one of: {}", list(nodes)), |role| format!("did you mean `{role}`?"));
            self.miss(at, format!("there is no node {node} at this point"), help);
        }
    }

    /// Checks that some step has this `id`, and passes `test`.
    pub fn step_id(&mut self, id: &Name, at: Position, kind: &str, test: impl Fn(&StepOutline) -> bool) {
        let steps = self.outline.steps.iter();
        let ids: Vec<_> = steps.filter(|step| test(step)).filter_map(|step| Some(step.id.as_ref()?.as_str())).collect();
        if !ids.contains(&id.as_str()) {
            let help = if ids.is_empty() { format!("give it `id: {id}`") } else { suggestion(id.as_str(), &ids) };
            self.miss(at, format!("no {kind} has the id `{id}`"), help);
        }
    }

    pub fn target(&mut self, target: &At<Target>) {
        match &target.value {
            Target::Node(node) => self.node(*node, target.at),
            Target::Observers => {
                self.refuse(target.at, "`observers` is no node", "it can only be among a fault's `peers`")
            }
            Target::Workers if !self.layout.named.iter().any(|node| node.runs(Component::Kubelet)) => {
                self.miss(target.at, "there is no worker", "set `cluster.workers`");
            }
            Target::HolderOf(lease) => {
                self.kubernetes();
                let leases = Component::ELECTING.map(Component::name);
                if !leases.contains(&lease.as_str()) {
                    self.refuse(
                        target.at,
                        format!("no node holds a lease `{lease}`"),
                        suggestion(lease.as_str(), &leases),
                    );
                }
            }
            Target::OfStep(id) => self.step_id(id, target.at, "step", |_| true),
            _ => {}
        }
    }

    pub fn one_target(&mut self, target: &At<Target>) {
        self.target(target);
        if matches!(target.value, Target::ControlPlanes | Target::Workers) {
            self.refuse(target.at, format!("`{}` is more than one node", target.value), "name one node, or one role");
        }
    }

    /// Checks the skew rules on the way from `before` to the layout as it is now.
    pub fn skew_since(&mut self, before: &Layout) {
        if let Some(rule) = self.rules().broken_by_change(before, &self.layout).filter(|_| self.is_sound()) {
            self.refuse(self.here, rule, IGNORE_SKEW);
        }
    }

    /// For an invariant, which is observed with no step at hand.
    pub fn lasting_targets(&mut self, targets: &[At<Target>]) {
        for target in targets.iter().filter(|target| matches!(target.value, Target::Upgrading | Target::OfStep(_))) {
            self.refuse(target.at, format!("an invariant cannot follow `{}`", target.value), "name the nodes");
        }
    }

    /// For a field that must name something.
    pub fn targets(&mut self, targets: &[At<Target>]) {
        if targets.is_empty() {
            self.miss(self.here, "`node` names no node", "write a name like cp-1, or a role like etcd-leader");
        }
        targets.iter().for_each(|target| self.target(target));
    }

    /// Checks that each of `targets`, or some node if there is none, can have `component`.
    pub fn runs(&mut self, targets: &[At<Target>], component: Component, at: Position) {
        let cluster = self.cluster;
        self.has(targets, component, at, |node| [node.components(), &cluster.processes_on(node)].concat());
    }

    /// As [`Self::runs`], for what needs a process or a log of the component's own.
    pub fn runs_process(&mut self, targets: &[At<Target>], component: Component, at: Position) {
        let cluster = self.cluster;
        self.has(targets, component, at, |node| cluster.processes_on(node));
    }

    fn has(
        &mut self,
        targets: &[At<Target>],
        component: Component,
        at: Position,
        present: impl Fn(NodeName) -> Vec<Component>,
    ) {
        self.needs.node_agents |= component == Component::NodeAgent;
        self.lacks(at, [("node-agent", component == Component::NodeAgent && self.cluster.driver.has_node_images())]);
        // Any control plane can have one.
        let component = if component == Component::NodeAgent { Component::Apiserver } else { component };
        let candidates = |target: Option<&Target>| {
            let mut nodes = self.layout.named.clone();
            nodes.extend(self.cluster.side_nodes());
            nodes.retain(|node| match target {
                Some(Target::Node(name)) => node == name,
                Some(Target::Workers) => node.runs(Component::Kubelet),
                Some(Target::Upgrading | Target::OfStep(_)) | None => true,
                Some(_) => node.runs(Component::Etcd),
            });
            let components = BTreeSet::from_iter(nodes.iter().flat_map(|node| present(*node)));
            let place = target.map_or("this cluster".to_owned(), Target::to_string);
            (!components.contains(&component) && !components.is_empty()).then(|| (place, list(components)))
        };
        let asked = targets.iter().map(|target| Some(&target.value)).chain(targets.is_empty().then_some(None));
        if let Some((place, present)) = asked.filter_map(candidates).next() {
            self.miss(at, format!("{place} has no {component}"), format!("it has: {present}"));
        }
    }
}
