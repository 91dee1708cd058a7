//! Walks through a scenario, finding the mistakes that no single value shows, and the builds that it needs.

use std::collections::{BTreeMap, BTreeSet};

use super::rollout::{first_illegal, plan_rollout};
use super::skew::Rules;
use super::{Layout, LocalVersions};
use crate::component::Component;
use crate::invariant::Need;
use crate::node::NodeName;
use crate::scenario::{DriverName, Expectation, Scenario, Step, Upgrade};
use crate::text::{list, suggestion};
use crate::value::Flags;
use crate::version::{Build, Minor, Product};
use crate::yaml::{At, Position, Problem};

const OLDEST_KUBERNETES: Minor = Minor(1, 17);
const IGNORE_SKEW: &str = "choose other versions, or set `ignoreSkew: true` here to try it anyway";

#[derive(Debug, Default)]
pub struct Review {
    pub problems: Vec<Problem>,
    pub builds: BTreeSet<(Component, Build)>,
}

pub fn review(scenario: &Scenario, local: &LocalVersions) -> Review {
    let layout = Layout::initial(&scenario.cluster);
    let mut walk = Walk { scenario, local, layout, upgrades: 0, review: Review::default() };
    walk.cluster();
    scenario.steps.iter().for_each(|step| walk.step(step));
    walk.invariants();
    walk.expectation();
    walk.review
}

struct Walk<'a> {
    scenario: &'a Scenario,
    local: &'a LocalVersions,
    layout: Layout,
    upgrades: usize,
    review: Review,
}

impl<'a> Walk<'a> {
    fn refuse(&mut self, at: Position, message: impl Into<String>, help: impl Into<String>) {
        self.review.problems.push(Problem::new(at, message, help));
    }

    fn miss(&mut self, at: Position, message: impl Into<String>, help: impl Into<String>) {
        self.review.problems.push(Problem::absence(at, message, help));
    }

