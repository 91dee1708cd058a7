//! A worker: a real kubelet on a real containerd. `images/worker` has its scripts and settings.

use anyhow::Result;

use rollproof_agent::protocol::File;
use rollproof_core::component::Component;
use rollproof_core::history::CsrKind;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Flags;
use rollproof_core::version::Minor;
use rollproof_scenario::spec::KubeletCertificates;

use super::PKI;
use crate::cluster::{Cluster, MAKE_IMAGE, PREPARE};
use crate::pki::{Authority, Subject, pair_files};

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const SETTINGS: &str = "/etc/kubernetes/kubelet.yaml";
const START_CONTAINERD: &str = "/etc/rollproof/prepare.sh";
const ENROL: &str = "/etc/rollproof/enrol.sh";
const START_KUBELET: &str = "/etc/rollproof/kubelet.sh";

macro_rules! recipe {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../images/worker/", $name))
    };
}

pub fn files(cluster: &Cluster, number: u8, authority: &Authority) -> Result<Vec<File>> {
    let node = NodeName::Worker(number);
    let requested = cluster.spec.kubelet_certificates.requested();
    let kubeconfig = |credentials| cluster.admin.kubeconfig_trusting(authority, NodeName::Balancer, &credentials);
    let issue = |subject| cluster.issue(authority, Slot::new(node, Component::Kubelet), subject);
    let mut files = vec![
        File::new(format!("{PKI}/ca.crt"), &authority.pair.cert),
        File::new(START_KUBELET, recipe!("kubelet.sh")),
        File::new(START_CONTAINERD, PREPARE),
        File::new("/etc/rollproof/image.sh", MAKE_IMAGE),
        File::new("/etc/containerd/config.toml", recipe!("containerd.toml")),
        File::new("/etc/cni/net.d/10-ptp.conflist", recipe!("cni.json").replace("NODE", &number.to_string())),
    ];
    let mut settings = recipe!("kubelet.yaml").to_owned();
    if requested.contains(&CsrKind::Client) {
        settings += "rotateCertificates: true\n";
        files.push(File::new(BOOTSTRAP_KUBECONFIG, kubeconfig(cluster.admin.bootstrap_token())?));
    } else if cluster.spec.kubelet_certificates == KubeletCertificates::Vault {
        files.extend([
            File::new(ENROL, recipe!("enrol.sh")),
            File::new("/etc/kubernetes/vault-token", format!("X-Vault-Token: {}", cluster.vault.node_token())),
            File::new(KUBECONFIG, cluster.admin.kubeconfig_with_bundle(authority, client_certificate(cluster))?),
        ]);
    } else {
        let user = issue(Subject::client(&format!("system:node:{node}"), Some("system:nodes")))?;
        files.push(File::new(KUBECONFIG, kubeconfig(user.credentials())?));
    }
    if requested.contains(&CsrKind::Serving) {
        settings += "serverTLSBootstrap: true\n";
    } else if !cluster.spec.certificates.is_self_signed(Component::Kubelet) {
        settings += &format!("tlsCertFile: {PKI}/kubelet.crt\ntlsPrivateKeyFile: {PKI}/kubelet.key\n");
        let serving = issue(Subject::server(node, [cluster.network.address(node).to_string()]))?;
        files.extend(pair_files(&format!("{PKI}/kubelet"), &serving));
    }
    files.push(File::new(SETTINGS, settings));
    Ok(files)
}

/// The file that holds the kubelet's client certificate.
pub fn client_certificate(cluster: &Cluster) -> &'static str {
    let is_kept = cluster.spec.vault.as_ref().is_some_and(|vault| vault.keep_certificates);
    match cluster.spec.kubelet_certificates {
        KubeletCertificates::Issued => KUBECONFIG,
        KubeletCertificates::Vault if !is_kept => "/run/kubelet-client.pem",
        KubeletCertificates::Vault => "/var/lib/kubelet/pki/from-vault.pem",
        _ => "/var/lib/kubelet/pki/kubelet-client-current.pem",
    }
}

/// It finds its shim beside itself.
pub fn containerd(cluster: &Cluster) -> Vec<String> {
    let newer = cluster.builds.images().items.iter().find(|item| item.has(Component::Containerd));
    let program = newer.map_or("containerd".to_owned(), |item| format!("{}/containerd", item.volume.mount));
    vec!["sh".to_owned(), START_CONTAINERD.to_owned(), program]
}

pub fn kubelet(cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
    let mut flags = Flags::default();
    flags.set("config", SETTINGS).set("kubeconfig", KUBECONFIG).set("node-ip", cluster.network.address(slot.node));
    if cluster.spec.kubelet_certificates.requested().contains(&CsrKind::Client) {
        flags.set("bootstrap-kubeconfig", BOOTSTRAP_KUBECONFIG);
    }
    let minor = cluster.builds.version(slot)?.minor();
    // The default from then on.
    if minor < Minor(1, 27) {
        flags.set("container-runtime-endpoint", "unix:///run/containerd/containerd.sock");
    }
    if minor < Minor(1, 24) {
        flags.set("container-runtime", "remote");
    }
    // A setting of kubelet.yaml, from 1.25 on.
    if minor < Minor(1, 25) {
        flags.set("feature-gates", "LocalStorageCapacityIsolation=false");
    }
    let mut scripts = vec!["sh", START_KUBELET];
    if cluster.spec.kubelet_certificates == KubeletCertificates::Vault {
        scripts.extend(["sh", ENROL, client_certificate(cluster)]);
    }
    Ok(scripts.into_iter().map(String::from).chain(cluster.command_line(slot, flags)?).collect())
}
