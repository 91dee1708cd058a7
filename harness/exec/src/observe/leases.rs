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
use tokio::time::{MissedTickBehavior, interval};

use rollproof_agent::wait::{until, within};
use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Lease, Leases, Lock};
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
    let (mut ticks, mut failures) = (interval(PERIOD), 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let (sent, servers) = (recorder.now(), access.servers(Purpose::Leases));
        let server = servers.get(failures % servers.len().max(1)).copied();
        let client = async { access.admin(server.context("there is no apiserver")?).await };
        let answer = within(Leases::TIMEOUT, async { read(client.await?, &others).await }).await;
        failures += usize::from(answer.is_err());
        recorder.record(Event::Leases(Leases { sent, answer: answer.into() }));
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
        for lease in within(Leases::TIMEOUT, read(cluster.admin.client(server).await?, others)).await? {
            ensure!(lease.holder.is_some() || !elects(&lease.name), "{} has no leader", lease.name);
        }
        Ok(())
    };
    until(cluster.spec.start_timeout.0, elected).await.context("the cluster did not come up")
}

pub async fn read(client: Client, others: &Others) -> Result<Vec<Lease>> {
    let client = &client;
    let leases: Api<api::Lease> = Api::namespaced(client.clone(), "kube-system");
    let read_one = |component: Component| {
        let leases = leases.clone();
        async move { anyhow::Ok(sample(component.name(), leases.get_opt(component.name()).await?)) }
    };
    let read_others = |(namespace, names): (String, Vec<String>)| async move {
        let leases: Api<api::Lease> = Api::namespaced(client.clone(), &namespace);
        let listed = leases.list(&ListParams::default()).await?.items.into_iter();
        let found: HashMap<_, _> = listed.map(|lease| (lease.name_any(), lease)).collect();
        anyhow::Ok(names.iter().map(|name| sample(name, found.get(name).cloned())).collect::<Vec<_>>())
    };
    let (control_plane, others) = tokio::try_join!(
        try_join_all(Component::ELECTING.map(read_one)),
        try_join_all(others.clone().into_iter().map(read_others))
    )?;
    Ok([control_plane, others.concat()].concat())
}

fn sample(name: &str, lease: Option<api::Lease>) -> Lease {
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    Lease {
        name: name.into(),
        lock: Lock::Lease,
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()).map(Into::into),
        renewed: spec.renew_time.map_or(0, |time| time.0.as_microsecond()),
        seconds: spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(0),
    }
}
