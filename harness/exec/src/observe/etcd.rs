//! Each etcd member's status and, where there is no Kubernetes, writes straight to each member.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{GetOptions, KeyValue};

use rollproof_agent::wait::{until, within};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::etcd::member_status;
use rollproof_core::component::Component;
use rollproof_core::history::{Audit, EtcdStatus, EtcdWrite, Event};
use rollproof_core::node::NodeName;

use super::{AUDIT_TIMEOUT, TIMEOUT, Tasks, ranges};

const STATUS_PERIOD: Duration = Duration::from_millis(250);
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const PREFIX: &str = "/rollproof/write-";
/// Keeps an answer well under gRPC's limit of 4 MiB.
const PAGE: i64 = 10_000;

pub fn start_status(cluster: &Arc<Cluster>, tasks: &Tasks) {
    let cluster = cluster.clone();
    tasks.every(STATUS_PERIOD, move || {
        cluster.nodes.with(Component::Etcd).into_iter().map(|node| ask_status(cluster.clone(), node)).collect()
    });
}

async fn ask_status(cluster: Arc<Cluster>, node: NodeName) {
    let sent = cluster.recorder.now();
    let answer = cluster.etcd.status(node).await.map(|status| member_status(&status)).into();
    cluster.recorder.record(Event::EtcdStatus(EtcdStatus { sent, node, answer }));
}

pub fn start_writes(cluster: &Arc<Cluster>, tasks: &Tasks) {
    let (cluster, mut numbers) = (cluster.clone(), 0..);
    tasks.every(WRITE_PERIOD, move || {
        let members = cluster.nodes.with(Component::Etcd).into_iter();
        members.zip(&mut numbers).map(|(node, number)| put(cluster.clone(), node, number)).collect()
    });
}

async fn put(cluster: Arc<Cluster>, node: NodeName, write: u64) {
    let sent = cluster.recorder.now();
    let put = async {
        let response =
            cluster.etcd.client(node).await?.put(format!("{PREFIX}{write}"), write.to_string(), None).await?;
        anyhow::Ok(response.header().map_or(0, |header| header.revision()))
    };
    let answer = within(TIMEOUT, put).await.into();
    cluster.recorder.record(Event::EtcdWrite(EtcdWrite { sent, node, write, answer }));
}

/// Every member is asked, since one that has lost a write may be outvoted by those that have not.
pub async fn audit(cluster: &Cluster) {
    let sent = cluster.recorder.now();
    let members =
        cluster.nodes.running(Component::Etcd).into_iter().filter(|node| cluster.etcd.voters().contains(node));
    let audits = members.map(|node| async move {
        let answer = until(AUDIT_TIMEOUT, || list_writes(cluster, node)).await.into();
        cluster.recorder.record(Event::Audit(Audit { sent, node, answer }));
    });
    futures::future::join_all(audits).await;
}

async fn list_writes(cluster: &Cluster, node: NodeName) -> anyhow::Result<Vec<(u64, u64)>> {
    let (mut client, mut numbers, mut from) =
        (cluster.etcd.client(node).await?, Vec::new(), PREFIX.as_bytes().to_vec());
    loop {
        let page = client.get(from, Some(GetOptions::new().with_range(format!("{PREFIX}~")).with_limit(PAGE))).await?;
        numbers.extend(page.kvs().iter().filter_map(intact_number));
        match page.kvs().last().filter(|_| page.more()) {
            Some(last) => from = [last.key(), &[0]].concat(),
            None => return Ok(ranges(numbers)),
        }
    }
}

fn intact_number(entry: &KeyValue) -> Option<u64> {
    let number = entry.key_str().ok()?.strip_prefix(PREFIX)?;
    number.parse().ok().filter(|_| entry.value() == number.as_bytes())
}
