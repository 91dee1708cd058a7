//! Approves a kubelet's serving CSR if the kubelet itself made it, and its node has a Machine.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::{interval, sleep};

use rollproof_core::history::{Csr, CsrKind, CsrState};
use rollproof_core::text::cause;
use rollproof_core::value::stand_in::{MACHINE_GROUP, MachineApprover};

use crate::csr;
use crate::wait::within;

const CALL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
const WATCH_SECONDS: u32 = 30;

struct Approver {
    settings: MachineApprover,
    client: Client,
    /// The names of the CSRs that are yet to be decided.
    queue: BTreeSet<String>,
    /// The ids of those that were ever queued.
    seen: BTreeSet<String>,
}

pub async fn run(settings: MachineApprover) -> Result<()> {
    let client = Client::try_default().await?;
    let mut approver = Approver { settings, client, queue: BTreeSet::new(), seen: BTreeSet::new() };
    loop {
        if let Err(error) = approver.list_and_watch().await {
            tracing::warn!("cannot watch CSRs: {}", cause(&error));
            sleep(RETRY).await;
        }
    }
}

impl Approver {
    fn api(&self, group: &str, version: &str, kind: &str) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)))
    }

    async fn list_and_watch(&mut self) -> Result<()> {
        for version in csr::VERSIONS {
            let csrs = self.api("certificates.k8s.io", version, "CertificateSigningRequest");
            let listed = match tokio::time::timeout(CALL, csrs.list(&ListParams::default())).await? {
                Err(kube::Error::Api(status)) if status.code == 404 => continue,
                listed => listed?,
            };
            listed.items.iter().for_each(|object| self.notice(object));
            let from = listed.metadata.resource_version.unwrap_or_default();
            return within(Duration::from_secs(WATCH_SECONDS.into()) + CALL, self.watch(&csrs, &from)).await;
        }
        bail!("the cluster serves no CSRs")
    }

    async fn watch(&mut self, csrs: &Api<DynamicObject>, from: &str) -> Result<()> {
        let mut events = csrs.watch(&WatchParams::default().timeout(WATCH_SECONDS), from).await?.boxed();
        let mut retries = interval(RETRY);
        loop {
            tokio::select! {
                event = events.try_next() => match event? {
                    Some(WatchEvent::Added(object)) => self.notice(&object),
                    Some(WatchEvent::Error(status)) => bail!(status.message),
                    Some(_) => continue,
                    None => return Ok(()),
                },
                _ = retries.tick() => {}
            }
            for name in self.queue.clone() {
                match within(CALL, self.decide(csrs, &name)).await {
                    Ok(()) => drop(self.queue.remove(&name)),
                    Err(error) => tracing::warn!("{name} will be tried again: {}", cause(&error)),
                }
            }
        }
    }

    fn notice(&mut self, object: &DynamicObject) {
        if self.seen.insert(object.uid().unwrap_or_default()) {
            self.queue.insert(object.name_any());
        }
    }

    /// An error keeps it in the queue.
    async fn decide(&self, csrs: &Api<DynamicObject>, name: &str) -> Result<()> {
        let mut object = serde_json::to_value(csrs.get_opt(name).await?)?;
        let is_open = |csr: &Csr| (csr.kind, csr.state) == (CsrKind::Serving, CsrState::Pending);
        let Some(node) = csr::read(&object).filter(is_open).map(|csr| csr.node) else { return Ok(()) };
        if object["spec"]["username"] != format!("system:node:{node}") {
            tracing::info!("{name} is not approved: {node} did not make it");
        } else if self.api(MACHINE_GROUP, "v1", "Machine").get_opt(&node).await?.is_some() {
            object["status"] =
                json!({"conditions": [{"type": "Approved", "status": "True", "reason": "MachineFound"}]});
            let approved: DynamicObject = serde_json::from_value(object)?;
            csrs.replace_subresource("approval", name, &PostParams::default(), &approved).await?;
            tracing::info!("{name} is approved for {node}");
        } else {
            tracing::info!("{name} is not approved: there is no Machine {node}");
            anyhow::ensure!(!self.settings.look_again, "its Machine may yet come");
        }
        Ok(())
    }
}
