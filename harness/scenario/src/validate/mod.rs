//! The validator, and the checks that its steps, faults and invariants share.

mod capture;
mod cluster;
mod configuration;
mod controllers;
mod drivers;
mod objects;
mod outline;
mod provider;
mod requests;
mod targets;

use std::collections::BTreeSet;

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::text::suggestion;
use rollproof_core::value::{Name, NodeImages, Privilege, Program};
use rollproof_core::version::{Build, Version};
use rollproof_core::yaml::{At, Position, Problem};

use crate::driver::Capability;
use crate::plan::{Layout, LocalVersions, Rules};
use crate::spec::manifests::Manifests;
use crate::spec::{ClusterSpec, NodeFile, Pace, ProviderBuild};

pub use outline::{Outline, StepOutline, StepOutput};

pub(crate) const IGNORE_SKEW: &str = "choose other versions, or set `ignoreSkew: true` here to try it anyway";

/// What must be there before a run starts.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub builds: BTreeSet<(Component, Build)>,
    pub etcd_tools: bool,
    pub clocks: bool,
    /// How many times as fast its long waits may pass, if they may pass faster.
    pub speed: Option<u8>,
    pub resets_connections: bool,
    pub limits_memory: bool,
    pub node_agents: bool,
    pub runs_commands: bool,
    pub replaces_files: bool,
    pub applies_objects: bool,
    pub judges_workloads: bool,
    pub compares_rights: bool,
    /// An invariant judges what becomes of a capture's objects.
    pub surveys_copy: bool,
    pub drains_copy: bool,
    pub rotates_ca: bool,
    pub manifests: Vec<Manifests>,
    /// Those of the cluster, and of its upgrades.
    pub files: Vec<NodeFile>,
    pub programs: BTreeSet<Program>,
    pub node_images: Option<NodeImages>,
    pub providers: BTreeSet<ProviderBuild>,
    pub privileges: BTreeSet<Privilege>,
    /// Every node that it is known to have at some time.
    pub nodes: BTreeSet<NodeName>,
}

impl Needs {
    /// Takes on what the faults of another scenario need of the same cluster.
    pub fn add_for_faults(&mut self, other: Self) {
        self.privileges.extend(other.privileges);
        self.resets_connections |= other.resets_connections;
        self.runs_commands |= other.runs_commands;
    }

    /// Of Kubernetes and etcd, in binaries or in node images.
    pub fn releases(&self) -> BTreeSet<Version> {
        let of_builds = self.builds.iter().filter(|(component, _)| component.product().is_some());
        let of_images = self.node_images.iter().flat_map(|images| images.versions.keys());
        of_builds.filter_map(|(_, build)| build.release()).chain(of_images).cloned().collect()
    }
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
    /// Where the current step or invariant stands.
    pub here: Position,
    pub current_step: Option<Name>,
    /// Each `expect` step so far, with its `id`.
    pub expectations: Vec<(Position, Option<Name>)>,
    pub rollouts: usize,
    pub has_snapshot: bool,
    pub has_handed_over: bool,
    pub needs: Needs,
    /// The order of events is not known here, so a node that has been deleted may still be there.
    pub is_order_unknown: bool,
    /// The nodes that are gone all the same, by the phase that the current trigger waits for.
    pub(crate) deleted: BTreeSet<NodeName>,
    pub(crate) problems: Vec<Problem>,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(cluster: &'a At<ClusterSpec>, outline: &'a Outline, local: &'a LocalVersions) -> Self {
        let layout = Layout::initial(cluster);
        let (here, rollouts, has_snapshot, has_handed_over, needs, is_order_unknown, problems) = Default::default();
        Self {
            cluster,
            outline,
            expectations: Vec::new(),
            local,
            layout,
            here,
            current_step: None,
            rollouts,
            has_snapshot,
            has_handed_over,
            needs,
            is_order_unknown,
            deleted: BTreeSet::new(),
            problems,
        }
    }

