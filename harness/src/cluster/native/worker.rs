//! A worker: a real kubelet on a real containerd. `images/worker` has its scripts and settings.

use anyhow::Result;

use super::PKI;
use crate::agent::protocol::File;
use crate::cluster::pki::pair_files;
use crate::cluster::{Authority, Cluster, Subject};
use crate::history::CsrKind;
use crate::node::{NodeName, Slot};
use crate::value::Flags;
use crate::version::Minor;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const SETTINGS: &str = "/etc/kubernetes/kubelet.yaml";
const START_CONTAINERD: &str = "/etc/rollproof/containerd.sh";
const START_KUBELET: &str = "/etc/rollproof/kubelet.sh";

macro_rules! recipe {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../images/worker/", $name))
    };
}

pub fn files(cluster: &Cluster, number: u8, authority: &Authority) -> Result<Vec<File>> {
    let node = NodeName::Worker(number);
    let requested = cluster.spec.kubelet_certificates.requested();
    let kubeconfig = |credentials| cluster.kubeconfig_trusting(authority, NodeName::Balancer, &credentials);
    let mut files = vec![
        File::new(format!("{PKI}/ca.crt"), &authority.pair.cert),
        File::new(START_KUBELET, recipe!("kubelet.sh")),
        File::new(START_CONTAINERD, recipe!("containerd.sh")),
        File::new("/etc/containerd/config.toml", recipe!("containerd.toml")),
        File::new("/etc/cni/net.d/10-ptp.conflist", recipe!("cni.json").replace("NODE", &number.to_string())),
    ];
    let mut settings = recipe!("kubelet.yaml").to_owned();
    if requested.contains(&CsrKind::Client) {
        settings += "rotateCertificates: true\n";
        files.push(File::new(BOOTSTRAP_KUBECONFIG, kubeconfig(cluster.bootstrap_token())?));
    } else {
        let user = authority.issue(&Subject::client(&format!("system:node:{node}"), Some("system:nodes")))?;
        files.push(File::new(KUBECONFIG, kubeconfig(user.credentials())?));
    }
    if requested.contains(&CsrKind::Serving) {
        settings += "serverTLSBootstrap: true\n";
    } else {
        settings += &format!("tlsCertFile: {PKI}/kubelet.crt\ntlsPrivateKeyFile: {PKI}/kubelet.key\n");
        let serving = authority.issue(&Subject::server(node, [cluster.address(node).to_string()]))?;
        files.extend(pair_files(&format!("{PKI}/kubelet"), &serving));
    }
    files.push(File::new(SETTINGS, settings));
    Ok(files)
}

pub fn containerd() -> Vec<String> {
    ["sh", START_CONTAINERD].map(String::from).into()
}

pub fn kubelet(cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
    let mut flags = Flags::default();
    flags
        .set("config", SETTINGS)
        .set("kubeconfig", KUBECONFIG)
        .set("node-ip", cluster.address(slot.node))
        .set("container-runtime-endpoint", "unix:///run/containerd/containerd.sock");
    if cluster.spec.kubelet_certificates.requested().contains(&CsrKind::Client) {
        flags.set("bootstrap-kubeconfig", BOOTSTRAP_KUBECONFIG);
    }
    let minor = cluster.version(slot)?.minor();
    if minor < Minor(1, 24) {
        flags.set("container-runtime", "remote");
    }
    // A setting of kubelet.yaml, from 1.25 on.
    if minor < Minor(1, 25) {
        flags.set("feature-gates", "LocalStorageCapacityIsolation=false");
    }
    Ok(["sh", START_KUBELET].map(String::from).into_iter().chain(cluster.command_line(slot, flags)?).collect())
}
