//! The containers of a node: what they are made of, and how they start and stop.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use rollproof_agent::protocol::AgentRequest;
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::Privilege;
use rollproof_engine::docker::{ContainerSpec, Disk, Stdio};
use rollproof_engine::image::RunImages;

use super::Cluster;
use crate::network::{GATEWAY, RELAY};
use crate::node::{DISK, Listener, Node};

const DISK_BYTES: u64 = 1 << 30;
/// For the largest capture, twice if it comes from a snapshot, in etcd's log and in its database.
const DISK_BYTES_OF_A_COPY: u64 = 8 << 30;
pub(crate) const ISOLATE: &str = include_str!("../../../../images/node/isolate.sh");
/// Starts a program that can neither change the node's firewall nor send packets past it.
pub(crate) const WITHOUT_FIREWALL: [&str; 2] = ["setpriv", "--bounding-set=-net_admin,-net_raw"];

pub(crate) fn relay_like(node: ContainerSpec, images: &RunImages) -> ContainerSpec {
    // No controller can have this name.
    let hostname = "Relay".to_owned();
    ContainerSpec {
        command: [images.agent_command.clone(), vec!["relay".to_owned()]].concat(),
        host: Some(RELAY),
        disk: Disk { owner: hostname.clone(), path: DISK, bytes: DISK_BYTES },
        hostname,
        privileges: BTreeSet::new(),
        ..node
    }
}

impl Cluster {
    pub(crate) fn container(&self, name: NodeName) -> ContainerSpec {
        // A shell as the first process reaps the orphans that a container runtime leaves.
        let reaper = ["sh", "-c", "\"$@\" agent; exit $?", "sh"].map(String::from);
        let for_pods =
            (name.runs(Component::Containerd) && !self.spec.has_node_image(name)).then_some(Privilege::Containers);
        let database_image = self.builds.images().database_image.clone().filter(|_| name == NodeName::Database);
        let mut privileges = BTreeSet::from_iter(self.needs.privileges.iter().copied().chain(for_pods));
        // Every node needs it for as long as it takes to isolate itself.
        let gives_it_up = privileges.insert(Privilege::Firewall) && for_pods.is_none();
        let gateway = self.sandbox.address(GATEWAY).to_string();
        let isolate = ["sh", "-c", ISOLATE, "sh", &gateway].into_iter();
        let isolate = isolate.chain(WITHOUT_FIREWALL.into_iter().filter(|_| gives_it_up)).map(String::from);
        ContainerSpec {
            hostname: name.to_string(),
            image: database_image.unwrap_or_else(|| self.builds.images().image.clone()),
            command: isolate.chain(reaper).chain(self.builds.images().agent_command.clone()).collect(),
            env: self.environment_of(name),
            host: Some(self.network.host_number(name)),
            neighbours: self
                .needs
                .nodes
                .iter()
                .map(|node| (node.to_string(), self.network.host_number(*node)))
                .collect(),
            mounts: self.builds.binaries.mounts(),
            disk: Disk {
                owner: name.to_string(),
                path: DISK,
                bytes: if self.spec.capture.is_some() { DISK_BYTES_OF_A_COPY } else { DISK_BYTES },
            },
            privileges,
        }
    }

    /// What goes before a user's program on `node`, whose faults may have kept the right to change its firewall.
    pub fn confinement_on(&self, node: NodeName) -> Vec<String> {
        WITHOUT_FIREWALL.into_iter().filter(|_| !self.spec.has_kubelet(node)).map(String::from).collect()
    }

    pub(super) async fn create_node(&self, name: NodeName) -> Result<Arc<Node>> {
        let listener = Listener::new(name, &self.spec, self.recorder.clone(), self.logs.clone(), self.lost.clone());
        let node = Arc::new(Node::new(name, self.spec.has_node_image(name), listener));
        self.come_up(&node, self.sandbox.start(self.container(name)).await?).await?;
        Ok(node)
    }

    /// Attaches to a container that has just started.
    pub(super) async fn come_up(&self, node: &Node, stdio: Stdio) -> Result<()> {
        node.attach(stdio);
        let isolated = node.run_in_base("! cat /run/isolation-errors 2>/dev/null", &[]).await;
        isolated.context("cannot keep a node from connecting to the host; the engine's kernel needs nftables")?;
        self.start_image_container(node).await?;
        node.resume().await
    }

    async fn start_image_container(&self, node: &Node) -> Result<()> {
        if let Some(provisioner) = self.provisioner_of(node.name) {
            node.attach_image_container(
                self.sandbox.start_image_container(self.node_image_container(provisioner, node.name)?).await?,
            );
        } else if let Some(container) = self.controller_container(node.name) {
            node.attach_image_container(self.sandbox.start_image_container(container).await?);
            node.request(AgentRequest::Write(self.files_of(node.name)?)).await?;
        }
        Ok(())
    }

    /// Stops the node's image container, if it has one, and then lets `end` stop its base container.
    pub(super) async fn take_down(&self, name: NodeName, end: impl Future<Output = Result<()>>) -> Result<()> {
        let end_both = |has_image_container| async move {
            match (has_image_container, self.provisioner_of(name)) {
                (true, Some(_)) => self.sandbox.kill_image_container(&name.to_string()).await?,
                (true, None) => self.sandbox.discard_image_container(&name.to_string(), &[]).await?,
                (false, _) => {}
            }
            end.await
        };
        self.nodes.get(name)?.go_down(end_both).await
    }
}
