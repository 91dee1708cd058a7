//! Turns an `upgrade` step into moves, one node at a time.

use std::collections::{BTreeMap, VecDeque};

use rollproof_core::catalogue;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Flags;
use rollproof_core::version::{Build, Minor, Product, Version};
use rollproof_core::yaml::{At, Problem};

use super::skew::{Rules, etcd_can_leave};
use super::{Compatibility, Layout, LocalVersions};
use crate::spec::{ClusterSpec, ControllersVia, Strategy};

/// More than there have been since the oldest release that rollproof runs.
const MOST_MINORS: u32 = 50;

/// What an `upgrade` step asks for.
pub struct RolloutRequest<'a> {
    pub kubernetes: Option<At<Build>>,
    pub etcd: Option<At<Build>>,
    pub via: &'a [At<Build>],
    pub strategy: Strategy,
    pub nodes: &'a [At<NodeName>],
    pub components: &'a [At<Component>],
    pub flags: &'a BTreeMap<Component, At<Flags>>,
    pub ignore_skew: bool,
}

/// What a rollout does to one node, in one pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub node: NodeName,
    pub builds: BTreeMap<Component, Build>,
    /// What is stopped and started again, in starting order: what changes, and what cannot run without that.
    pub restarts: Vec<Component>,
    /// The new node that takes its place, and gets `builds`. Without one, it is upgraded where it stands.
    pub successor: Option<NodeName>,
    /// Where the move changes it.
    compatibility: BTreeMap<Component, Compatibility>,
}

impl Move {
    fn new(node: NodeName, builds: BTreeMap<Component, Build>, via: ControllersVia) -> Self {
        let changes = |component| builds.contains_key(&component);
        let loses_apiserver = changes(Component::Etcd) || changes(Component::Apiserver);
        let must_restart = |component: &Component| match component {
            Component::Apiserver => loses_apiserver,
            Component::ControllerManager | Component::Scheduler if via == ControllersVia::Local && loses_apiserver => {
                true
            }
            other => changes(*other),
        };
        let restarts = node.components().iter().copied().filter(must_restart).collect();
        Self { node, builds, restarts, successor: None, compatibility: BTreeMap::new() }
    }

    fn replacing(node: NodeName, changes: BTreeMap<Component, Build>, layout: &Layout) -> Self {
        let builds = layout.builds_on(node).into_iter().chain(changes).collect();
        let compatibility = node.slots().map(|slot| (slot.component, layout.compatibility_of(slot))).collect();
        Self { node, builds, restarts: Vec::new(), successor: Some(layout.fresh_name(node)), compatibility }
    }

    pub fn slots(&self) -> impl Iterator<Item = (Slot, &Build)> {
        self.builds.iter().map(|(component, build)| (Slot::new(self.successor.unwrap_or(self.node), *component), build))
    }

    /// Up to the moment when a successor stands beside the old node.
    fn begin(&self, layout: &mut Layout) {
        self.slots().for_each(|(slot, build)| layout.install(slot, build.clone()));
        let slot = |component: &Component| Slot::new(self.successor.unwrap_or(self.node), *component);
        layout.compatibility.extend(self.compatibility.iter().map(|(component, it)| (slot(component), *it)));
    }

    pub fn apply(&self, layout: &mut Layout) {
        self.begin(layout);
        if self.successor.is_some() {
            layout.remove(self.node);
        }
    }

    /// The move that takes this one back, given the layout before it.
    pub fn reversed(&self, before: &Layout) -> Self {
        let builds = self.slots().filter_map(|(slot, _)| Some((slot.component, before.builds.get(&slot)?.clone())));
        Self { builds: builds.collect(), ..self.clone() }
    }
}

/// A pass over the cluster towards one build.
struct Hop {
    product: Product,
    build: Build,
    downwards: bool,
    /// A stop on the way moves only what has not got that far. The last hop restarts all, even at the same version.
    is_last: bool,
}

impl Hop {
    /// kubeadm never takes etcd back, and leaves a member alone that is there already.
    fn of_kubeadms_etcd(&self, local: &LocalVersions) -> Option<Self> {
        let build = Build::Release(catalogue::kubeadms_etcd(local.of(self.product, &self.build)?));
        Some(Self { product: Product::Etcd, build, downwards: false, is_last: false })
    }
}

