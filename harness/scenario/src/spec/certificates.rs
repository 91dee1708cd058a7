//! `cluster.certificates`: how long each kind lasts, and who makes its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::Period;
use rollproof_core::yaml::At;

/// kubeadm's.
const LEAF: Period = Period::secs(365 * 86_400);
const AUTHORITY: Period = Period::secs(3650 * 86_400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Certificates {
    pub lifetimes: Lifetimes,
    /// Components that make their own serving certificate, valid for a year: `kube-controller-manager` and
    /// `kube-scheduler` in `/var/lib/self-signed`, and `kubelet` in `/var/lib/kubelet/pki`.
    pub self_signed: Vec<At<Component>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Lifetimes", extend("x-short" = true))]
pub struct Lifetimes {
    /// For all but the CAs. By default, 365d.
    default: Option<Period>,
    /// The three CAs. By default, 3650d.
    authority: Option<Period>,
    /// Its serving and peer certificates.
    etcd: Option<Period>,
    /// Its serving and client certificates.
    apiserver: Option<Period>,
    /// Those of the controller-manager and scheduler.
    controllers: Option<Period>,
    /// Its own, whether from rollproof, a CSR or Vault.
    kubelet: Option<Period>,
}

impl Lifetimes {
    pub fn has_zero(&self) -> bool {
        let all = [self.default, self.authority, self.etcd, self.apiserver, self.controllers, self.kubelet];
        all.into_iter().flatten().any(|lifetime| lifetime.0.as_secs() == 0)
    }

    /// Whether one is set for a certificate that etcd presents or checks.
    pub fn is_set_for_etcd(&self) -> bool {
        [self.default, self.authority, self.etcd, self.apiserver].iter().any(Option::is_some)
    }

    pub fn of_authority(&self) -> Period {
        self.authority.unwrap_or(AUTHORITY)
    }

    /// Of all that `holder` serves and presents.
    pub fn of(&self, holder: Component) -> Period {
        let lifetime = match holder {
            Component::Etcd => self.etcd,
            Component::Apiserver => self.apiserver,
            Component::Kubelet => self.kubelet,
            _ => self.controllers,
        };
        lifetime.or(self.default).unwrap_or(LEAF)
    }
}

impl Certificates {
    pub const MAY_SIGN_ITSELF: [Component; 3] =
        [Component::ControllerManager, Component::Scheduler, Component::Kubelet];

    pub fn is_self_signed(&self, component: Component) -> bool {
        self.self_signed.iter().any(|listed| **listed == component)
    }
}
