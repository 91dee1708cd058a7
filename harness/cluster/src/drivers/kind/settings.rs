//! The documents that kubeadm gets on a node.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::text::spelled;
use rollproof_core::value::Flags;
use rollproof_core::version::{Minor, Version};
use rollproof_core::yaml;
use rollproof_scenario::spec::{ClusterSpec, KindConfig};

use crate::pki::PKI;

pub const DISCOVERY: &str = "/etc/kubernetes/discovery.conf";
const POD_SUBNET: &str = "10.244.0.0/16";

pub struct Settings<'a> {
    pub spec: &'a ClusterSpec,
    pub node: NodeName,
    pub address: Ipv4Addr,
    pub endpoint: SocketAddr,
    pub version: &'a Version,
    pub etcd_tag: Option<&'a str>,
    pub token: &'a str,
    pub is_rootless: bool,
}

fn pairs<'a>(entries: impl IntoIterator<Item = (&'a String, String)>) -> Option<String> {
    let all: Vec<_> = entries.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
    (!all.is_empty()).then(|| all.join(","))
}

pub fn pod_subnet(spec: &ClusterSpec) -> &str {
    spec.kind_config.as_ref().and_then(|file| file.config.networking.pod_subnet.as_deref()).unwrap_or(POD_SUBNET)
}

