//! The sites that are read over HTTP, and the variables that name their mirrors.

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use super::conda;
use crate::environment::setting;
use crate::image::Package;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Conda,
    Kubernetes,
    Etcd,
    Vault,
    Containerd,
    ClusterApi,
}

impl Site {
    /// Where the package's own project publishes it.
    pub fn of(package: Package) -> Option<Self> {
        match package {
            Package::ControlPlane | Package::Node | Package::Kubectl => Some(Self::Kubernetes),
            Package::Etcd | Package::EtcdTools => Some(Self::Etcd),
            Package::Vault => Some(Self::Vault),
            Package::Containerd => Some(Self::Containerd),
            Package::K3s => None,
        }
    }

    pub fn variable(self) -> &'static str {
        match self {
            Self::Conda => "ROLLPROOF_CONDA_CHANNEL",
            Self::Kubernetes => "ROLLPROOF_KUBERNETES_RELEASES",
            Self::Etcd => "ROLLPROOF_ETCD_RELEASES",
            Self::Vault => "ROLLPROOF_VAULT_RELEASES",
            Self::Containerd => "ROLLPROOF_CONTAINERD_RELEASES",
            Self::ClusterApi => "ROLLPROOF_CLUSTER_API_RELEASES",
        }
    }

    fn own_url(self) -> String {
        let on_github = |project| format!("https://github.com/{project}/releases/download");
        match self {
            Self::Conda => conda::channel_url().into(),
            Self::Kubernetes => "https://dl.k8s.io/release".into(),
            Self::Etcd => on_github("etcd-io/etcd"),
            Self::Vault => "https://releases.hashicorp.com/vault".into(),
            Self::Containerd => on_github("containerd/containerd"),
            Self::ClusterApi => on_github("kubernetes-sigs/cluster-api"),
        }
    }
}

/// The base URL of each.
#[derive(Clone)]
pub struct Sites(pub(super) [Url; 6]);

impl Sites {
    pub fn from_environment() -> Result<Self> {
        let url = |site: Site| {
            let advice =
                || format!("{} is not an http or https URL; give one like {}", site.variable(), site.own_url());
            let url = Url::parse(&setting(site.variable()).unwrap_or_else(|| site.own_url())).with_context(advice)?;
            ensure!(matches!(url.scheme(), "http" | "https"), advice());
            Ok(url)
        };
        use Site::*;
        Ok(Self([url(Conda)?, url(Kubernetes)?, url(Etcd)?, url(Vault)?, url(Containerd)?, url(ClusterApi)?]))
    }

    pub fn url(&self, site: Site, path: &str) -> Url {
        below(&self.0[site as usize], path)
    }
}

/// Unlike `Url::join`, keeps the last segment of a base that has no final slash.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}
