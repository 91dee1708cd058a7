//! The `cluster` block.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::catalogue;
use rollproof_core::component::Component;
use rollproof_core::history::CsrKind;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::{Flags, LocalPath, Period};
use rollproof_core::version::{Build, Product, Version};
use rollproof_core::yaml::At;

use super::vault::VaultSpec;
use super::{
    Certificates, ConfigFile, ControllerSpec, Environment, ExternalSpec, KindFile, ManagementNode, NodeFile,
    ProviderSpec,
};
use crate::driver::{DriverName, Topology};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterSpec {
    pub driver: DriverName,
    /// The starting version, 1.17 or later. Every driver but `etcd` and `external` requires it, unless a capture gives it.
    pub kubernetes: Option<At<Build>>,
    /// By default, the one that kubeadm installs with `kubernetes`, where that can be had, and an upgrade moves it as
    /// kubeadm would. Else, and if the scenario names an etcd version elsewhere, 3.5.16.
    pub etcd: Option<At<Build>>,
    /// The patch at which an upgrade passes each minor. A run writes here those that it looked up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Version>,
    /// 1, 3 (the default) or 5, named `cp-1`, `cp-2` and so on.
    pub control_planes: Option<At<u8>>,
    /// For the `etcd` driver: 1 to 5 (by default 3), named `etcd-1`, `etcd-2` and so on.
    pub members: Option<At<u8>>,
    /// Up to 10, named `worker-1`, `worker-2` and so on.
    pub workers: At<u8>,
    /// Add a temporary bootstrap control plane.
    pub bootstrap: At<bool>,
    pub kubelet_certificates: KubeletCertificates,
    pub certificates: Certificates,
    /// Add Vault and its database.
    pub vault: Option<At<VaultSpec>>,
    /// Your own programs, by name.
    pub controllers: IndexMap<NodeName, At<ControllerSpec>>,
    /// For `cluster-api`: the provider that makes and upgrades the cluster.
    pub provider: Option<At<ProviderSpec>>,
    /// For `kind`, `k3s` and `cluster-api`: the node image for each version.
    pub images: BTreeMap<Version, At<String>>,
    /// For `native`: start as a copy of your own cluster, from a capture's folder or an etcd snapshot.
    pub capture: Option<At<LocalPath>>,
    /// For `kind`: your kind config file.
    pub kind_config: Option<At<KindFile>>,
    /// Your kubeadm ClusterConfiguration or KubeadmControlPlane, for its flags, variables and files.
    pub kubeadm_config: Option<At<ConfigFile>>,
    /// Your k3s `config.yaml`, for its flags.
    pub k3s_config: Option<At<ConfigFile>>,
    /// For `kind`: kubeadm's own feature gates.
    pub kubeadm_feature_gates: BTreeMap<String, bool>,
    /// For the `external` driver: your own cluster.
    pub external: Option<At<ExternalSpec>>,
    /// Each apiserver uses its `local` etcd member, or `all` of them.
    pub etcd_endpoints: EtcdEndpoints,
    /// The controller-manager and scheduler use their `local` apiserver, or the `balancer`.
    pub controllers_via: ControllersVia,
    pub balancer: BalancerSpec,
    /// Clients use an address that keepalived moves among the control planes, in place of the balancer.
    pub virtual_ip: Option<VirtualIp>,
    /// Each apiserver writes its audit events into its log.
    pub audit: bool,
    /// By component: `etcd`, `kube-apiserver`, `kube-controller-manager`, `kube-scheduler` or `kubelet`.
    pub versions: BTreeMap<Component, At<Build>>,
    /// By component.
    pub flags: BTreeMap<Component, At<Flags>>,
    /// For the apiserver, the controller-manager, the scheduler and the kubelet.
    pub feature_gates: BTreeMap<String, bool>,
    /// Environment variables, by component.
    pub env: BTreeMap<Component, At<Environment>>,
    /// Written on every node, before anything starts there.
    pub files: Vec<At<NodeFile>>,
    /// Overrides by node. The narrowest setting wins. A node that joins later takes only `flags`.
    pub nodes: IndexMap<NodeName, At<NodeSpec>>,
    /// Start with versions that the skew rules forbid.
    pub ignore_skew: bool,
    /// How long each part of the cluster may take to come up.
    #[serde(deserialize_with = "Period::positive")]
    pub start_timeout: Period,
    /// Long waits pass up to this many times as fast for the cluster and its observers. From 1 to 20.
    pub speed: At<u8>,
}

