//! kind itself and `kubeadm upgrade`, on the node image of the `kind` driver.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::figures::{Figure, Figures};
use crate::programs::{Cleanup, ROOT, bounded, docker, output, rollproof, seconds_of};
use crate::run::Run;
use crate::{FROM, TO};

pub const CREATE: Figure = Figure("`kind create cluster`: seconds");
pub const UPGRADE: Figure = Figure("`kubeadm upgrade`: seconds");
pub const DRIVER: Figure = Figure("the `kind` driver: seconds until it is up");

const NODES: [&str; 3] = ["control-plane", "control-plane2", "control-plane3"];
/// The nodes reach no registry, and their image has no CoreDNS.
const IGNORE: &str =
    "--ignore-preflight-errors=ImagePull,SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration";
/// With no name server, an attempt to pull an image fails at once.
const PREPARE: &str = "ctr --namespace k8s.io images import --no-unpack /kit/images.tar
    names=$(getent hosts \"$@\"); echo \"$names\" >>/etc/hosts; echo nameserver 127.0.0.1 >/etc/resolv.conf";

pub struct Kind {
    folder: PathBuf,
    /// Of the cluster, and of its network.
    name: String,
    image: String,
    base_image: String,
    real_docker: String,
    _network: Cleanup,
}

impl Kind {
    pub fn prepare(parent: &Path) -> Result<Self> {
        eprintln!("{}", output(&mut bounded("kind", &["version"])).context("kind must be on the PATH")?);
        let (folder, name) = (parent.join("kind"), format!("rollproof-bench-{}", std::process::id()));
        fs::create_dir(&folder)?;
        let [image, newer] = [FROM, TO].map(|version| output(&mut rollproof(&["node-image", version])));
        let bundle = folder.join("kit");
        let etcd_tag = copy_bundle(&newer?, &name, &bundle)?;
        fs::write(folder.join("kind.yaml"), config(&bundle, &etcd_tag).to_string())?;
        let bases = docker(&["images", "--format", "{{.Repository}}:{{.Tag}}", "rollproof-base"])?;
        // The network that kind would make has IPv6, for which Docker changes a setting of the host.
        docker(&["network", "create", &name])?;
        let this = Self {
            _network: Cleanup(bounded("docker", &["network", "rm", &name])),
            base_image: bases.lines().next().context("there is no base image")?.to_owned(),
            real_docker: output(Command::new("sh").args(["-c", "command -v docker"]))?,
            image: image?,
            folder,
            name,
        };
        // The driver's first run fills a volume.
        this.driver_up()?;
        Ok(this)
    }

    fn kind(&self, arguments: &[&str]) -> Command {
        let path = format!(
            "{ROOT}/images/kind:{ROOT}/harness/rollproof/benches/floor:{}",
            std::env::var("PATH").unwrap_or_default()
        );
        let mut command = bounded("kind", arguments);
        command.args(["--name", &self.name, "--kubeconfig", "kubeconfig"]).current_dir(&self.folder).envs([
            ("PATH", &path),
            ("KIND_EXPERIMENTAL_DOCKER_NETWORK", &self.name),
            ("BALANCER_IMAGE", &self.base_image),
            ("REAL_DOCKER", &self.real_docker),
        ]);
        command
    }

    fn driver_up(&self) -> Result<f64> {
        let cluster = format!("driver: kind, images: {{{FROM}: '{}'}}", self.image);
        Ok(Run::up(&self.folder.join("driver"), &cluster, |run| run)?.marks()?.stepping)
    }

    pub fn measure(&self, figures: &mut Figures) -> Result<()> {
        figures.add(DRIVER, self.driver_up()?);
        let _cluster = Cleanup(self.kind(&["delete", "cluster"]));
        let mut create =
            self.kind(&["create", "cluster", "--config", "kind.yaml", "--image", &self.image, "--wait", "5m"]);
        figures.add(CREATE, seconds_of(|| output(&mut create))?);
        let nodes = NODES.map(|node| format!("{}-{node}", self.name));
        let kubectl = |arguments: &[&str]| docker(&[&["exec", &nodes[0], "kubectl"], arguments].concat());
        // kind succeeds even if its wait has run out.
        kubectl(&["wait", "--for=condition=Ready", "nodes", "--all", "--timeout=0"])?;
        let balancer = format!("{}-external-load-balancer", self.name);
        for node in &nodes {
            docker(&["exec", node, "sh", "-ec", PREPARE, "sh", &balancer, &nodes[0], &nodes[1], &nodes[2]])?;
        }
        figures.add(UPGRADE, seconds_of(|| upgrade(&nodes))?);
        for node in &nodes {
            let version = kubectl(&["--server", &format!("https://{node}:6443"), "get", "--raw", "/version"])?;
            ensure!(version.contains(TO), "{node} has not been upgraded: {version}");
        }
        Ok(())
    }
}

/// Neither etcd nor the kubelets, since `rolling-upgrade` changes neither.
fn upgrade(nodes: &[String]) -> Result<()> {
    let target = format!("v{TO}");
    for (index, node) in nodes.iter().enumerate() {
        let how: &[&str] = if index == 0 { &["apply", &target, "--yes"] } else { &["node"] };
        docker(&[&["exec", node, "/kit/kubeadm", "upgrade"], how, &["--etcd-upgrade=false", IGNORE]].concat())?;
    }
    Ok(())
}

/// Copies what a node needs to become `image`'s version, and returns the tag of its etcd.
fn copy_bundle(image: &str, container: &str, bundle: &Path) -> Result<String> {
    let script = format!("mkdir /kit\n{}", include_str!("../../../../images/kind/kit.sh"));
    let _container = Cleanup(bounded("docker", &["rm", "--force", "--volumes", container]));
    let contents =
        docker(&["run", "--name", container, "--network=none", "--entrypoint=sh", image, "-c", &script, "sh", "/kit"])?;
    docker(&["cp", &format!("{container}:/kit"), &bundle.to_string_lossy()])?;
    Ok(contents.lines().nth(1).context("the image names no etcd")?.to_owned())
}

fn config(bundle: &Path, etcd_tag: &str) -> serde_json::Value {
    let mounts =
        [(bundle.to_owned(), "/kit".to_owned()), (bundle.join(format!("pods/v{TO}")), format!("/kind/pods/v{TO}"))];
    let mounts = mounts.map(|(from, to)| json!({"hostPath": from, "containerPath": to, "readOnly": true}));
    let patches = [
        json!({"kind": "InitConfiguration", "skipPhases": ["preflight", "addon/coredns"]}),
        // As on a native node. Without the flag, each apiserver would take half a minute to stop.
        json!({
            "kind": "ClusterConfiguration",
            "apiServer": {"extraArgs": {"shutdown-watch-termination-grace-period": "2s"}},
            "etcd": {"local": {"imageTag": etcd_tag}},
        }),
    ];
    json!({
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "nodes": NODES.map(|_| json!({"role": "control-plane", "extraMounts": mounts})),
        "kubeadmConfigPatches": patches.map(|patch| patch.to_string()),
    })
}
