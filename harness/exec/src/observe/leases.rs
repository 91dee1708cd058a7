//! Who holds each leader's lease, and whether it is renewed.
//!
//! This observer is an administrator, and goes to whichever apiserver answers: it is there to see whether others can
//! renew, so it must get through when they cannot.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1 as api;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use rollproof_agent::wait::{until, within};
use rollproof_cluster::api::locks::{self, OlderLocks};
use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Lease, Leases};
use rollproof_core::node::Slot;
use rollproof_scenario::Scenario;

use super::access::{ApiAccess, Purpose};
use crate::load;

const PERIOD: Duration = Duration::from_millis(250);

/// The names of leases, by their namespace.
type Others = BTreeMap<String, Vec<String>>;

pub fn beyond_the_control_plane(scenario: &Scenario) -> Others {
    let mut others = Others::new();
    for load in &scenario.load {
        others.entry(load::NAMESPACE.into()).or_default().extend(load.leases());
    }
    for controller in scenario.cluster.controllers.values() {
        if let Some(lease) = &controller.lease {
            others.entry(controller.namespace().into()).or_default().push(lease.clone());
        }
    }
    others
}

/// After a failure, it goes to the next apiserver.
pub async fn poll(access: Arc<dyn ApiAccess>, others: Others) {
    let recorder = access.recorder();
    let mut failures = 0;
    loop {
        let (sent, servers) = (recorder.now(), access.servers(Purpose::Leases));
        let server = servers.get(failures % servers.len().max(1)).copied();
        let client = async { access.admin(server.context("there is no apiserver")?).await };
        let answer = within(Leases::TIMEOUT, async { read(&*access, client.await?, &others).await }).await;
        failures += usize::from(answer.is_err());
        recorder.record(Event::Leases(Leases { sent, answer: answer.into() }));
        recorder.sleep_until(sent + PERIOD).await;
    }
}

/// A cluster is up once every component that elects a leader has one.
pub async fn wait_for_leaders(cluster: &Cluster, others: &Others) -> Result<()> {
    let elects = |name: &str| {
        let slots = cluster.builds.layout().builds.into_keys().filter(|slot: &Slot| slot.component.name() == name);
        others.values().flatten().any(|lease| lease == name)
            || slots.into_iter().any(|slot| cluster.elects_leader(slot))
    };
    let elected = || async {
        let server = cluster.nodes.with(Component::Apiserver).first().copied().context("there is no apiserver")?;
        let locks = within(Leases::TIMEOUT, read(cluster, cluster.admin.client(server).await?, others)).await?;
        for Lease { name, .. } in &locks {
            let is_held = locks.iter().any(|lock| lock.name == *name && lock.holder.is_some());
            ensure!(is_held || !elects(name), "{name} has no leader");
        }
        Ok(())
    };
    until(cluster.spec.start_timeout.0, elected).await.context("the cluster did not come up")
}

pub async fn read(access: &dyn ApiAccess, client: Client, others: &Others) -> Result<Vec<Lease>> {
    let client = &client;
    let read_one = |component: Component| async move {
        locks::read_in_kube_system(client, component.name(), &access.older_locks(component)).await
    };
    let read_others = |(namespace, names): (String, Vec<String>)| async move {
        let leases: Api<api::Lease> = Api::namespaced(client.clone(), &namespace);
        let listed = leases.list(&ListParams::default()).await?.items.into_iter();
        let found: HashMap<_, _> = listed.map(|lease| (lease.name_any(), lease)).collect();
        let older = if namespace == load::NAMESPACE { OlderLocks::These(Vec::new()) } else { OlderLocks::AnyIfNoLease };
        let mut samples = Vec::new();
        for name in &names {
            samples.extend(locks::with_older(client, &namespace, name, found.get(name).cloned(), &older).await?);
        }
        anyhow::Ok(samples)
    };
    let (control_plane, others) = tokio::try_join!(
        try_join_all(Component::ELECTING.map(read_one)),
        try_join_all(others.clone().into_iter().map(read_others))
    )?;
    Ok([control_plane.concat(), others.concat()].concat())
}
