//! The baseline: a native cluster's binaries, files and flags, as plain processes on loopback.

use std::collections::HashMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use regex::{Captures, Regex};
use serde_json::json;

use crate::figures::{Figure, Figures};
use crate::programs::{Cleanup, KillOnDrop, docker, rollproof};
use crate::run::Run;

pub const ELECTED: Figure = Figure("bare processes: seconds until leaders are elected");
pub const RECONCILING: Figure = Figure("bare processes: seconds until controllers are at work");

const NODES: [&str; 3] = ["cp-1", "cp-2", "cp-3"];
const SERVERS: [&str; 2] = ["etcd", "kube-apiserver"];
const CONTROLLERS: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];
const DEADLINE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// What was copied out of a native cluster.
pub struct BareCluster {
    folder: PathBuf,
    /// By node and program.
    flags: HashMap<(&'static str, &'static str), Vec<String>>,
    addresses: Vec<String>,
}

/// Gives each `ADDRESS:PORT` of the cluster a port on loopback.
#[derive(Default)]
struct Ports(HashMap<String, TcpListener>);

impl Ports {
    fn of(&mut self, socket: &str) -> Result<u16> {
        let held = self.0.entry(socket.to_owned()).or_insert(TcpListener::bind("127.0.0.1:0")?);
        Ok(held.local_addr()?.port())
    }

    /// `node_address` is the address that 0.0.0.0 stands for.
    fn moved(&mut self, text: &str, node_address: &str) -> Result<String> {
        let (text, url) = (text.replace("//0.0.0.0:", &format!("//{node_address}:")), Regex::new(r"//([\d.]+:\d+)")?);
        let sockets = url.captures_iter(&text).map(|found| Ok((found[1].to_owned(), self.of(&found[1])?)));
        let ports = sockets.collect::<Result<HashMap<_, _>>>()?;
        Ok(url.replace_all(&text, |found: &Captures| format!("//127.0.0.1:{}", ports[&found[1]])).into_owned())
    }
}

impl BareCluster {
    pub fn take(parent: &Path) -> Result<Self> {
        let folder = parent.join("bare");
        fs::create_dir(&folder)?;
        let id = Run::up(&parent.join("kept"), "driver: native", |run| run.arg("--keep"))?.id()?;
        let _kept = Cleanup(rollproof(&["clean", &id]));
        let copy = |from: String, to: &str| docker(&["cp", "-L", &from, &folder.join(to).to_string_lossy()]);
        let (mut flags, mut addresses) = (HashMap::new(), Vec::new());
        for node in NODES {
            let container = format!("rollproof-{id}-{node}");
            copy(format!("{container}:/etc/kubernetes"), node)?;
            for program in SERVERS.into_iter().chain(CONTROLLERS) {
                let line = docker(&["exec", &container, "pgrep", "-af", &format!("^[^ ]*/{program} ")])?;
                let mut words = line.split(' ').skip(1).map(str::to_owned);
                copy(format!("{container}:{}", words.next().context("no command")?), program)?;
                flags.insert((node, program), words.collect());
            }
            addresses.push(docker(&[
                "inspect",
                "-f",
                "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
                &container,
            ])?);
        }
        Ok(Self { folder, flags, addresses })
    }

    pub fn measure(&self, figures: &mut Figures) -> Result<()> {
        // A native node keeps its etcd's data in memory too.
        let home = tempfile::tempdir_in("/dev/shm")?;
        let mut commands = self.lay_out(home.path())?;
        let boot = async { tokio::time::timeout(DEADLINE, boot(home.path(), &mut commands)).await? };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let [elected, reconciling] = runtime.block_on(boot).context("the bare processes did not come up")?;
        figures.add(ELECTED, elected);
        figures.add(RECONCILING, reconciling);
        Ok(())
    }