    fn rules(&self) -> Rules<'a> {
        Rules { via: self.scenario.cluster.controllers_via, local: self.local }
    }

    fn note_builds(&mut self) {
        self.review.builds.extend(self.layout.0.iter().map(|(slot, build)| (slot.component, build.clone())));
    }

    fn cluster(&mut self) {
        let cluster = &self.scenario.cluster;
        let mistakes_before = self.review.problems.len();
        match cluster.driver {
            DriverName::Native => self.native_shape(),
            DriverName::Etcd => self.etcd_shape(),
        }
        self.settings(
            None,
            [cluster.kubernetes.as_ref(), Some(&cluster.etcd)],
            &cluster.value.versions,
            &cluster.value.flags,
        );
        for (name, node) in &cluster.nodes {
            self.node(*name, node.at);
            self.settings(Some(*name), [node.kubernetes.as_ref(), node.etcd.as_ref()], &node.versions, &node.flags);
        }
        let sound = self.review.problems.len() == mistakes_before;
        if let Some(rule) = self.rules().broken_by(&self.layout).filter(|_| sound && !cluster.ignore_skew) {
            self.miss(cluster.at, rule, IGNORE_SKEW);
        }
        self.note_builds();
    }

    fn native_shape(&mut self) {
        let cluster = &self.scenario.cluster;
        if cluster.kubernetes.is_none() {
            self.miss(
                cluster.at,
                "`kubernetes` is missing",
                "add the version to start with, like `kubernetes: 1.33.4`",
            );
        }
        if let Some(count) = cluster.control_planes.filter(|count| ![1, 3, 5].contains(&count.value)) {
            self.refuse(count.at, format!("a cluster cannot start with {} control planes", *count), "use 1, 3 or 5");
        }
        if let Some(members) = cluster.members {
            self.refuse(members.at, "`members` is for the etcd driver", "use `controlPlanes`");
        }
        if *cluster.workers > 0 {
            self.refuse(cluster.workers.at, "the native driver has no workers", "use `workers: 0`");
        }
    }

    fn etcd_shape(&mut self) {
        let cluster = &self.scenario.cluster;
        if let Some(count) = cluster.members.filter(|count| !(1..=5).contains(&count.value)) {
            self.refuse(count.at, format!("a cluster cannot start with {} members", *count), "use 1 to 5");
        }
        let foreign = [
            cluster.kubernetes.as_ref().map(|build| build.at),
            cluster.control_planes.map(|count| count.at),
            (*cluster.workers > 0).then_some(cluster.workers.at),
        ];
        for at in foreign.into_iter().flatten() {
            self.refuse(at, "the etcd driver runs no Kubernetes", "use `etcd` and `members`, or `driver: native`");
        }
    }

    fn settings(
        &mut self,
        node: Option<NodeName>,
        [kubernetes, etcd]: [Option<&At<Build>>; 2],
        versions: &BTreeMap<Component, At<Build>>,
        flags: &BTreeMap<Component, At<Flags>>,
    ) {
        kubernetes.into_iter().for_each(|build| self.build(Product::Kubernetes, build));
        etcd.into_iter().for_each(|build| self.build(Product::Etcd, build));
        for (component, build) in versions {
            self.versioned(node, *component, build.at);
            component.product().into_iter().for_each(|product| self.build(product, build));
        }
        for (component, flags) in flags {
            self.versioned(node, *component, flags.at);
        }
    }

    /// Checks that `component` is one whose version and flags can be chosen, on `node` or anywhere.
    fn versioned(&mut self, node: Option<NodeName>, component: Component, at: Position) {
        let nodes = node.map_or_else(|| self.scenario.cluster.first_nodes(), |node| vec![node]);
        let present: BTreeSet<_> =
            nodes.iter().flat_map(|node| node.components()).filter(|c| c.product().is_some()).collect();
        if !present.contains(&component) {
            self.miss(at, format!("there is no {component} to set this for"), format!("use one of: {}", list(present)));
        }
    }

    fn build(&mut self, product: Product, build: &At<Build>) {
        match (&build.value, product) {
            (Build::Path(path), _) if !path.exists() => {
                self.refuse(
                    build.at,
                    format!("{} does not exist", path.display()),
                    "give a folder of binaries, or a version",
                );
            }
            (Build::Release(version), Product::Kubernetes)
                if version.minor().0 != 1 || version.minor() < OLDEST_KUBERNETES =>
            {
                let help = format!("use a release from {OLDEST_KUBERNETES} on");
                self.refuse(build.at, format!("rollproof cannot run Kubernetes {version}"), help);
            }
            (Build::Release(version), Product::Etcd) if version.minor().0 != 3 => {
                self.refuse(build.at, format!("rollproof cannot run etcd {version}"), "use a 3.x release, like 3.5.16");
            }
            _ => {}
        }
    }

    fn node(&mut self, node: NodeName, at: Position) {
        let nodes = self.layout.nodes();
        if !nodes.contains(&node) && !nodes.is_empty() {
            self.miss(at, format!("there is no node {node} at this point"), format!("use one of: {}", list(nodes)));
        }
    }

    fn step(&mut self, step: &At<Step>) {
        match &step.value {
            Step::Upgrade(upgrade) => self.upgrade(upgrade, step.at),
            Step::Observe(_) => {}
        }
    }

    fn upgrade(&mut self, upgrade: &Upgrade, at: Position) {
        let cluster = &self.scenario.cluster;
        self.upgrades += 1;
        let mistakes_before = self.review.problems.len();
        let Some(target) = upgrade.to.as_ref().or(upgrade.etcd.as_ref()) else {
            return self.miss(at, "this upgrade has no target", "add `to:` with a version");
        };
        if let (Some(_), Some(etcd), DriverName::Etcd) = (&upgrade.to, &upgrade.etcd, cluster.driver) {
            self.refuse(etcd.at, "`to` already names the etcd version", "keep one of the two");
        }
        for product in [Product::Kubernetes, Product::Etcd] {
            upgrade.target(product, cluster.driver).into_iter().for_each(|build| self.build(product, build));
        }
        for stop in &upgrade.via {
            let is_etcd = matches!(&stop.value, Build::Release(version) if version.minor().0 != 1);
            match (&stop.value, if is_etcd { Product::Etcd } else { Product::Kubernetes }) {
                (Build::Path(_), _) => {
                    self.refuse(stop.at, "`via` takes releases only", "give the path an upgrade step of its own")
                }
                (_, product) if upgrade.target(product, cluster.driver).is_none() => {
                    self.miss(stop.at, format!("this step does not upgrade {product}"), "remove it");
                }
                (_, product) => self.build(product, stop),
            }
        }
        upgrade.nodes.iter().for_each(|node| self.node(**node, node.at));
        upgrade.components.iter().for_each(|component| self.versioned(None, **component, component.at));
        if self.review.problems.len() > mistakes_before || self.layout.0.is_empty() {
            return;
        }
        match plan_rollout(cluster, &self.layout, upgrade, self.local) {
            Err(problem) => self.review.problems.push(problem),
            Ok(moves) if moves.is_empty() => {
                self.miss(at, "this upgrade changes nothing", "check `nodes` and `components`")
            }
            Ok(moves) => {
                if let Some(rule) = first_illegal(self.rules(), &self.layout, &moves).filter(|_| !upgrade.ignore_skew) {
                    self.refuse(target.at, rule, IGNORE_SKEW);
                }
                for next in moves {
                    next.apply(&mut self.layout);
                    self.note_builds();
                }
            }
        }
    }

    fn invariants(&mut self) {
        let Scenario { invariants, cluster, .. } = self.scenario;
        if invariants.is_empty() {
            self.miss(
                invariants.at,
                "there is no invariant, so nothing would be judged",
                "add one, like `- etcd-quorum`",
            );
        }
        let mut names = BTreeSet::new();
        for invariant in invariants.iter() {
            let name = invariant.name();
            if !names.insert(name) {
                self.refuse(invariant.at, format!("two invariants are called `{name}`"), "give this one a `name`");
            }
            match invariant.check.rule().needs() {
                Need::Kubernetes if !cluster.driver.has_kubernetes() => {
                    let message = format!("the {} driver has nothing for `{name}` to observe", cluster.driver);
                    self.refuse(invariant.at, message, "remove it, or use `driver: native`");
                }
                Need::Upgrade if self.upgrades == 0 => {
                    self.miss(
                        invariant.at,
                        format!("`{name}` has no upgrade to judge"),
                        "remove it, or add an `upgrade` step",
                    );
                }
                _ => {}
            }
        }
    }

    fn expectation(&mut self) {
        let Expectation::Violated(expected) = &self.scenario.expect else { return };
        let names: Vec<_> = self.scenario.invariants.iter().map(|invariant| invariant.name()).collect();
        if expected.is_empty() {
            self.miss(expected.at, "`violated` names no invariant", "name some, or write `expect: held`");
        }
        for name in expected.iter().filter(|name| !names.contains(&name.as_str())) {
            self.miss(
                name.at,
                format!("the scenario has no invariant `{}`", name.value),
                suggestion(name.as_str(), &names),
            );
        }
    }
}
