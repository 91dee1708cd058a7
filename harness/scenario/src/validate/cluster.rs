//! The mistakes of a `cluster` block.

use std::collections::{BTreeMap, BTreeSet};

use rollproof_core::catalogue;
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::text::list;
use rollproof_core::value::{Distribution, Flags};
use rollproof_core::version::{Build, Minor, Product};
use rollproof_core::yaml::{At, Position};

use super::{IGNORE_SKEW, Validator};
use crate::driver::Topology;
use crate::spec::{Certificates, KubeletCertificates};

const OLDEST_KUBERNETES: Minor = Minor(1, 17);
const MOST_WORKERS: u8 = 10;

impl Validator<'_> {
    pub(crate) fn cluster(&mut self) {
        let cluster = self.cluster;
        let mistakes_before = self.problems.len();
        match cluster.driver.row().topology {
            Topology::ControlPlanes => self.control_plane_topology(),
            Topology::EtcdMembers => self.etcd_topology(),
            Topology::Unknown => return self.external_settings(),
        }
        if cluster.driver.has_node_images() {
            self.node_image_settings();
        }
        self.driver_specific_settings();
        self.provider();
        self.configuration();
        self.settings(
            None,
            [cluster.kubernetes.as_ref(), cluster.etcd.as_ref()],
            &cluster.value.versions,
            &cluster.value.flags,
        );
        for (name, node) in &cluster.nodes {
            self.settings(Some(*name), [node.kubernetes.as_ref(), node.etcd.as_ref()], &node.versions, &node.flags);
        }
        self.credentials();
        let is_valid = self.problems.len() == mistakes_before;
        if let Some(rule) = self.rules().broken_by(&self.layout).filter(|_| is_valid && !cluster.ignore_skew) {
            self.report_missing(cluster.at, rule, IGNORE_SKEW);
        }
        self.record_builds();
    }

    fn credentials(&mut self) {
        let cluster = self.cluster;
        self.here = cluster.at;
        if cluster.certificates.lifetimes.has_zero() {
            self.report(cluster.at, "a certificate's lifetime is under a second", "use a longer one");
        }
        for component in &cluster.certificates.self_signed {
            let asks_for_one = cluster.kubelet_certificates == KubeletCertificates::ClientAndServingCsr;
            if !Certificates::MAY_SIGN_ITSELF.contains(component) {
                let help = format!("use one of: {}", list(Certificates::MAY_SIGN_ITSELF));
                self.report(component.at, format!("{} cannot make its own certificate", **component), help);
            } else if **component == Component::Kubelet && asks_for_one {
                self.report(component.at, "the kubelet asks for its serving certificate", "use `client-csr`");
            }
        }
        if cluster.kubelet_certificates == KubeletCertificates::Vault {
            self.require_vault();
        }
        let Some(vault) = &cluster.vault else { return };
        self.here = vault.at;
        self.require_kubernetes();
        let known: Vec<_> = catalogue::vault().map(|release| &release.version).collect();
        match vault.build() {
            Build::Release(version) if !known.contains(&&version) => {
                let help = format!("use one of: {}; or give your own as `binary`", list(known));
                self.report(vault.at, format!("the catalogue has no Vault {version}"), help);
            }
            Build::Path(path) if !path.exists() => {
                self.report(
                    vault.at,
                    format!("{} does not exist", path.display()),
                    "give Vault's binary, or a version",
                );
            }
            build => self.needs.builds.extend([(Component::Vault, build)]),
        }
    }

    fn control_plane_topology(&mut self) {
        let cluster = self.cluster;
        let has_bad_capture = cluster.capture.as_ref().is_some_and(|capture| !capture.0.is_file());
        if cluster.kubernetes.is_none() && !has_bad_capture {
            self.report_missing(
                cluster.at,
                "`kubernetes` is missing",
                "add the version to start with, like `kubernetes: 1.33.4`",
            );
        }
        if let Some(count) = cluster.control_planes.filter(|count| ![1, 3, 5].contains(&count.value)) {
            self.report(count.at, format!("a cluster cannot start with {} control planes", *count), "use 1, 3 or 5");
        }
        if let Some(members) = cluster.members {
            self.report(members.at, "`members` is for the etcd driver", "use `controlPlanes`");
        }
        if cluster.first_nodes().iter().filter(|node| node.runs(Component::Kubelet)).count() > MOST_WORKERS.into() {
            self.report(cluster.workers.at, "that is too many workers", format!("use at most {MOST_WORKERS}"));
        }
    }

    fn etcd_topology(&mut self) {
        let cluster = self.cluster;
        if let Some(count) = cluster.members.filter(|count| !(1..=5).contains(&count.value)) {
            self.report(count.at, format!("a cluster cannot start with {} members", *count), "use 1 to 5");
        }
        let kubernetes_settings = [
            cluster.kubernetes.as_ref().map(|build| build.at),
            cluster.control_planes.map(|count| count.at),
            cluster.bootstrap.then_some(cluster.bootstrap.at),
            (*cluster.workers > 0).then_some(cluster.workers.at),
        ];
        for at in kubernetes_settings.into_iter().flatten() {
            self.report(at, "the etcd driver runs no Kubernetes", "use `etcd` and `members`, or `driver: native`");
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
    pub(crate) fn versioned(&mut self, node: Option<NodeName>, component: Component, at: Position) {
        let nodes = node.map_or_else(|| self.cluster.first_nodes(), |node| vec![node]);
        let kubelet = self.cluster.driver.has_node_images().then_some(&Component::Kubelet);
        let present: BTreeSet<_> =
            nodes.iter().flat_map(|node| node.components()).chain(kubelet).filter(|c| c.product().is_some()).collect();
        if !present.contains(&component) {
            self.report_missing(
                at,
                format!("there is no {component} to set this for"),
                format!("use one of: {}", list(present)),
            );
        }
    }

    pub fn build(&mut self, product: Product, build: &At<Build>) {
        let distribution = self.cluster.driver.row().distribution;
        match (&build.value, product) {
            (Build::Path(_), _) if distribution.is_some_and(|it| !it.is_one_binary() || product == Product::Etcd) => {
                let help = "put your build in a node image, and name that in `cluster.images`";
                self.report(build.at, "this driver takes versions, and no paths", help);
            }
            (Build::Release(version), Product::Kubernetes)
                if let Some(oldest) = distribution.map(Distribution::oldest).filter(|it| version.minor() < *it) =>
            {
                let help = format!("use a release from {oldest} on, or `driver: native`");
                self.report(build.at, format!("this driver cannot run Kubernetes {version}"), help);
            }
            (Build::Release(version), _)
                if let Some(named) = version.metadata()
                    && Some(named) != distribution.and_then(Distribution::build_metadata)
                    && !self.cluster.images.contains_key(version) =>
            {
                let help = format!(
                    "write {version} for the usual build; or give the path of yours, or name its image in `cluster.images`"
                );
                self.report(build.at, format!("rollproof has no build {version}+{named} for this driver"), help);
            }
            (Build::Path(path), _) if !path.exists() => {
                self.report(
                    build.at,
                    format!("{} does not exist", path.display()),
                    "give a folder of binaries, or a version",
                );
            }
            (Build::Release(version), Product::Kubernetes)
                if version.minor().0 != 1 || version.minor() < OLDEST_KUBERNETES =>
            {
                let help = format!("use a release from {OLDEST_KUBERNETES} on");
                self.report(build.at, format!("rollproof cannot run Kubernetes {version}"), help);
            }
            (Build::Release(version), Product::Etcd) if version.minor().0 != 3 => {
                self.report(build.at, format!("rollproof cannot run etcd {version}"), "use a 3.x release, like 3.5.16");
            }
            _ => {}
        }
    }
}
