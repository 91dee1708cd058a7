//! The groups in which binaries are fetched and cached.

use std::fmt;

use rollproof_core::component::Component;
use rollproof_core::version::Product;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Package {
    /// The apiserver, the controller-manager and the scheduler.
    ControlPlane,
    /// The kubelet, with kubeadm and kube-proxy where the source has them.
    Node,
    Kubectl,
    Etcd,
    /// etcdctl, and etcdutl where the source has it.
    EtcdTools,
    Vault,
    /// For a kubelet that the base image's does not suit.
    Containerd,
    /// All of a node's components, in a user's own binary.
    K3s,
}

impl Package {
    pub(super) const ALL: [Self; 8] = [
        Self::ControlPlane,
        Self::Node,
        Self::Kubectl,
        Self::Etcd,
        Self::EtcdTools,
        Self::Vault,
        Self::Containerd,
        Self::K3s,
    ];

    /// `None` for a component that comes with the base image.
    pub fn of(component: Component) -> Option<Package> {
        match component {
            Component::Etcd => Some(Self::Etcd),
            Component::Apiserver | Component::ControllerManager | Component::Scheduler => Some(Self::ControlPlane),
            Component::Kubelet => Some(Self::Node),
            Component::Vault => Some(Self::Vault),
            Component::Containerd => Some(Self::Containerd),
            _ => None,
        }
    }

    pub(super) fn product(self) -> Option<Product> {
        match self {
            Self::ControlPlane | Self::Node | Self::Kubectl => Some(Product::Kubernetes),
            Self::Etcd | Self::EtcdTools => Some(Product::Etcd),
            Self::Vault | Self::Containerd | Self::K3s => None,
        }
    }

    /// Every binary that is cached if the source has it.
    pub(super) fn binaries(self) -> &'static [&'static str] {
        match self {
            Self::Node => &["kubelet", "kubeadm", "kube-proxy"],
            Self::EtcdTools => &["etcdctl", "etcdutl"],
            _ => self.required_binaries(),
        }
    }

    /// The binaries without which a release is of no use.
    pub(super) fn required_binaries(self) -> &'static [&'static str] {
        match self {
            Self::ControlPlane => &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
            Self::Node => &["kubelet"],
            Self::Kubectl => &["kubectl"],
            Self::Etcd => &["etcd"],
            Self::EtcdTools => &["etcdctl"],
            Self::Vault => &["vault"],
            Self::Containerd => &["containerd", "containerd-shim-runc-v2", "ctr"],
            Self::K3s => &["k3s"],
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ControlPlane => "control-plane",
            Self::Node => "node",
            Self::Kubectl => "kubectl",
            Self::Etcd => "etcd",
            Self::EtcdTools => "etcd-tools",
            Self::Vault => "vault",
            Self::Containerd => "containerd",
            Self::K3s => "k3s",
        })
    }
}
