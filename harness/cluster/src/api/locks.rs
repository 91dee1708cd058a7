//! The objects that leader elections are held on: Leases, and the Endpoints and ConfigMaps of releases before 1.24.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::api::core::v1::{ConfigMap, Endpoints};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use serde::Deserialize;

use rollproof_core::component::Component;
use rollproof_core::history::{Lease, Lock};

use super::AdminApi;

const RECORD_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";
const OLDER: [Lock; 2] = [Lock::Endpoints, Lock::ConfigMap];

/// Which Endpoints and ConfigMaps are read beside a Lease.
#[derive(Clone)]
pub enum OlderLocks {
    These(Vec<Lock>),
    /// The candidates' flags are not known.
    AnyIfNoLease,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LeaderElectionRecord {
    holder_identity: String,
    lease_duration_seconds: u32,
    renew_time: Option<Time>,
}

/// `endpointsleases` and `configmapsleases` keep the Lease up to date too.
fn older_lock(argv: &[String]) -> Option<Lock> {
    match argv.iter().rev().find_map(|argument| argument.strip_prefix("--leader-elect-resource-lock="))? {
        "endpoints" => Some(Lock::Endpoints),
        "configmaps" => Some(Lock::ConfigMap),
        _ => None,
    }
}

impl AdminApi {
    /// Those that the instances of `component` were started with.
    pub fn older_locks(&self, component: Component) -> OlderLocks {
        let nodes = self.nodes.with(component).into_iter().filter_map(|node| self.nodes.get(node).ok());
        let used: Vec<_> = nodes.filter_map(|node| older_lock(&node.process(component).argv)).collect();
        OlderLocks::These(OLDER.into_iter().filter(|lock| used.contains(lock)).collect())
    }

    /// The identity in a lock of kube-system. Of several with that name, in the one that was renewed last.
    pub async fn holder_of(&self, name: &str) -> Result<String> {
        let component = Component::ELECTING.into_iter().find(|component| component.name() == name);
        let older = &component.map_or(OlderLocks::AnyIfNoLease, |component| self.older_locks(component));
        let read = |client| async move { read_in_kube_system(&client, name, older).await };
        let locks = self.through_any_apiserver(Duration::from_secs(2), read).await?;
        let held = locks.into_iter().filter(|lock| lock.holder.is_some()).max_by_key(|lock| lock.renewed);
        held.and_then(|lock| Some(lock.holder?.to_string())).with_context(|| format!("nobody holds {name}"))
    }
}

pub async fn read_in_kube_system(client: &Client, name: &str, older: &OlderLocks) -> Result<Vec<Lease>> {
    let lease = Api::<coordination::Lease>::namespaced(client.clone(), "kube-system").get_opt(name).await?;
    with_older(client, "kube-system", name, lease, older).await
}

/// A sample of each lock that exists, or else one of a Lease that nobody holds.
pub async fn with_older(
    client: &Client,
    namespace: &str,
    name: &str,
    lease: Option<coordination::Lease>,
    older: &OlderLocks,
) -> Result<Vec<Lease>> {
    let (locks, is_guess) = match older {
        OlderLocks::These(locks) => (&locks[..], false),
        OlderLocks::AnyIfNoLease => (if lease.is_none() { &OLDER[..] } else { &[][..] }, true),
    };
    let mut samples = Vec::new();
    for lock in locks {
        match metadata(client.clone(), namespace, name, *lock).await {
            Err(kube::Error::Api(status)) if status.code == 403 && is_guess => {}
            found => samples.extend(found?.and_then(|metadata| of_record(name, *lock, &metadata))),
        }
    }
    if lease.is_some() || samples.is_empty() {
        samples.insert(0, of_lease(name, lease));
    }
    Ok(samples)
}

async fn metadata(client: Client, namespace: &str, name: &str, lock: Lock) -> kube::Result<Option<ObjectMeta>> {
    Ok(if lock == Lock::Endpoints {
        Api::<Endpoints>::namespaced(client, namespace).get_opt(name).await?.map(|found| found.metadata)
    } else {
        Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(|found| found.metadata)
    })
}

fn of_record(name: &str, lock: Lock, metadata: &ObjectMeta) -> Option<Lease> {
    let record: LeaderElectionRecord =
        serde_json::from_str(metadata.annotations.as_ref()?.get(RECORD_ANNOTATION)?).ok()?;
    Some(Lease {
        name: name.into(),
        lock,
        holder: Some(record.holder_identity).filter(|holder| !holder.is_empty()).map(Into::into),
        renewed: record.renew_time.map_or(0, |time| time.0.as_microsecond()),
        seconds: record.lease_duration_seconds,
    })
}

fn of_lease(name: &str, lease: Option<coordination::Lease>) -> Lease {
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    Lease {
        name: name.into(),
        lock: Lock::Lease,
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()).map(Into::into),
        renewed: spec.renew_time.map_or(0, |time| time.0.as_microsecond()),
        seconds: spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_with_a_leader_record_is_a_lock() {
        let record = r#"{"holderIdentity":"cp-1_a","leaseDurationSeconds":15,"renewTime":"1970-01-01T00:00:02Z"}"#;
        let annotated =
            |key: &str| ObjectMeta { annotations: Some([(key.into(), record.into())].into()), ..Default::default() };
        let lock = of_record("a", Lock::Endpoints, &annotated(RECORD_ANNOTATION)).unwrap();
        assert_eq!((lock.holder, lock.renewed, lock.seconds), (Some("cp-1_a".into()), 2_000_000, 15));
        assert_eq!(of_record("a", Lock::Endpoints, &annotated("other")), None);
    }

    #[test]
    fn an_ordinary_cluster_is_asked_for_leases_alone() {
        let lock = |value: &str| older_lock(&[format!("--leader-elect-resource-lock={value}")]);
        assert_eq!([older_lock(&[]), lock("leases"), lock("endpointsleases")], [None; 3]);
        assert_eq!([lock("endpoints"), lock("configmaps")], OLDER.map(Some));
    }
}
