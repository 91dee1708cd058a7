//! The settings that only some drivers have.

use rollproof_core::catalogue;
use rollproof_core::component::Component;
use rollproof_core::value::{NodeImages, Privilege};
use rollproof_core::version::{Build, Product};

use super::Validator;
use crate::driver::Capability;
use crate::spec::{BalancerSpec, ClusterSpec, KubeletCertificates, ManagementNode};

impl Validator<'_> {
    pub(crate) fn driver_specific_settings(&mut self) {
        let cluster = self.cluster;
        let settings = [
            ("images", !cluster.images.is_empty() && !cluster.driver.has_node_images()),
            ("kindConfig", cluster.kind_config.is_some() && !cluster.driver.has(Capability::Kubeadm)),
            (
                "kubeadmFeatureGates",
                !cluster.kubeadm_feature_gates.is_empty() && !cluster.driver.has(Capability::Kubeadm),
            ),
            ("external", cluster.external.is_some()),
            ("audit", cluster.audit && !cluster.driver.has(Capability::AuditLog)),
            ("virtualIp", cluster.virtual_ip.is_some() && !cluster.driver.has(Capability::VirtualIp)),
        ];
        self.reject_unsupported(cluster.at, settings);
        if cluster.virtual_ip.is_some() {
            self.needs.privileges.insert(Privilege::Firewall);
            if *cluster.bootstrap || cluster.balancer != BalancerSpec::default() {
                let message = "with `virtualIp`, no client uses the balancer";
                self.report(cluster.at, message, "remove `balancer` and `bootstrap`");
            }
        }
    }

    pub(crate) fn node_image_settings(&mut self) {
        let (cluster, usual) = (self.cluster, ClusterSpec::default());
        let has_kubeadm = cluster.driver.has(Capability::Kubeadm);
        let has_usual_kubelets = cluster.kubelet_certificates == usual.kubelet_certificates
            || (has_kubeadm && cluster.kubelet_certificates == KubeletCertificates::ClientCsr);
        let settings = [
            ("bootstrap", *cluster.bootstrap),
            ("vault", cluster.vault.is_some()),
            ("versions", !cluster.value.versions.is_empty()),
            ("nodes", !cluster.nodes.is_empty()),
            ("etcd", !has_kubeadm && cluster.etcd != Some(ClusterSpec::usual_etcd())),
            ("certificates", cluster.certificates != usual.certificates),
            ("kubeletCertificates", !has_usual_kubelets),
            ("etcdEndpoints: all", cluster.etcd_endpoints != usual.etcd_endpoints),
            ("controllersVia: balancer", cluster.controllers_via != usual.controllers_via),
        ];
        self.reject_unsupported(cluster.at, settings);
        for flags in cluster.value.flags.values().filter(|flags| flags.takes_any_away()) {
            self.report(flags.at, "this driver cannot take a flag away", "give it another value");
        }
        let Some(file) = &cluster.kind_config else { return };
        if let Some(error) = &file.error {
            self.report(file.at, error, "mend the file, or leave that part out of a copy");
        }
        let first = cluster.kubernetes.as_ref().and_then(|build| build.release());
        if let Some((first, tagged)) = first.zip(file.config.image_version())
            && *first != tagged.clone().without_suffix()
            && *first != tagged
            && !cluster.images.contains_key(first)
        {
            let message = format!("this file's image is of {tagged}, and `kubernetes` is {first}");
            self.report(file.at, message, "make them the same, or name another image in `cluster.images`");
        }
        if file.config.counts().is_some() && (cluster.control_planes.is_some() || *cluster.workers > 0) {
            self.report(file.at, "this file lists the nodes", "remove `controlPlanes` and `workers`");
        }
    }

    /// The base image has containerd 1.7. Call it once every build is known.
    pub(crate) fn container_runtime(&mut self) {
        let kubelets = self.needs.builds.iter().filter(|(component, _)| *component == Component::Kubelet);
        let newest = kubelets.filter_map(|(_, build)| self.local.of(Product::Kubernetes, build)).max();
        let containerd = newest.and_then(catalogue::containerd_for).filter(|_| !self.cluster.driver.has_node_images());
        self.needs.builds.extend(containerd.map(|version| (Component::Containerd, Build::Release(version))));
    }

    /// Moves the Kubernetes releases from `needs.builds` to `needs.node_images`. Call it once every build is known.
    pub(crate) fn node_images(&mut self) {
        let cluster = self.cluster;
        let Some(distribution) = cluster.driver.row().distribution else { return };
        let first_image = cluster.kind_config.as_ref().and_then(|file| file.config.nodes.first()?.image.clone());
        let mut wanted = NodeImages {
            distribution,
            etcd: cluster.etcd.as_ref().and_then(|build| build.release()).cloned(),
            versions: Default::default(),
        };
        let is_in_image = |(component, build): &(Component, Build)| {
            component.product() == Some(Product::Kubernetes) && build.release().is_some()
        };
        for (_, build) in self.needs.builds.extract_if(.., is_in_image) {
            let is_first = cluster.kubernetes.as_ref().is_some_and(|first| first.value == build);
            if let Build::Release(version) = build {
                let named = cluster.images.get(&version).map(|name| name.value.clone());
                wanted.versions.insert(version, named.or(first_image.clone().filter(|_| is_first)));
            }
        }
        let mut built = wanted.versions.keys().filter(|_| wanted.must_be_built());
        if let Some(why) =
            built.find_map(|version| catalogue::check_kubeadm_starts(version, &wanted.etcd_of(version)).err())
        {
            self.report(
                cluster.etcd.as_ref().map_or(cluster.at, |etcd| etcd.at),
                why,
                "leave `etcd` out, or use 3.6 or later",
            );
        }
        let has_etcd_node = self.layout.named.iter().any(|node| node.components() == [Component::Etcd]);
        let keeps_etcd = has_etcd_node || self.needs.etcd_tools;
        self.needs.builds.retain(|(component, _)| keeps_etcd || *component != Component::Etcd);
        let of_management = cluster.provider.iter().flat_map(|_| ManagementNode::ALL).filter_map(ManagementNode::build);
        self.needs.builds.extend(of_management);
        self.needs.node_images = Some(wanted);
    }

    pub(crate) fn external_settings(&mut self) {
        let cluster = self.cluster;
        let (driver, external, start_timeout) = (cluster.driver, cluster.external.clone(), cluster.start_timeout);
        if cluster.value
            != (ClusterSpec {
                driver,
                external,
                start_timeout,
                etcd: Some(ClusterSpec::usual_etcd()),
                ..ClusterSpec::default()
            })
        {
            let help = "keep `driver`, `external` and `startTimeout`; pass params to the commands";
            self.report(cluster.at, "rollproof does not lay out an external cluster", help);
        }
        let Some(spec) = &cluster.external else { return };
        if spec.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            self.report(spec.at, "`timeout` must be longer than zero", "leave it out for no limit");
        }
        if spec.read_only && (spec.namespace.is_some() || !spec.labels.is_empty()) {
            self.report(spec.at, "a read-only run creates nothing", "remove the namespace and the labels");
        }
    }
}