struct Planner<'a> {
    upgrade: &'a RolloutRequest<'a>,
    /// The step's `nodes`, under the names that they have by now.
    listed: Vec<NodeName>,
    cluster: &'a ClusterSpec,
    local: &'a LocalVersions,
}

/// The moves of `upgrade` from `layout`, without regard to whether they are allowed.
pub fn plan_rollout(
    cluster: &ClusterSpec,
    layout: &Layout,
    upgrade: &RolloutRequest,
    local: &LocalVersions,
) -> Result<Vec<Move>, Problem> {
    let listed = upgrade.nodes.iter().map(|node| **node).collect();
    let mut planner = Planner { upgrade, listed, cluster, local };
    let hops_of = |product, target| match target {
        Some(target) => planner.hops(layout, product, target),
        None => Ok(Vec::new()),
    };
    let (mut etcd, kubernetes) =
        (hops_of(Product::Etcd, upgrade.etcd.as_ref())?, hops_of(Product::Kubernetes, upgrade.kubernetes.as_ref())?);
    if cluster.follows_kubeadm() {
        etcd = kubernetes.iter().map_while(|hop| hop.of_kubeadms_etcd(local)).collect();
    }
    let (mut layout, mut moves) = (layout.clone(), Vec::new());
    for round in 0..etcd.len().max(kubernetes.len()) {
        let hops: Vec<_> = etcd.get(round).into_iter().chain(kubernetes.get(round)).collect();
        let mut changes_by_node = planner.round(&layout, &hops);
        while let Some((node, builds)) = changes_by_node.pop_front() {
            // Controllers that have a pass of their own are not worth replacing the node again.
            let only_controllers = builds.keys().all(|component| Component::ELECTING.contains(component));
            let mut next = match upgrade.strategy {
                Strategy::Replace if !only_controllers => Move::replacing(node, builds, &layout),
                _ => Move::new(node, builds, cluster.controllers_via),
            };
            next.compatibility.extend(planner.arriving(&next, &layout));
            for name in changes_by_node
                .iter_mut()
                .map(|(name, _)| name)
                .chain(&mut planner.listed)
                .filter(|name| **name == node)
            {
                *name = next.successor.unwrap_or(node);
            }
            next.apply(&mut layout);
            moves.push(next);
        }
    }
    Ok(moves)
}

/// The first skew rule that `moves` break on their way from `layout`.
pub fn first_illegal(rules: Rules, layout: &Layout, moves: &[Move]) -> Option<String> {
    let mut before = layout.clone();
    moves.iter().find_map(|next| {
        let mut after = before.clone();
        next.begin(&mut after);
        let broken = Rules { enables_downgrade: next.successor.is_none(), ..rules }.broken_by_change(&before, &after);
        next.apply(&mut before);
        broken
    })
}

