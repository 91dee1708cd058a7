//! Reads and writes, on new and on kept connections, through the balancer and to each apiserver.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::ListParams;

use rollproof_agent::net::Call;
use rollproof_agent::wait::until;
use rollproof_core::history::{Audit, Event, Moment};
use rollproof_core::node::NodeName;

use super::access::{ApiAccess, Purpose, Session};
use super::prober::{Prober, ProberShared, call};
use super::{ConfigMaps, READ_BACK_TIMEOUT, Tasks, ranges};

pub const NAMESPACE: &str = "rollproof";
pub const READ_OBJECT: &str = "probe";
const READS_AT_ONCE: usize = 8;

/// With no resource version, a read goes to etcd and not to a cache.
pub fn read_call(config_maps: &ConfigMaps) -> Call {
    call(&config_maps.path(READ_OBJECT))
}

/// A write that leaves nothing new behind.
pub fn touch_call() -> Call {
    let patch = serde_json::json!({"data": {"touched": rand::random::<u32>().to_string()}});
    read_call(&ConfigMaps::in_namespace(NAMESPACE))
        .with_object(Method::PATCH, &patch)
        .with_header(http::header::CONTENT_TYPE, "application/merge-patch+json")
}

async fn list_writes(objects: &Api<ConfigMap>, written: &ConfigMaps) -> Result<Vec<u64>> {
    let (mut numbers, mut page) = (Vec::new(), ListParams::default().labels(&written.selector()).limit(5000));
    loop {
        let list = objects.list_metadata(&page).await?;
        let number = |name: &str| name.strip_prefix(&written.name("write-"))?.parse::<u64>().ok();
        numbers.extend(list.items.iter().filter_map(|object| number(object.metadata.name.as_deref()?)));
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(numbers),
        }
    }
}

/// From 1.31 on a list comes from the watch cache, which keeps what a restored etcd has lost. A read by name does not.
async fn stored_writes(objects: Api<ConfigMap>, written: &ConfigMaps) -> Result<Vec<(u64, u64)>> {
    let mut numbers = list_writes(&objects, written).await?;
    numbers.sort_unstable();
    let objects = &objects;
    let if_stored = |number| async move {
        anyhow::Ok(objects.get_opt(&written.name(&format!("write-{number}"))).await?.map(|_| number))
    };
    let stored: Vec<_> = stream::iter(numbers).map(if_stored).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(ranges(stored.into_iter().flatten().collect()))
}

pub fn start(access: Arc<dyn ApiAccess>, session: Session, tasks: &Tasks) {
    let shared =
        Arc::new(ProberShared { access: access.clone(), session, next_write: 0.into(), refused: Default::default() });
    let (mut probers, mut round) = (HashMap::<NodeName, Vec<Arc<Prober>>>::new(), 0_u64);
    tasks.every(access.periods().probes, move || {
        round += 1;
        let targets = access.servers(Purpose::AllProbes);
        probers.retain(|target, _| targets.contains(target));
        for target in targets {
            probers.entry(target).or_insert_with(|| shared.probers(target));
        }
        let due = access.servers(Purpose::Probes { round });
        due.iter().filter_map(|target| probers.get(target)).flatten().map(|prober| prober.clone().probe()).collect()
    });
}

/// For a cluster whose etcd is out of reach.
pub async fn read_back(access: &dyn ApiAccess, written: &ConfigMaps) {
    let (sent, node) = (access.recorder().now(), NodeName::Balancer);
    let read =
        || async { stored_writes(Api::namespaced(access.admin(node).await?, &written.namespace), written).await };
    // The longer the run, the more writes there are to read.
    let answer = until(READ_BACK_TIMEOUT + (sent - Moment::default()) / 4, read).await.into();
    access.recorder().record(Event::Audit(Audit { sent, node, answer }));
}
