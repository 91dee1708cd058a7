//! The settings that only some drivers have.

use super::Walk;
use crate::component::Component;
use crate::image::NodeImages;
use crate::scenario::invariant::Need;
use crate::scenario::{ClusterSpec, DriverName, KubeletCertificates, OnFailure, Upgrade};
use crate::version::{Build, Product};

impl Walk<'_> {
    pub(super) fn foreign_settings(&mut self) {
        let cluster = &self.scenario.cluster;
        let settings = [
            ("images", !cluster.images.is_empty() && !cluster.driver.has_machines()),
            ("kindConfig", cluster.kind_config.is_some() && cluster.driver != DriverName::Kind),
            ("kubeadmFeatureGates", !cluster.kubeadm_feature_gates.is_empty() && cluster.driver != DriverName::Kind),
            ("external", cluster.external.is_some()),
            ("audit", cluster.audit && cluster.driver != DriverName::Native),
        ];
        self.lacks(cluster.at, settings);
    }

    pub(super) fn machine_shape(&mut self) {
        let (cluster, usual) = (&self.scenario.cluster, ClusterSpec::default());
        let is_kind = cluster.driver == DriverName::Kind;
        let has_usual_kubelets = cluster.kubelet_certificates == usual.kubelet_certificates
            || (is_kind && cluster.kubelet_certificates == KubeletCertificates::ClientCsr);
        let settings = [
            ("bootstrap", *cluster.bootstrap),
            ("vault", cluster.vault.is_some()),
            ("versions", !cluster.value.versions.is_empty()),
            ("nodes", !cluster.nodes.is_empty()),
            ("etcd", !is_kind && cluster.etcd.value != usual.etcd.value),
            ("certificates", cluster.certificates != usual.certificates),
            ("kubeletCertificates", !has_usual_kubelets),
            ("etcdEndpoints: all", cluster.etcd_endpoints != usual.etcd_endpoints),
            ("controllersVia: balancer", cluster.controllers_via != usual.controllers_via),
        ];
        self.lacks(cluster.at, settings);
        for flags in cluster.value.flags.values().filter(|flags| flags.takes_any_away()) {
            self.refuse(flags.at, "this driver cannot take a flag away", "give it another value");
        }
        let Some(file) = &cluster.kind_config else { return };
        if let Some(trouble) = &file.trouble {
            self.refuse(file.at, trouble, "mend the file, or leave that part out of a copy");
        }
        if file.config.counts().is_some() && (cluster.control_planes.is_some() || *cluster.workers > 0) {
            self.refuse(file.at, "this file lists the nodes", "remove `controlPlanes` and `workers`");
        }
    }

    pub(super) fn machine_upgrade(&mut self, upgrade: &Upgrade) {
        let settings = [
            ("etcd", upgrade.etcd.is_some()),
            ("components", !upgrade.components.is_empty()),
            ("onFailure: roll-back", upgrade.on_failure == OnFailure::RollBack),
        ];
        self.lacks(self.here, settings);
    }

    /// Once every build is known.
    pub(super) fn node_images(&mut self) {
        let cluster = &self.scenario.cluster;
        let (true, Build::Release(etcd)) = (cluster.driver.has_machines(), &cluster.etcd.value) else { return };
        let first_image = cluster.kind_config.as_ref().and_then(|file| file.config.nodes.first()?.image.clone());
        let mut wanted = NodeImages { driver: cluster.driver, etcd: etcd.clone(), versions: Default::default() };
        for (_, build) in self.needs.builds.extract_if(.., |(own, _)| own.product() == Some(Product::Kubernetes)) {
            let is_first = cluster.kubernetes.as_ref().is_some_and(|first| first.value == build);
            if let Build::Release(version) = build {
                let named = cluster.images.get(&version).map(|name| name.value.clone());
                wanted.versions.insert(version, named.or(first_image.clone().filter(|_| is_first)));
            }
        }
        let has_own_member = self.layout.named.iter().any(|node| node.components() == [Component::Etcd]);
        let keeps_etcd = has_own_member || self.needs.etcd_tools;
        self.needs.builds.retain(|_| keeps_etcd);
        self.needs.node_images = Some(wanted);
    }

    pub(super) fn external_shape(&mut self) {
        let (scenario, cluster) = (self.scenario, &self.scenario.cluster);
        let (driver, external, start_timeout) = (cluster.driver, cluster.external.clone(), cluster.start_timeout);
        if cluster.value != (ClusterSpec { driver, external, start_timeout, ..ClusterSpec::default() }) {
            let help = "keep `driver`, `external` and `startTimeout`; pass params to the commands";
            self.refuse(cluster.at, "rollproof does not lay out an external cluster", help);
        }
        self.lacks(
            cluster.at,
            [("load", !scenario.load.is_empty()), ("faults", !scenario.faults.is_empty()), ("quiet", scenario.quiet)],
        );
    }

    pub(super) fn external_upgrade(&mut self, upgrade: &Upgrade) {
        let (scenario, at) = (self.scenario, self.here);
        let is_release = upgrade.to.iter().all(|build| matches!(build.value, Build::Release(_)));
        if *upgrade != (Upgrade { to: upgrade.to.clone(), ..Upgrade::default() }) || !is_release {
            self.refuse(at, "the cluster's own command does this upgrade", "keep `to` alone, with a version");
        }
        if scenario.cluster.external.iter().all(|external| external.upgrade.is_empty()) {
            self.miss(at, "there is no command that upgrades", "set `cluster.external.upgrade`");
        }
        if !scenario.invariants.iter().any(|one| one.check.settings().needs() == Need::Upgrade) {
            self.miss(at, "nothing would judge a command that fails", "add the invariant `upgrade-complete`");
        }
    }
}
