//! One container, and what its agent reports.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

use super::link::Link;
use super::{Cluster, Logs};
use crate::agent::protocol::{Order, Reply, Report};
use crate::component::Component;
use crate::engine::ContainerSpec;
use crate::history::{Event, Recorder};
use crate::node::{NodeName, Slot};

const DISK: (&str, u64) = ("/var/lib", 1 << 30);

/// The last byte of a node's address. It follows from the name, so no node ever inherits another's address.
pub fn host_number(node: NodeName) -> u8 {
    match node {
        NodeName::Balancer => 2,
        NodeName::ControlPlane(number) | NodeName::Member(number) => number.saturating_add(10),
        NodeName::Worker(number) => number.saturating_add(130),
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Process {
    pub unasked_exits: usize,
}

pub struct Node {
    name: NodeName,
    link: Mutex<Option<Link>>,
    processes: watch::Sender<HashMap<Component, Process>>,
    pub(super) etcd: tokio::sync::OnceCell<etcd_client::Client>,
    pub(super) admin: tokio::sync::OnceCell<kube::Client>,
}

impl Node {
    pub(super) async fn create(cluster: &Cluster, name: NodeName) -> Result<Arc<Self>> {
        // A shell as the first process reaps the orphans that a container runtime leaves.
        let reaper = ["sh", "-c", "\"$@\" agent; exit $?", "sh"].map(String::from);
        let spec = ContainerSpec {
            hostname: name.to_string(),
            image: cluster.shelves.0.image.clone(),
            command: reaper.into_iter().chain(cluster.shelves.0.agent_command.clone()).collect(),
            host: host_number(name),
            shelves: cluster.shelves.mounts(),
            disk: (DISK.0.to_owned(), DISK.1),
            capabilities: &[],
        };
        let stdio = cluster.sandbox.start(spec).await?;
        let processes = watch::Sender::default();
        let listener = Listener {
            node: name,
            recorder: cluster.recorder.clone(),
            logs: cluster.logs.clone(),
            processes: processes.clone(),
            lost: cluster.lost.clone(),
        };
        let link = Mutex::new(Some(Link::new(stdio, move |report| listener.hear(report))));
        Ok(Arc::new(Self { name, link, processes, etcd: Default::default(), admin: Default::default() }))
    }

    pub async fn order(&self, order: Order) -> Result<Reply> {
        let reply = self.link.lock().as_ref().map(|link| link.order(order));
        reply.with_context(|| format!("{} is down", self.name))?.await.with_context(|| self.name)
    }

    /// Completes once `component` is as `wanted`. The caller sets the deadline.
    pub async fn process_becomes(&self, component: Component, wanted: impl Fn(Process) -> bool) {
        let mut processes = self.processes.subscribe();
        let _ = processes.wait_for(|all| wanted(all.get(&component).copied().unwrap_or_default())).await;
    }

    pub(super) async fn release(&self, kept: bool) {
        if kept {
            let _ = self.order(Order::Outlive).await;
        }
        *self.link.lock() = None;
    }
}

struct Listener {
    node: NodeName,
    recorder: Recorder,
    logs: Arc<Logs>,
    processes: watch::Sender<HashMap<Component, Process>>,
    lost: Arc<SetOnce<NodeName>>,
}

impl Listener {
    fn hear(&self, report: Option<Report>) {
        let slot = |component| Slot::new(self.node, component);
        match report {
            Some(Report::Log { component, text }) => self.logs.append(slot(component), &text),
            Some(Report::Started { component, pid }) => {
                self.logs.append(slot(component), "");
                self.recorder.record(Event::ProcessStarted { slot: slot(component), pid });
            }
            Some(Report::Exited { component, exit, asked }) => {
                self.recorder.record(Event::ProcessExited { slot: slot(component), exit, asked });
                self.processes
                    .send_modify(|all| all.entry(component).or_default().unasked_exits += usize::from(!asked));
            }
            Some(Report::Reply { .. }) => {}
            None => {
                self.recorder.record(Event::NodeLost { node: self.node });
                let _ = self.lost.set(self.node);
            }
        }
    }
}
