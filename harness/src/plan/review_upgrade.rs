//! The mistakes of an `upgrade` step.

use super::Walk;
use super::rollout::{first_illegal, plan_rollout};
use super::walk::IGNORE_SKEW;
use crate::component::Component;
use crate::scenario::{DriverName, OnFailure, Strategy, Upgrade};
use crate::version::{Build, Product};

impl Walk<'_> {
    pub fn upgrade(&mut self, upgrade: &Upgrade) {
        let (cluster, at) = (&self.scenario.cluster, self.here);
        self.rollouts += 1;
        let mistakes_before = self.problems.len();
        match cluster.driver {
            DriverName::External => return self.external_upgrade(upgrade),
            DriverName::Kind | DriverName::K3s => self.machine_upgrade(upgrade),
            DriverName::Native | DriverName::Etcd => {}
        }
        self.without_bootstrap();
        self.pace(upgrade.pace);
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
        self.strategy(upgrade);
        upgrade.nodes.iter().for_each(|node| self.node(**node, node.at));
        upgrade.components.iter().for_each(|component| self.versioned(None, **component, component.at));
        if self.problems.len() > mistakes_before || self.layout.builds.is_empty() {
            return;
        }
        match plan_rollout(cluster, &self.layout, upgrade, self.local) {
            Err(problem) => self.problems.push(problem),
            Ok(moves) if moves.is_empty() => {
                self.miss(at, "this upgrade changes nothing", "check `nodes` and `components`")
            }
            Ok(moves) => {
                if let Some(rule) = first_illegal(self.rules(), &self.layout, &moves).filter(|_| !upgrade.ignore_skew) {
                    self.refuse(target.at, rule, IGNORE_SKEW);
                }
                let is_passed =
                    |stop: &Build| moves.iter().flat_map(|next| next.builds.values()).any(|build| build == stop);
                for stop in
                    upgrade.via.iter().filter(|stop| !is_passed(stop) && matches!(target.value, Build::Release(_)))
                {
                    self.miss(
                        stop.at,
                        format!("{} is not on the way", stop.value),
                        "remove it, or give it a step of its own",
                    );
                }
                for next in moves {
                    next.apply(&mut self.layout);
                    self.note_builds();
                }
            }
        }
    }

    fn strategy(&mut self, upgrade: &Upgrade) {
        let members = self.layout.nodes().into_iter().filter(|node| node.runs(Component::Etcd)).count();
        match (upgrade.strategy, upgrade.max_surge) {
            (Strategy::InPlace, Some(surge)) => {
                self.miss(surge.at, "`maxSurge` is for replacing nodes", "add `strategy: replace`");
            }
            (_, Some(surge)) if *surge > 1 => self.refuse(surge.at, "`maxSurge` is too high", "use 0 or 1"),
            (_, Some(surge)) if *surge == 0 && members < 3 => {
                self.miss(surge.at, "`maxSurge: 0` needs three control planes or more", "use `maxSurge: 1`");
            }
            _ => {}
        }
        if (upgrade.strategy, upgrade.on_failure) == (Strategy::Replace, OnFailure::RollBack) {
            self.refuse(self.here, "a deleted node cannot be rolled back", "add another `upgrade` step to go back");
        }
    }
}
