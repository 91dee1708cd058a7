//! The releases that rollproof knows, as `images/catalogue.yaml` lists them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::version::{Minor, Product, Version};

/// A conda-forge package for linux-64.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub file: String,
    pub sha256: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KubernetesRelease {
    pub version: Version,
    pub server: Pin,
    pub node: Option<Pin>,
    pub client: Option<Pin>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EtcdRelease {
    pub version: Version,
    pub conda: Option<Pin>,
    /// The Debian suite whose `etcd-server` has this version.
    pub debian: Option<String>,
    /// The SHA-256 of the project's own archive, by processor.
    #[serde(default)]
    pub official: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaultRelease {
    pub version: Version,
    pub conda: Pin,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    kubernetes: Vec<KubernetesRelease>,
    etcd: Vec<EtcdRelease>,
    vault: Vec<VaultRelease>,
    kubeadm: BTreeMap<Version, Version>,
}

const TEXT: &str = include_str!("../../../images/catalogue.yaml");

// The text is fixed when the program is built, and a test proves that it parses.
static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| crate::yaml::from_str(TEXT).unwrap_or_default());

/// Every listed release of `product`, oldest first.
pub fn versions(product: Product) -> Vec<Version> {
    let mut versions: Vec<Version> = match product {
        Product::Kubernetes => CATALOGUE.kubernetes.iter().map(|release| release.version.clone()).collect(),
        Product::Etcd => CATALOGUE.etcd.iter().map(|release| release.version.clone()).collect(),
    };
    versions.sort();
    versions
}

pub fn newest_patch(product: Product, minor: Minor) -> Option<Version> {
    versions(product).into_iter().rfind(|version| version.minor() == minor)
}

/// What a scenario means by a bare minor: the catalogue's newest patch, unless it has none from which to go on.
pub fn meaning_of(minor: Minor) -> Version {
    let listed = newest_patch(minor.product(), minor).filter(|patch| Some(patch) >= etcd_last_stop(minor).as_ref());
    listed.unwrap_or_else(|| Version::newest_of(minor))
}

/// By etcd's upgrade guides, a member must have reached this patch before it moves to the next minor.
pub fn etcd_last_stop(minor: Minor) -> Option<Version> {
    [Version::new(3, 5, 32), Version::new(3, 6, 11)].into_iter().find(|stop| stop.minor() == minor)
}

/// The etcd that kubeadm installs with `kubernetes`, or [`default_etcd`] in place of an older one, which has known bugs.
pub fn kubeadms_etcd(kubernetes: &Version) -> Version {
    let rows = CATALOGUE.kubeadm.range(..=kubernetes.clone().without_suffix());
    rows.last().map_or_else(default_etcd, |(_, etcd)| etcd.clone())
}

/// From 1.36 on, kubeadm always passes flags that came with etcd 3.6.
pub fn check_kubeadm_starts(kubernetes: &Version, etcd: &Version) -> Result<(), String> {
    let fails = kubernetes.minor() >= Minor(1, 36) && etcd.minor() < Minor(3, 6);
    if fails { Err(format!("the kubeadm of {kubernetes} cannot start etcd {etcd}")) } else { Ok(()) }
}

/// Debian stable's. The catalogue has a newer one from sid, but sid moves on.
pub fn default_etcd() -> Version {
    Version::new(3, 5, 16)
}

/// `None` if Debian's containerd 1.7 will do. From 1.38 on, a kubelet insists on a call of the CRI that it lacks.
pub fn containerd_for(kubelet: &Version) -> Option<Version> {
    (kubelet.minor() >= Minor(1, 38)).then_some(Version::new(2, 3, 4))
}

pub fn kubernetes(version: &Version) -> Option<&'static KubernetesRelease> {
    CATALOGUE.kubernetes.iter().find(|release| release.version == *version)
}

pub fn etcd(version: &Version) -> Option<&'static EtcdRelease> {
    CATALOGUE.etcd.iter().find(|release| release.version == *version)
}

pub fn vault() -> impl Iterator<Item = &'static VaultRelease> {
    CATALOGUE.vault.iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pin_names_its_own_release_and_has_a_whole_checksum() {
        let catalogue: Catalogue = crate::yaml::from_str(TEXT).unwrap();
        let check = |package: &str, version: &Version, pin: Option<&Pin>| {
            let Some(pin) = pin else { return };
            assert!(pin.file.starts_with(&format!("{package}-{version}-")), "{pin:?}");
            assert_eq!(hex::decode(&pin.sha256).unwrap().len(), 32, "{pin:?}");
        };
        for release in &catalogue.kubernetes {
            check("kubernetes-server", &release.version, Some(&release.server));
            check("kubernetes-node", &release.version, release.node.as_ref());
            check("kubernetes-client", &release.version, release.client.as_ref());
        }
        catalogue.vault.iter().for_each(|release| check("vault", &release.version, Some(&release.conda)));
        for release in &catalogue.etcd {
            check("etcd", &release.version, release.conda.as_ref());
            assert!(release.conda.is_some() || release.debian.is_some(), "{release:?} has no source");
        }
    }

    #[test]
    fn a_minor_means_its_newest_patch() {
        assert_eq!(newest_patch(Product::Kubernetes, Minor(1, 33)), Some(Version::new(1, 33, 4)));
        assert_eq!(newest_patch(Product::Etcd, Minor(3, 3)), Some(Version::new(3, 3, 15)));
        assert_eq!(newest_patch(Product::Kubernetes, Minor(1, 3)), None);
    }

    #[test]
    fn a_minor_is_looked_up_if_no_listed_patch_leads_on() {
        let meanings = [Minor(1, 34), Minor(1, 35), Minor(3, 4), Minor(3, 5), Minor(3, 6)].map(meaning_of);
        assert_eq!(crate::text::list(meanings), "1.34.3, 1.35, 3.4.23, 3.5, 3.6");
    }

    #[test]
    fn kubeadms_etcd_goes_by_the_patch() {
        let etcd = |kubernetes: &str| kubeadms_etcd(&kubernetes.parse().unwrap()).to_string();
        assert_eq!(["1.20.1", "1.32.3", "1.33.4", "1.33.6"].map(etcd), ["3.5.16", "3.5.16", "3.5.21", "3.5.24"]);
        assert_eq!(["1.34.0-rc.1", "1.34.3", "1.36.2", "1.37.0"].map(etcd), ["3.6.4", "3.6.5", "3.6.8", "3.7.0"]);
    }

    #[test]
    fn the_default_etcd_is_listed() {
        assert!(versions(Product::Etcd).contains(&default_etcd()));
    }
}