impl Settings<'_> {
    /// For `kubeadm init` if `is_init`, and else for `kubeadm join`.
    pub fn text(&self, is_init: bool) -> Result<String> {
        let none = KindConfig::default();
        let config = self.spec.kind_config.as_ref().map_or(&none, |file| &file.config);
        let documents = if is_init { self.of_cluster(config).into() } else { vec![self.of_joiner(config)] };
        let finish = |mut document| {
            config.patch(self.node, &mut document)?;
            yaml::to_string(&document)
        };
        Ok(documents.into_iter().map(finish).collect::<Result<Vec<_>>>()?.join("---\n"))
    }

    /// kind too writes v1beta3 for as long as it can, so that is what users' patches are written for.
    fn has_lists_of_flags(&self) -> bool {
        self.version.minor() >= Minor(1, 36)
    }

    fn api_version(&self) -> &str {
        if self.has_lists_of_flags() { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" }
    }

    fn flags(&self, component: Component, defaults: &[(&str, Option<String>)]) -> Value {
        let mut flags = Flags::default();
        defaults.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))).for_each(|(name, value)| {
            flags.set(name, value);
        });
        flags.overlay(&self.spec.flags_for(component));
        json!(flags.by_name())
    }

    fn static_pod(&self, component: Component, defaults: &[(&str, Option<String>)]) -> Value {
        // kubeadm mounts the PKI folder itself, except in the scheduler's pod.
        let is_mounted = |path: &str| component != Component::Scheduler && Path::new(path).starts_with(PKI);
        let paths = self.spec.configuration().files.into_iter().map(|file| file.path).filter(|path| !is_mounted(path));
        let volume = |(number, path): (u32, String)| json!({"name": format!("file-{number}"), "hostPath": path, "mountPath": path, "readOnly": true});
        json!({"extraArgs": self.flags(component, defaults), "extraVolumes": Vec::from_iter((1..).zip(paths).map(volume))})
    }

    fn registration(&self, config: &KindConfig) -> Value {
        let labels = config.node(self.node).into_iter().flat_map(|node| &node.labels);
        let defaults = [
            ("node-ip", Some(self.address.to_string())),
            ("node-labels", pairs(labels.map(|(name, value)| (name, spelled(value))))),
        ];
        let mut registration = json!({
            "name": self.node,
            "criSocket": "unix:///run/containerd/containerd.sock",
            "kubeletExtraArgs": self.flags(Component::Kubelet, &defaults),
        });
        // Pods must have somewhere to run.
        if !self.spec.first_nodes().iter().any(|node| node.runs(Component::Kubelet)) {
            registration["taints"] = json!([]);
        }
        registration
    }

    fn of_joiner(&self, config: &KindConfig) -> Value {
        let mut join = json!({
            "apiVersion": self.api_version(),
            "kind": "JoinConfiguration",
            "nodeRegistration": self.registration(config),
            "discovery": {"file": {"kubeConfigPath": DISCOVERY}, "tlsBootstrapToken": self.token},
        });
        if self.node.runs(Component::Apiserver) {
            join["controlPlane"] = json!({"localAPIEndpoint": {"advertiseAddress": self.address}});
        }
        join
    }

    fn of_cluster(&self, config: &KindConfig) -> [Value; 4] {
        let gates = ("feature-gates", pairs(config.feature_gates.iter().map(|(name, on)| (name, on.to_string()))));
        let apis = ("runtime-config", pairs(config.runtime_config.iter().map(|(name, value)| (name, spelled(value)))));
        // kubeadm binds them to loopback, where the harness could not ask them how they are.
        let controller = [gates.clone(), ("bind-address", Some("0.0.0.0".to_owned()))];
        let mut etcd = json!({"extraArgs": self.flags(Component::Etcd, &[])});
        self.etcd_tag.into_iter().for_each(|tag| etcd["imageTag"] = json!(tag));
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupDriver": "systemd",
            "cgroupRoot": "/kubelet",
            // The host's swap and disks are not the cluster's business.
            "failSwapOn": false,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
            "featureGates": config.feature_gates,
        });
        // Or it would set the size of the host's table. In a user namespace it may not set the timeouts either.
        let mut conntrack = json!({"maxPerCore": 0});
        for timeout in ["tcpEstablishedTimeout", "tcpCloseWaitTimeout"].into_iter().filter(|_| self.is_rootless) {
            conntrack[timeout] = json!("0s");
        }
        [
            json!({
                "apiVersion": self.api_version(),
                "kind": "InitConfiguration",
                "bootstrapTokens": [{"token": self.token, "ttl": "0s"}],
                "localAPIEndpoint": {"advertiseAddress": self.address},
                "nodeRegistration": self.registration(config),
            }),
            json!({
                "apiVersion": self.api_version(),
                "kind": "ClusterConfiguration",
                "kubernetesVersion": format!("v{}", self.version),
                "controlPlaneEndpoint": self.endpoint,
                "featureGates": self.spec.kubeadm_gates(),
                "networking": {
                    "podSubnet": pod_subnet(self.spec),
                    "serviceSubnet": config.networking.service_subnet.as_deref().unwrap_or("10.96.0.0/16"),
                },
                "apiServer": self.static_pod(Component::Apiserver, &[gates, apis]),
                "controllerManager": self.static_pod(Component::ControllerManager, &controller),
                "scheduler": self.static_pod(Component::Scheduler, &controller),
                "etcd": {"local": etcd},
            }),
            kubelet,
            json!({
                "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
                "kind": "KubeProxyConfiguration",
                "mode": config.networking.kube_proxy_mode.as_deref().unwrap_or("iptables"),
                "featureGates": config.feature_gates,
                "conntrack": conntrack,
            }),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn documents(node: NodeName, version: &str, is_init: bool) -> Vec<Value> {
        let mut spec = ClusterSpec { driver: rollproof_scenario::driver::DriverName::Kind, ..ClusterSpec::default() };
        let flags = Flags::of_arguments(&["--feature-gates=A=true".into(), "--feature-gates=B=true".into()]);
        spec.flags.insert(Component::Apiserver, flags.into());
        let (address, version) = (Ipv4Addr::new(10, 0, 0, 11), &version.parse().unwrap());
        let endpoint = ([10, 0, 0, 2], 6443).into();
        let settings = Settings {
            spec: &spec,
            node,
            address,
            endpoint,
            version,
            etcd_tag: None,
            token: "a.b",
            is_rootless: false,
        };
        yaml::documents(&settings.text(is_init).unwrap()).unwrap()
    }

    #[test]
    fn flags_take_the_form_that_the_release_reads() {
        let flags = |version| documents(NodeName::ControlPlane(1), version, true)[1]["apiServer"]["extraArgs"].clone();
        assert_eq!(flags("1.34.3"), json!({"feature-gates": "A=true,B=true"}));
        assert_eq!(flags("1.36.0"), json!([{"name": "feature-gates", "value": "A=true,B=true"}]));
    }

    #[test]
    fn only_a_control_plane_joins_as_one() {
        assert!(documents(NodeName::ControlPlane(2), "1.34.3", false)[0].get("controlPlane").is_some());
        assert!(documents(NodeName::Worker(1), "1.34.3", false)[0].get("controlPlane").is_none());
    }
}