impl Planner<'_> {
    fn selects(&self, slot: Slot) -> bool {
        let components = &self.upgrade.components;
        (self.listed.is_empty() || self.listed.contains(&slot.node))
            && (components.is_empty() || components.iter().any(|component| **component == slot.component))
    }

    fn compatibility_after(&self, slot: Slot, layout: &Layout) -> Compatibility {
        let before = layout.compatibility_of(slot);
        self.upgrade.flags.get(&slot.component).map_or(before, |flags| before.under(flags))
    }

    /// A component gets the step's flags with the step's version.
    fn arriving(&self, next: &Move, layout: &Layout) -> Vec<(Component, Compatibility)> {
        let arrived = next.builds.iter().filter(|(_, build)| self.upgrade.kubernetes.as_deref() == Some(*build));
        arrived
            .map(|(component, _)| (*component, self.compatibility_after(Slot::new(next.node, *component), layout)))
            .collect()
    }

    fn hops(&self, layout: &Layout, product: Product, target: &At<Build>) -> Result<Vec<Hop>, Problem> {
        let hop = |build, downwards, is_last| Hop { product, build, downwards, is_last };
        // A kubelet may lag by several minors, so it needs no stops of its own.
        let leads = |slot: &Slot| slot.component.product() == Some(product) && slot.component != Component::Kubelet;
        let leaders = layout.builds.iter().filter(|(slot, _)| leads(slot) && self.selects(**slot));
        let current: Vec<_> = leaders.filter_map(|(_, build)| self.local.of(product, build)).collect();
        let (Some(goal), Some(oldest), Some(newest)) =
            (self.local.of(product, target), current.iter().min(), current.iter().max())
        else {
            return Ok(vec![hop(target.value.clone(), false, true)]);
        };
        let downwards = goal.minor() < newest.minor() && goal.minor() <= oldest.minor();
        let from = if downwards { newest } else { oldest };
        if from.minor().1.abs_diff(goal.minor().1) > MOST_MINORS {
            return Err(Problem::new(
                target.at,
                format!("{goal} is too many minors from {from}"),
                "check both versions",
            ));
        }
        // With emulation, the binaries may skip minors.
        let mut moved = layout.builds.keys().filter(|slot| leads(slot) && self.selects(**slot));
        let emulates =
            moved.all(|slot| self.compatibility_after(*slot, layout).emulated.is_some_and(|it| it < goal.minor()));
        let stops = self.stops(product, from, goal, self.upgrade.ignore_skew || emulates);
        let stops = stops.into_iter().map(|stop| hop(stop, downwards, false));
        Ok(stops.chain([hop(target.value.clone(), downwards, true)]).collect())
    }

    /// The builds to pass through, in order: those that the step names, and one for each other minor on the way.
    fn stops(&self, product: Product, from: &Version, goal: &Version, goes_straight: bool) -> Vec<Build> {
        let named = self
            .upgrade
            .via
            .iter()
            .filter_map(|build| Some((self.local.of(product, build)?.clone(), build.value.clone())));
        let mut stops: BTreeMap<_, _> = named.filter(|(version, _)| version.minor().0 == goal.minor().0).collect();
        let (low, high) = (from.min(goal).minor(), from.max(goal).minor());
        let is_dead_end =
            product == Product::Etcd && goal < from && !etcd_can_leave(Minor(low.0, low.1.saturating_add(1)));
        for minor in
            (low.1..high.1).map(|number| Minor(goal.minor().0, number)).filter(|_| !goes_straight && !is_dead_end)
        {
            let required = catalogue::etcd_last_stop(minor).filter(|stop| from < stop);
            if stops.keys().any(|stop| stop.minor() == minor) || (minor == low && required.is_none()) {
                continue;
            }
            let named = self.cluster.patches.iter().find(|patch| patch.minor() == minor).cloned();
            let stop = named.max(required).unwrap_or_else(|| catalogue::meaning_of(minor));
            stops.insert(stop.clone(), Build::Release(stop));
        }
        if goal < from { stops.into_values().rev().collect() } else { stops.into_values().collect() }
    }

    fn round(&self, layout: &Layout, hops: &[&Hop]) -> VecDeque<(NodeName, BTreeMap<Component, Build>)> {
        let mut changes_by_node: BTreeMap<_, BTreeMap<Component, Build>> = BTreeMap::new();
        let downwards = hops.iter().any(|hop| hop.downwards && hop.product == Product::Kubernetes);
        for (slot, build) in layout.builds.iter().filter(|(slot, _)| self.selects(**slot)) {
            let Some(hop) = hops.iter().find(|hop| slot.component.product() == Some(hop.product)) else { continue };
            let (now, next) = (self.local.of(hop.product, build), self.local.of(hop.product, &hop.build));
            if hop.is_last || (if hop.downwards { now > next } else { now < next }) {
                // Whatever can reach every apiserver follows all of them up, and goes before all of them down.
                let pass: i8 = match slot.component {
                    Component::Kubelet => 2,
                    Component::ControllerManager | Component::Scheduler
                        if self.cluster.controllers_via == ControllersVia::Balancer =>
                    {
                        1
                    }
                    _ => 0,
                };
                let listed = self.listed.iter().position(|node| *node == slot.node);
                let order = (if downwards { -pass } else { pass }, listed, slot.node);
                changes_by_node.entry(order).or_default().insert(slot.component, hop.build.clone());
            }
        }
        changes_by_node.into_iter().map(|((_, _, node), builds)| (node, builds)).collect()
    }
}