impl Default for ClusterSpec {
    fn default() -> Self {
        Self {
            driver: DriverName::default(),
            kubernetes: None,
            etcd: None,
            patches: Vec::new(),
            control_planes: None,
            members: None,
            workers: 0.into(),
            bootstrap: false.into(),
            kubelet_certificates: KubeletCertificates::Issued,
            certificates: Certificates::default(),
            vault: None,
            controllers: IndexMap::new(),
            provider: None,
            images: BTreeMap::new(),
            capture: None,
            kind_config: None,
            kubeadm_config: None,
            k3s_config: None,
            kubeadm_feature_gates: BTreeMap::new(),
            external: None,
            etcd_endpoints: EtcdEndpoints::Local,
            controllers_via: ControllersVia::Local,
            balancer: BalancerSpec::default(),
            virtual_ip: None,
            audit: false,
            versions: BTreeMap::new(),
            flags: BTreeMap::new(),
            feature_gates: BTreeMap::new(),
            env: BTreeMap::new(),
            files: Vec::new(),
            nodes: IndexMap::new(),
            ignore_skew: false,
            start_timeout: Period::secs(180),
            speed: 1.into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct BalancerSpec {
    pub check: HealthCheck,
    /// By default there is none, because it would cut the dead connections that scenarios test.
    pub idle_timeout: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HealthCheck {
    #[default]
    #[serde(alias = "/readyz")]
    #[schemars(extend("x-alias" = "/readyz"))]
    Readyz,
    Tcp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct VirtualIp {
    /// With `readyz`, a node gives the address up while its apiserver is not ready.
    pub track: VirtualIpTrack,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum VirtualIpTrack {
    #[default]
    Readyz,
    Nothing,
}

/// What one node does differently.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NodeSpec {
    pub kubernetes: Option<At<Build>>,
    pub etcd: Option<At<Build>>,
    pub versions: BTreeMap<Component, At<Build>>,
    pub flags: BTreeMap<Component, At<Flags>>,
}

/// Which etcd members an apiserver talks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdEndpoints {
    Local,
    All,
}

/// How controller-manager and scheduler reach an apiserver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ControllersVia {
    Local,
    Balancer,
}

/// How a kubelet comes by its certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KubeletCertificates {
    /// The harness puts them on its disk.
    Issued,
    ClientCsr,
    ClientAndServingCsr,
    /// Its client certificate comes from `cluster.vault`.
    Vault,
}

impl KubeletCertificates {
    /// The CSRs that a new kubelet makes.
    pub fn requested(self) -> &'static [CsrKind] {
        match self {
            Self::Issued | Self::Vault => &[],
            Self::ClientCsr => &[CsrKind::Client],
            Self::ClientAndServingCsr => &[CsrKind::Client, CsrKind::Serving],
        }
    }
}

impl ClusterSpec {
    /// The nodes that take no part in a rollout.
    pub fn side_nodes(&self) -> impl Iterator<Item = NodeName> {
        let vault = self.vault.iter().flat_map(|_| [NodeName::Vault, NodeName::Database]);
        let balancer = self.driver.has_kubernetes().then_some(NodeName::Balancer);
        let management = self.provider.iter().flat_map(|_| ManagementNode::ALL.map(ManagementNode::name));
        balancer.into_iter().chain(vault).chain(management).chain(self.controllers.keys().copied())
    }