    /// Writes each node's files under `home`, and returns the commands of the servers and of the controllers.
    fn lay_out(&self, home: &Path) -> Result<[Vec<Command>; 2]> {
        let (mut ports, mut commands) = (Ports::default(), [Vec::new(), Vec::new()]);
        let balancer = Regex::new(r"//[\d.]+:")?;
        for (node, address) in NODES.into_iter().zip(&self.addresses) {
            let (files, node_home) = (self.folder.join(node), home.join(node));
            fs::create_dir(&node_home)?;
            let admin = fs::read_to_string(files.join("admin.conf"))?;
            let admin = balancer.replace(&admin, format!("//{address}:"));
            fs::write(node_home.join("admin.conf"), ports.moved(&admin, address)?)?;
            for name in ["controller-manager.conf", "scheduler.conf"] {
                fs::write(node_home.join(name), ports.moved(&fs::read_to_string(files.join(name))?, address)?)?;
            }
            std::os::unix::fs::symlink(files.join("pki"), node_home.join("pki"))?;
            for program in SERVERS.into_iter().chain(CONTROLLERS) {
                let mut command = Command::new(self.folder.join(program));
                for flag in &self.flags[&(node, program)] {
                    command.arg(ports.moved(&flag.replace("/etc/kubernetes/", "").replace("/var/lib/", ""), address)?);
                }
                if program != "etcd" {
                    let socket = format!("{address}:{}", if program == "kube-apiserver" { "6443" } else { program });
                    command.args(["--bind-address=127.0.0.1", &format!("--secure-port={}", ports.of(&socket)?)]);
                }
                if program == "kube-controller-manager" {
                    // It would make this folder under /usr.
                    command.arg("--flex-volume-plugin-dir=plugins");
                }
                let log = File::create(node_home.join(format!("{program}.log")))?;
                command.current_dir(&node_home).env_clear().stdout(log.try_clone()?).stderr(log);
                commands[usize::from(CONTROLLERS.contains(&program))].push(command);
            }
        }
        Ok(commands)
    }
}

struct Processes<'a>(Vec<(&'a mut Command, KillOnDrop)>);

impl<'a> Processes<'a> {
    fn start(&mut self, commands: &'a mut [Command]) -> Result<()> {
        for command in commands {
            let process = KillOnDrop(command.spawn()?);
            self.0.push((command, process));
        }
        Ok(())
    }

    /// Starts again what exits, as an agent does: apiservers that boot together race, and the loser exits.
    async fn until(&mut self, check: impl AsyncFn() -> Result<()>) -> Result<()> {
        while check().await.is_err() {
            for (command, process) in &mut self.0 {
                if process.0.try_wait()?.is_some() {
                    *process = KillOnDrop(command.spawn()?);
                }
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

/// In the native driver's order. Returns when the leaders were elected, and when two workloads had their pods.
async fn boot(home: &Path, [servers, controllers]: &mut [Vec<Command>; 2]) -> Result<[f64; 2]> {
    let mut clients = Vec::new();
    for node in NODES {
        let file = Kubeconfig::read_from(home.join(node).join("admin.conf"))?;
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
        config.proxy_url = None;
        clients.push(Client::try_from(config)?);
    }
    let (began, mut processes, client) = (Instant::now(), Processes(Vec::new()), &clients[0]);
    processes.start(servers)?;
    for client in &clients {
        let is_ready =
            async || Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await.map(drop)?);
        processes.until(is_ready).await?;
    }
    processes.start(controllers)?;
    for name in CONTROLLERS {
        let leases = Api::<Lease>::namespaced(client.clone(), "kube-system");
        processes
            .until(async || {
                leases.get(name).await?.spec.and_then(|spec| spec.holder_identity).context("none").map(drop)
            })
            .await?;
    }
    let elected = began.elapsed().as_secs_f64();
    let create = Default::default();
    Api::<Deployment>::default_namespaced(client.clone()).create(&create, &workload("web")?).await?;
    Api::<StatefulSet>::default_namespaced(client.clone()).create(&create, &workload("store")?).await?;
    let have_pods = async || {
        ensure!(Api::<Pod>::default_namespaced(client.clone()).list(&Default::default()).await?.items.len() == 2);
        Ok(())
    };
    processes.until(have_pods).await?;
    Ok([elected, began.elapsed().as_secs_f64()])
}

fn workload<T: serde::de::DeserializeOwned>(name: &str) -> Result<T> {
    let (labels, containers) = (json!({"app": name}), json!([{"name": name, "image": "none"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    Ok(serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec}))?)
}
