//! Asks a component whether it is ready, and which version it is.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::Api;

use rollproof_agent::net::{Call, Exchange};
use rollproof_agent::wait::{until, within};
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Health, NotReady};
use rollproof_core::log_line::shape;
use rollproof_core::node::Slot;
use rollproof_core::text::{cause, seconds};
use rollproof_core::version::{Running, VersionInfo};

use super::Cluster;
use crate::api::is_ready;
use crate::network::API_PORT;
use crate::{etcd, vault};

pub(super) const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
const TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) fn https_port(component: Component) -> u16 {
    match component {
        Component::ControllerManager => 10257,
        Component::Scheduler => 10259,
        Component::Kubelet => 10250,
        Component::Etcd => etcd::CLIENT_PORT,
        Component::Vault => vault::PORT,
        _ => API_PORT,
    }
}

impl Cluster {
    /// Reads a page from the component's own HTTPS port.
    pub async fn fetch(&self, slot: Slot, path: &str) -> Result<String> {
        let client = match slot.component {
            Component::Controller => return self.controller_metrics(slot.node).await,
            Component::Etcd => &self.pki.etcd_client,
            Component::Apiserver => &self.pki.admin_client,
            // As with a kubelet's probes. These may make their own certificates.
            _ => &self.pki.insecure_admin_client,
        };
        let server = &self.network.server(slot.node, https_port(slot.component));
        client.once(server, &Call::get(path, TIMEOUT)).await.text()
    }

    /// A cheap request, for the certificate and the date that come with any answer.
    pub(crate) async fn ping(&self, slot: Slot, server_name: Option<&'static str>) -> Exchange {
        let (client, path) = match slot.component {
            Component::Etcd => (&self.pki.insecure_etcd_client, "/version"),
            _ => (&self.pki.insecure_admin_client, "/healthz/ping"),
        };
        let server = &self.network.server(slot.node, https_port(slot.component));
        client.once(server, &Call { server_name, ..Call::get(path, TIMEOUT) }).await
    }

    pub async fn check_ready(&self, slot: Slot) -> Result<()> {
        self.ask_ready(slot).await.inspect_err(|error| {
            let why = cause(error);
            self.recorder
                .record_sparingly(("not ready", slot), shape(&why), |_| Event::NotReady(NotReady { slot, why }));
        })
    }

    /// For a component that is given up on.
    pub fn record_last_lines(&self, slot: Slot) {
        if let Ok(node) = self.nodes.get(slot.node) {
            node.record_last_lines(slot.component);
        }
    }

    async fn ask_ready(&self, slot: Slot) -> Result<()> {
        match slot.component {
            // A linearizable read needs a leader and a quorum.
            Component::Etcd => within(TIMEOUT, self.etcd.client(slot.node).await?.get("health", None)).await.map(drop),
            Component::Apiserver => self.fetch(slot, "/readyz").await.map(drop),
            Component::Controller => self.check_controller_ready(slot.node).await,
            Component::NodeAgent => self.ask_node_agent(slot.node).await.map(drop),
            Component::Keepalived => {
                self.nodes.get(slot.node)?.process(slot.component).pid.map(drop).context("it does not run")
            }
            Component::Vault => self.vault.is_sealed().await.map(drop),
            Component::Mariadb => self.vault.check_database().await,
            Component::Haproxy => self.balancer.serving().await.map(drop),
            Component::Containerd => {
                let socket = self.provisioner_of(slot.node).map_or(CONTAINERD_SOCKET, |it| it.containerd_socket());
                self.nodes
                    .get(slot.node)?
                    .run("ctr --address \"$1\" --connect-timeout 2s version", &[socket])
                    .await
                    .map(drop)
            }
            Component::Kubelet => {
                self.fetch(slot, "/healthz").await?;
                let name = &slot.node.to_string();
                let read = |client| async move { Ok(Api::<Node>::all(client).get(name).await?) };
                let node = self.admin.through_any_apiserver(TIMEOUT, read).await?;
                // A Node stays Ready across a quick restart, so its version shows whether the new kubelet has spoken.
                let told =
                    node.status.as_ref().and_then(|status| status.node_info.as_ref()?.kubelet_version.parse().ok());
                ensure!(is_ready(&node) && told == self.builds.version(slot).ok(), "its Node is not Ready");
                Ok(())
            }
            _ => self.fetch(slot, "/healthz").await.map(drop),
        }
    }

    pub async fn wait_ready(&self, slot: Slot, limit: Duration) -> Result<()> {
        until(limit, || self.check_ready(slot))
            .await
            .inspect_err(|_| self.record_last_lines(slot))
            .with_context(|| format!("{slot} was not ready after {}", seconds(limit)))
    }

    pub async fn health(&self, slot: Slot) -> Health {
        let report = async {
            self.check_ready(slot).await?;
            self.reported_version(slot).await
        };
        match report.await {
            Ok(version) => Health { slot, version, not_ready: None },
            Err(error) => Health { slot, version: None, not_ready: Some(cause(&error)) },
        }
    }

    async fn reported_version(&self, slot: Slot) -> Result<Option<Running>> {
        let text = match slot.component {
            Component::Etcd => Some(self.etcd.status(slot.node).await?.version().to_owned()),
            Component::Apiserver => {
                return Ok(Some(serde_json::from_str::<VersionInfo>(&self.fetch(slot, "/version").await?)?.into()));
            }
            _ => match build_info_version(&self.fetch(slot, "/metrics").await?) {
                Some(version) => Some(version.to_owned()),
                // A scheduler before 1.19 has no such metric, so the executable that is running is asked.
                None => {
                    let node = self.nodes.get(slot.node)?;
                    let pid = node.process(slot.component).pid.context("it has exited")?.to_string();
                    node.run("/proc/$1/exe --version", &[&pid]).await?.split_whitespace().last().map(str::to_owned)
                }
            },
        };
        Ok(text.and_then(|text| text.parse().ok()))
    }

    /// In whole seconds: the `Date` of its answer, even of a refusal.
    pub async fn reported_time(&self, slot: Slot) -> Result<SystemTime> {
        let date = match slot.component {
            Component::NodeAgent => {
                return Ok(SystemTime::UNIX_EPOCH + Duration::from_secs(self.ask_node_agent(slot.node).await?.time));
            }
            Component::Controller => self.controller_date(slot.node).await?,
            _ => {
                let answer = self.ping(slot, None).await;
                answer.date.with_context(|| answer.outcome.to_string())?
            }
        };
        httpdate::parse_http_date(date.trim()).context("its answer has no date")
    }
}

/// The other components have no `/version`. The label was `gitVersion` until 1.19.
fn build_info_version(metrics: &str) -> Option<&str> {
    let line = metrics.lines().find(|line| line.starts_with("kubernetes_build_info{"))?;
    let (_, value) = line.split_once("git_version=\"").or_else(|| line.split_once("gitVersion=\""))?;
    value.split('"').next()
}