    /// Without a provider, a user's controller may have such a name.
    pub fn management_node(&self, name: NodeName) -> Option<ManagementNode> {
        self.provider.as_ref().and_then(|_| ManagementNode::named(name))
    }

    /// The nodes that the cluster starts with, without the [`Self::side_nodes`].
    pub fn first_nodes(&self) -> Vec<NodeName> {
        let three_unless = |count: Option<At<u8>>| 1..=count.map_or(3, |count| *count);
        match self.driver.row().topology {
            Topology::EtcdMembers => three_unless(self.members).map(NodeName::Member).collect(),
            Topology::Unknown => Vec::new(),
            Topology::ControlPlanes => {
                let counts = self.kind_config.as_ref().and_then(|file| file.config.counts());
                let control_planes = counts.map_or(three_unless(self.control_planes), |(count, _)| 1..=count);
                let workers = (1..=counts.map_or(*self.workers, |(_, count)| count)).map(NodeName::Worker);
                let bootstrap = self.bootstrap.then_some(NodeName::Bootstrap);
                control_planes.map(NodeName::ControlPlane).chain(bootstrap).chain(workers).collect()
            }
        }
    }

    /// Whether `node` runs from a node image, and its distribution's own tools set it up.
    pub fn has_node_image(&self, node: NodeName) -> bool {
        self.driver.has_node_images() && node.is_kubernetes_node()
    }

    pub fn has_kubelet(&self, node: NodeName) -> bool {
        node.runs(Component::Kubelet) || self.has_node_image(node)
    }

    /// The processes on `node` that steps and faults can name.
    pub fn processes_on(&self, node: NodeName) -> Vec<Component> {
        self.driver.processes_on(node).to_vec()
    }

    /// Only a component that can say what time it is has a clock that is moved, since that is the proof.
    pub fn has_movable_clock(&self, slot: Slot) -> bool {
        match slot.component {
            Component::Containerd | Component::Haproxy | Component::Keepalived | Component::Mariadb => false,
            Component::Controller => self.controllers.get(&slot.node).is_some_and(|spec| spec.ready.is_some()),
            _ => true,
        }
    }

    /// etcd keeps real time: its elections are too quick to be sped up.
    pub fn can_be_sped_up(&self, slot: Slot) -> bool {
        slot.component == Component::Controller || (self.has_movable_clock(slot) && slot.component != Component::Etcd)
    }

    /// The build that `slot` starts with. The narrowest setting wins.
    pub fn build_of(&self, slot: Slot) -> Option<Build> {
        let product = slot.component.product()?;
        let of_node = self.nodes.get(&slot.node).and_then(|node| {
            node.value.versions.get(&slot.component).or(match product {
                Product::Kubernetes => node.value.kubernetes.as_ref(),
                Product::Etcd => node.value.etcd.as_ref(),
            })
        });
        let chosen = of_node.or(self.versions.get(&slot.component)).map(|build| build.value.clone());
        chosen.or_else(|| self.first_build(product))
    }

    pub fn first_build(&self, product: Product) -> Option<Build> {
        let kubernetes = self.kubernetes.as_deref();
        match product {
            Product::Kubernetes => kubernetes.cloned(),
            Product::Etcd => Some(self.etcd_with(kubernetes.and_then(Build::release))),
        }
    }

    /// The etcd of a node that is made at this version of Kubernetes.
    pub fn etcd_with(&self, kubernetes: Option<&Version>) -> Build {
        let kubeadms = || Build::Release(kubernetes.map_or_else(catalogue::default_etcd, catalogue::kubeadms_etcd));
        self.etcd.as_deref().cloned().unwrap_or_else(kubeadms)
    }

    pub fn follows_kubeadm(&self) -> bool {
        self.etcd.is_none()
    }

    pub(crate) fn usual_etcd() -> At<Build> {
        Build::Release(catalogue::default_etcd()).into()
    }
}