    pub fn report(&mut self, at: Position, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Problem::new(at, message, help));
    }

    /// Reports that something is absent. It is dropped if part of the file was unreadable, since that may be the cause.
    pub fn report_missing(&mut self, at: Position, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Problem::absence(at, message, help));
    }

    pub fn is_valid(&self) -> bool {
        self.problems.is_empty()
    }

    pub(crate) fn rules(&self) -> Rules<'a> {
        let (via, follows_kubeadm) = (self.cluster.controllers_via, self.cluster.follows_kubeadm());
        Rules { via, local: self.local, follows_kubeadm, enables_downgrade: false }
    }

    pub fn record_builds(&mut self) {
        self.needs.builds.extend(self.layout.builds.iter().map(|(slot, build)| (slot.component, build.clone())));
        if let Some(node) = self.layout.named.iter().find(|node| !node.is_addressable()) {
            let help = format!("a run can name nodes up to number {}", NodeName::LAST);
            self.report(self.here, format!("there is no address for {node}"), help);
        }
    }

    /// Reports a step that the driver cannot do, and returns whether it can.
    pub fn require_capabilities(&mut self, step: &str, needs: &[Capability]) -> bool {
        let driver = self.cluster.driver;
        let can = driver.has_all(needs);
        if !can {
            let help = "`rollproof list --capabilities` shows which drivers can";
            self.report(self.here, format!("the {driver} driver cannot do `{step}`"), help);
        }
        can
    }

    /// Takes settings that the driver does not support, each with whether it is used, and reports those that are.
    pub fn reject_unsupported<const N: usize>(&mut self, at: Position, settings: [(&str, bool); N]) {
        for (name, _) in settings.into_iter().filter(|(_, is_used)| *is_used) {
            let message = format!("the {} driver has no `{name}`", self.cluster.driver);
            self.report(at, message, "remove it, or use another driver");
        }
    }

    pub fn require_kubernetes(&mut self) {
        let driver = self.cluster.driver;
        if !driver.has_kubernetes() {
            self.report(self.here, format!("the {driver} driver has no Kubernetes for this"), "use `driver: native`");
        }
    }

    /// A rollout would wait for the bootstrap node, and treat it as any control plane.
    pub fn require_no_bootstrap(&mut self) {
        if self.layout.nodes().contains(&NodeName::Bootstrap) {
            self.report_missing(
                self.here,
                "the bootstrap node is still there",
                "put `hand-over` and `remove-bootstrap` first",
            );
        }
    }

    pub fn pace(&mut self, pace: Pace) {
        if pace.wait_for_probes {
            self.reject_unsupported(self.here, [("waitForProbes", !self.cluster.driver.has(Capability::NodeAgent))]);
            self.needs.node_agents = true;
        }
    }

    pub fn require_vault(&mut self) {
        if self.cluster.vault.is_none() {
            self.report_missing(self.here, "there is no Vault", "add `vault: 1.21.4` to `cluster`");
        }
    }

    /// Checks that some step has this `id`, and passes `test`.
    pub fn step_id(&mut self, id: &Name, at: Position, kind: &str, test: impl Fn(&StepOutline) -> bool) {
        let steps = self.outline.steps.iter();
        let ids: Vec<_> = steps.filter(|step| test(step)).filter_map(|step| Some(step.id.as_ref()?.as_str())).collect();
        if !ids.contains(&id.as_str()) {
            let help = if ids.is_empty() { format!("give it `id: {id}`") } else { suggestion(id.as_str(), &ids) };
            self.report_missing(at, format!("no {kind} has the id `{id}`"), help);
        }
    }

    /// Checks the skew rules on the way from `before` to the layout as it is now.
    pub fn skew_since(&mut self, before: &Layout) {
        if let Some(rule) = self.rules().broken_by_change(before, &self.layout).filter(|_| self.is_valid()) {
            self.report(self.here, rule, IGNORE_SKEW);
        }
    }
}
