//! The `kind` driver: kind's node images, set up and upgraded with kubeadm.

pub(super) mod kubeadm;
mod kubelet;
mod settings;
mod static_pods;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use rollproof_agent::protocol::{AgentRequest, File, Place};
use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::{Flags, Privilege};
use rollproof_core::version::Version;
use rollproof_core::yaml;
use rollproof_engine::docker::NodeImageOptions;
use rollproof_engine::image::UpgradeBundle;

use crate::api::objects;
use crate::cluster::{BASE_DISK, Cluster, Driver, Issuers, NodeKind, Provisioner};
use crate::node::script_line;
use crate::pki::{PKI, pair_files};
use settings::{DISCOVERY, Settings, pod_subnet};

const SETTINGS: &str = "/kind/kubeadm.conf";
/// Every version's images go to every node at once, so that no import falls in the middle of an upgrade.
const IMPORT: &str = "until ctr version >/dev/null 2>&1; do sleep 0.2; done
    for archive; do ctr --namespace k8s.io images import --no-unpack \"$archive\"; done";
/// kubeadm tries to pull an image of CoreDNS that is not there. This way the attempt fails at once.
const NO_DNS: &str = "echo nameserver 127.0.0.1 >/etc/resolv.conf";
const LINK: &str = "bundle=$1; shift; for program; do ln -sf \"$bundle/$program\" \"$(command -v \"$program\")\"; done";
/// We add a line of our own, which wins over the image's.
const KUBELET_FLAGS: &str = "file=/etc/default/kubelet; touch $file; [ -e $file.image ] || cp $file $file.image
    { cat $file.image; echo; printf 'KUBELET_EXTRA_ARGS=%s %s\\n' \"$(sed -n s/^KUBELET_EXTRA_ARGS=//p $file.image)\" \"$*\"; } >$file";

pub struct Kind;

fn bundle<'a>(cluster: &'a Cluster, version: &Version) -> Result<&'a UpgradeBundle> {
    Ok(&cluster.builds.image_of(version)?.bundle)
}

#[async_trait]
impl Driver for Kind {
    async fn boot(&self, cluster: &Cluster) -> Result<()> {
        cluster.boot_from_node_images().await
    }

    fn kind_of(&self, node: NodeName) -> &'static dyn NodeKind {
        super::from_image(node, &Self)
    }
}

impl NodeKind for Kind {
    /// kubeadm uses the certificate authorities that it finds, so the harness's credentials are valid in its cluster.
    fn files(&self, cluster: &Cluster, node: NodeName, issuers: Issuers) -> Result<Vec<File>> {
        let pki = &cluster.pki;
        let mut files =
            vec![File::new(DISCOVERY, cluster.admin.kubeconfig(NodeName::Balancer, &cluster.admin.bootstrap_token())?)];
        if node.runs(Component::Apiserver) {
            let authorities =
                [("ca", issuers.kubernetes), ("etcd/ca", issuers.etcd), ("front-proxy-ca", &pki.front_proxy)];
            files.extend(authorities.iter().flat_map(|(name, ca)| pair_files(&format!("{PKI}/{name}"), &ca.pair)));
            files.push(File::new(format!("{PKI}/sa.key"), pki.token_key.serialize_pem()));
            files.push(File::new(format!("{PKI}/sa.pub"), pki.token_key.public_key_pem()));
        }
        Ok(files)
    }

    /// Only the scenario's own flags: kubeadm writes the command.
    fn command(&self, cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
        Ok(cluster.arguments(slot, Flags::default()))
    }

    fn provisioner(&self) -> Option<&dyn Provisioner> {
        Some(self)
    }
}

#[async_trait]
impl Provisioner for Kind {
    fn container_options(&self) -> NodeImageOptions {
        NodeImageOptions {
            privileges: [Privilege::Containers, Privilege::InitSystem].into(),
            volumes: &["/var"],
            base_disk: BASE_DISK,
        }
    }

    fn image(&self, cluster: &Cluster, node: NodeName) -> Result<String> {
        Ok(cluster.builds.image_of(&cluster.builds.version_of(node)?)?.id.clone())
    }

