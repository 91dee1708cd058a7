//! Each etcd member's status and, where there is no Kubernetes, writes straight to each member.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{GetOptions, KeyValue};

use rollproof_agent::wait::{until, within};
use rollproof_cluster::etcd::{Etcd, member_status};
use rollproof_core::component::Component;
use rollproof_core::history::{Audit, EtcdStatus, EtcdWrite, Event};
use rollproof_core::node::NodeName;

use super::{READ_BACK_TIMEOUT, TIMEOUT, Tasks, ranges};

const STATUS_PERIOD: Duration = Duration::from_millis(250);
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const PREFIX: &str = "/rollproof/write-";
/// Keeps an answer well under gRPC's limit of 4 MiB.
const PAGE: i64 = 10_000;

pub fn start_status(etcd: &Arc<Etcd>, tasks: &Tasks) {
    let etcd = etcd.clone();
    tasks.every(STATUS_PERIOD, move || {
        etcd.nodes.with(Component::Etcd).into_iter().map(|node| ask_status(etcd.clone(), node)).collect()
    });
}

async fn ask_status(etcd: Arc<Etcd>, node: NodeName) {
    let sent = etcd.recorder.now();
    let voteless = !etcd.voters().contains(&node);
    let answer = etcd.status(node).await.map(|status| member_status(&status)).into();
    etcd.recorder.record(Event::EtcdStatus(EtcdStatus { sent, node, voteless, answer }));
}

pub fn start_writes(etcd: &Arc<Etcd>, tasks: &Tasks) {
    let (etcd, mut numbers) = (etcd.clone(), 0..);
    tasks.every(WRITE_PERIOD, move || {
        let members = etcd.nodes.with(Component::Etcd).into_iter();
        members.zip(&mut numbers).map(|(node, number)| put(etcd.clone(), node, number)).collect()
    });
}

async fn put(etcd: Arc<Etcd>, node: NodeName, write: u64) {
    let sent = etcd.recorder.now();
    let put = async {
        let response = etcd.client(node).await?.put(format!("{PREFIX}{write}"), write.to_string(), None).await?;
        anyhow::Ok(response.header().map_or(0, |header| header.revision()))
    };
    let answer = within(TIMEOUT, put).await.into();
    etcd.recorder.record(Event::EtcdWrite(EtcdWrite { sent, node, write, answer }));
}

/// Every member is asked, since one that has lost a write may be outvoted by those that have not.
pub async fn read_back(etcd: &Etcd) {
    let sent = etcd.recorder.now();
    let members = etcd.nodes.running(Component::Etcd).into_iter().filter(|node| etcd.voters().contains(node));
    let reads = members.map(|node| async move {
        let answer = until(READ_BACK_TIMEOUT, || list_writes(etcd, node)).await.into();
        etcd.recorder.record(Event::Audit(Audit { sent, node, answer }));
    });
    futures::future::join_all(reads).await;
}

async fn list_writes(etcd: &Etcd, node: NodeName) -> anyhow::Result<Vec<(u64, u64)>> {
    let (mut client, mut numbers, mut from) = (etcd.client(node).await?, Vec::new(), PREFIX.as_bytes().to_vec());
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
