//! Runs a script in a container that is made as a node's is.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use rollproof_agent::wait::{until, within};
use rollproof_core::text::{brief, cause};
use rollproof_core::value::Privilege;
use rollproof_engine::docker::{ContainerSpec, Disk, Sandbox, Stdio, Traffic, is_declined};
use rollproof_engine::image::RunImages;

use super::Facility;
use crate::cluster::{ISOLATE, PREPARE, WITHOUT_FIREWALL, relay_like};
use crate::network::{API_PORT, GATEWAY};
use crate::node::DISK;

const DEADLINE: Duration = Duration::from_secs(60);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(15);
const DISK_BYTES: u64 = 64 << 20;
const HOST_NUMBER: u8 = 11;

/// What it printed before we had attached would be lost, so it waits for a line. Its last line is its exit code.
const WRAPPER: &str = "read -r _; \"$@\" >/tmp/said 2>&1 </dev/null; code=$?; cat /tmp/said; printf '\\nexit %s' $code";

/// It listens until the harness has connected.
const NODE: &str = "! cat /run/isolation-errors 2>/dev/null || exit 1; port=$1; shift; \"$@\" --version
    timeout 30 busybox nc -l -p $port -e hostname || true";

fn container(hostname: String, stages: &[&[&str]], privileges: &[Privilege], images: &RunImages) -> ContainerSpec {
    let command = [&["sh", "-c", WRAPPER, "sh"][..], &stages.concat()].concat().into_iter().map(String::from);
    ContainerSpec {
        image: images.image.clone(),
        command: command.chain(images.agent_command.clone()).collect(),
        env: Vec::new(),
        host: None,
        neighbours: Vec::new(),
        mounts: vec![(images.agent.name.clone(), images.agent.mount.clone())],
        disk: Disk { owner: hostname.clone(), path: DISK, bytes: DISK_BYTES },
        privileges: privileges.iter().copied().collect(),
        hostname,
    }
}

/// What the script said last, if it failed.
async fn finish(Stdio { mut input, output }: Stdio) -> Result<Option<String>> {
    input.write_all(b"\n").await?;
    let printed = within(DEADLINE, output.try_collect::<Vec<_>>()).await?.concat();
    let printed = String::from_utf8_lossy(&printed);
    let (said, code) = printed.rsplit_once("\nexit ").context("its container ended before it did")?;
    let last = said.lines().rfind(|line| line.chars().any(char::is_alphabetic)).unwrap_or("its trial failed");
    Ok((code != "0").then(|| brief(last.trim(), 200)))
}

pub async fn failure_of(facility: Facility, sandbox: &Arc<Sandbox>, images: &RunImages) -> Result<Option<String>> {
    if let Some(why) = facility.ruled_out(sandbox.host()) {
        return Ok(Some(why.to_owned()));
    }
    let (script, privileges) = facility.trial();
    let prepare: &[&str] = if privileges.contains(&Privilege::Containers) { &["sh", "-c", PREPARE, "sh"] } else { &[] };
    // No controller can have such a name.
    let hostname = format!("Trial-{facility:?}");
    let spec = |stages, privileges| container(hostname.clone(), stages, privileges, images);
    let failure = match sandbox.start(spec(&[prepare, &["sh", "-ec", script, "sh"]], privileges)).await {
        Ok(stdio) => finish(stdio).await,
        // It is the privileges that the engine declines, if it starts the same container without them.
        Err(error) if is_declined(&error) => {
            sandbox.discard(&hostname).await?;
            sandbox.start(spec(&[], &[])).await.map(|_| Some(brief(&cause(&error), 300)))
        }
        Err(error) => Err(error),
    };
    sandbox.discard(&hostname).await?;
    failure.with_context(|| format!("cannot try the host's {}", facility.name()))
}

/// Starts a node on a private network, cut off from the host as every node is, runs rollproof in it, and connects to it.
pub async fn try_node(sandbox: &Arc<Sandbox>, images: &RunImages) -> Result<()> {
    sandbox.open(Traffic::Nodes).await?;
    let (gateway, port, hostname) = (sandbox.address(GATEWAY).to_string(), API_PORT.to_string(), "Trial");
    let stages = [&["sh", "-c", ISOLATE, "sh", &gateway][..], &WITHOUT_FIREWALL, &["sh", "-ec", NODE, "sh", &port]];
    let node = || container(hostname.to_owned(), &stages, &[Privilege::Firewall], images);
    sandbox.connect(relay_like(node(), images)).await?;
    let stdio = sandbox.start(ContainerSpec { host: Some(HOST_NUMBER), ..node() }).await?;
    let address = sandbox.connect_address((sandbox.address(HOST_NUMBER), API_PORT).into());
    let greet = || async {
        let mut answer = String::new();
        TcpStream::connect(address).await?.read_to_string(&mut answer).await?;
        ensure!(answer.trim() == hostname, "it does not answer");
        Ok(())
    };
    let works = async {
        finish(stdio).await?.map_or(Ok(()), |said| {
            Err(anyhow::anyhow!("a node does not start: {said}; it needs nftables: run `sudo modprobe nf_tables`"))
        })
    };
    let reached = async {
        let help = "cannot connect to a node; to go through the engine instead, run `export ROLLPROOF_RELAY=1`";
        until(CONNECTION_DEADLINE, greet).await.context(help)
    };
    tokio::try_join!(works, reached).map(drop)
}