    fn first_process(&self) -> &'static str {
        include_str!("../../../../../images/kind/start.sh")
    }

    async fn prepare(&self, cluster: &Cluster, name: NodeName) -> Result<()> {
        let (node, installed) = (cluster.nodes.get(name)?, cluster.builds.version_of(name)?);
        for Slot { component, .. } in cluster.nodes.slots_on(name) {
            node.request_persistent("adopt", AgentRequest::Adopt(component, static_pods::supervision(component)))
                .await?;
        }
        let others = cluster.builds.images().node_images.iter().filter(|(version, _)| **version != installed);
        let bundles = others.map(|(_, image)| format!("{}/images.tar", image.bundle.volume.mount));
        let archives: Vec<_> = bundles.chain([format!("{BASE_DISK}/busybox.tar")]).collect();
        let argv = script_line(IMPORT, &archives.iter().map(String::as_str).collect::<Vec<_>>());
        let timeout = cluster.spec.start_timeout.0;
        node.output(AgentRequest::Exec { argv, timeout, place: Place::Node }).await?.success()?;
        if !bundle(cluster, &installed)?.has_dns {
            node.run(NO_DNS, &[]).await?;
        }
        Ok(())
    }

    async fn join(&self, cluster: &Cluster, name: NodeName, limit: Duration) -> Result<()> {
        let (node, version) = (cluster.nodes.get(name)?, cluster.builds.version_of(name)?);
        let is_init = name == NodeName::ControlPlane(1) && !cluster.serves_api.initialized();
        let settings = Settings {
            spec: &cluster.spec,
            node: name,
            address: cluster.network.address(name),
            endpoint: cluster.network.api_address(NodeName::Balancer),
            version: &version,
            etcd_tag: cluster.builds.etcd_tag(&version)?,
            token: &cluster.admin.bootstrap_secret(),
            is_rootless: cluster.is_rootless(),
        };
        node.request(AgentRequest::Write(vec![File::new(SETTINGS, settings.text(is_init)?)])).await?;
        for slot in cluster.nodes.slots_on(name) {
            cluster.start(slot).await?;
        }
        // As with kind: kubeadm's checks are about the host's kernel, and would pull images.
        if !is_init {
            if name.runs(Component::Apiserver) {
                until(limit, || kubeadm::bind_kubelet_client(cluster, &version)).await?;
                until(limit, || kubeadm::set_version(cluster, &version)).await?;
            }
            return kubeadm::run(cluster, name, &["join", "--config", SETTINGS, "--skip-phases=preflight"], limit)
                .await;
        }
        let skip = format!(
            "--skip-phases=preflight{}",
            if bundle(cluster, &version)?.has_dns { "" } else { ",addon/coredns" }
        );
        kubeadm::run(cluster, name, &["init", "--config", SETTINGS, "--skip-token-print", &skip], limit).await?;
        let network = node.run("cat /kind/manifests/default-cni.yaml", &[]).await?;
        for object in yaml::documents(&network.replace("{{ .PodSubnet }}", pod_subnet(&cluster.spec)))? {
            objects::apply(&cluster.admin, &object).await?;
        }
        Ok(())
    }

    async fn upgrade(&self, cluster: &Cluster, name: NodeName, limit: Duration) -> Result<()> {
        let version = cluster.builds.version_of(name)?;
        let of_dns =
            if bundle(cluster, &version)?.has_dns { "" } else { ",CoreDNSUnsupportedPlugins,CoreDNSMigration" };
        let ignore = &format!("--ignore-preflight-errors=ImagePull,SystemVerification{of_dns}");
        cluster.nodes.get(name)?.run(LINK, &[&bundle(cluster, &version)?.volume.mount, "kubeadm", "kubectl"]).await?;
        let is_first =
            name.runs(Component::Apiserver) && !until(limit, || kubeadm::has_version(cluster, &version)).await?;
        let target = format!("v{version}");
        let how: &[&str] =
            if is_first { &["apply", &target, "--yes", "--allow-release-candidate-upgrades"] } else { &["node"] };
        kubeadm::run(cluster, name, &[&["upgrade"], how, &[ignore.as_str()]].concat(), limit).await?;
        kubelet::restart(cluster, name, limit).await
    }

    fn is_one_process(&self) -> bool {
        false
    }

    fn tool(&self) -> Component {
        Component::Kubeadm
    }

    async fn update_add_ons(&self, cluster: &Cluster) -> Result<()> {
        kubeadm::update_proxy(cluster).await
    }

    async fn configure(&self, cluster: &Cluster, slot: Slot) -> Result<()> {
        let Some(node) = cluster.nodes.live(slot.node) else { return Ok(()) };
        match slot.component {
            Component::Containerd => Ok(()),
            Component::Kubelet => {
                node.run(LINK, &[&bundle(cluster, &cluster.builds.version(slot)?)?.volume.mount, "kubelet"]).await?;
                let mut flags = cluster.flags_for_host(slot);
                flags.overlay(&cluster.flags_of_faults(slot));
                let flags = flags.arguments();
                node.run(KUBELET_FLAGS, &flags.iter().map(String::as_str).collect::<Vec<_>>()).await.map(drop)
            }
            _ => static_pods::revise_manifest(cluster, slot).await,
        }
    }
}
