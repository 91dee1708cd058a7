//! Each etcd member's status and, where there is no Kubernetes, writes straight to each member. Writes are read back here too.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use etcd_client::{GetOptions, KeyValue};

use rollproof_agent::wait::{until, within};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::etcd::{Etcd, member_status};
use rollproof_core::component::Component;
use rollproof_core::history::{Audit, EtcdStatus, EtcdWrite, Event};
use rollproof_core::node::NodeName;

use super::{READ_BACK_TIMEOUT, TIMEOUT, Tasks, ranges};

const STATUS_PERIOD: Duration = Duration::from_millis(250);
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const PREFIX: &str = "/rollproof/write-";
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

pub async fn read_back(etcd: &Etcd) {
    read_back_under(etcd, PREFIX, |entry, number| entry.value() == number.as_bytes()).await;
}

/// From 1.31 on an apiserver lists from its watch cache, which keeps what a restored etcd has lost.
pub async fn read_back_config_maps(cluster: &Cluster, namespace: &str) {
    let apiservers = cluster.nodes.with(Component::Apiserver).into_iter();
    let mut arguments = apiservers
        .filter_map(|node| cluster.nodes.get(node).ok())
        .flat_map(|node| node.process(Component::Apiserver).argv);
    let root = arguments.find_map(|argument| Some(argument.split_once("etcd-prefix=")?.1.trim_matches('/').to_owned()));
    let root = Path::new("/").join(root.as_deref().unwrap_or("registry"));
    let prefix = root.join(format!("configmaps/{namespace}/write-")).display().to_string();
    read_back_under(&cluster.etcd, &prefix, |_, _| true).await;
}

/// Whether an entry is what the write with this number left.
type IsIntact = fn(&KeyValue, &str) -> bool;

/// Every member is asked, since one that has lost a write may be outvoted by those that have not.
async fn read_back_under(etcd: &Etcd, prefix: &str, is_intact: IsIntact) {
    let sent = etcd.recorder.now();
    let members = etcd.nodes.running(Component::Etcd).into_iter().filter(|node| etcd.voters().contains(node));
    let reads = members.map(|node| async move {
        let answer = until(READ_BACK_TIMEOUT, || list_writes(etcd, node, prefix, is_intact)).await.into();
        etcd.recorder.record(Event::Audit(Audit { sent, node, answer }));
    });
    futures::future::join_all(reads).await;
}

async fn list_writes(
    etcd: &Etcd,
    node: NodeName,
    prefix: &str,
    is_intact: IsIntact,
) -> anyhow::Result<Vec<(u64, u64)>> {
    let (mut client, mut numbers, mut from) = (etcd.kv_client(node).await?, Vec::new(), prefix.as_bytes().to_vec());
    let intact_number = |entry: &KeyValue| {
        let number = entry.key_str().ok()?.strip_prefix(prefix)?;
        number.parse::<u64>().ok().filter(|_| is_intact(entry, number))
    };
    loop {
        let page = client.get(from, Some(GetOptions::new().with_range(format!("{prefix}~")).with_limit(PAGE))).await?;
        numbers.extend(page.kvs().iter().filter_map(intact_number));
        match page.kvs().last().filter(|_| page.more()) {
            Some(last) => from = [last.key(), &[0]].concat(),
            None => return Ok(ranges(numbers)),
        }
    }
}
