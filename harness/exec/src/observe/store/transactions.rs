//! Reads, writes and transactions that contend for a few keys, through every member at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;

use rollproof_agent::wait::until;
use rollproof_cluster::etcd::Etcd;
use rollproof_core::component::Component;
use rollproof_core::history::{Claim, Comparison, Keys, KvOp, Transaction};
use rollproof_core::node::NodeName;

use super::{PREFIX, TIMEOUT};
use crate::observe::{READ_BACK_TIMEOUT, Tasks};

const PERIOD: Duration = Duration::from_millis(100);
const KEYS: u64 = 3;
/// New keys are taken after this many seconds, so that no key gathers many writes of unknown outcome.
const SECONDS_FOR_A_KEY: u64 = 5;

/// The revision of each key as it was last read.
type Memory = Mutex<HashMap<String, i64>>;

pub fn start(etcd: &Arc<Etcd>, tasks: &Tasks) {
    let (etcd, memory, mut numbers) = (etcd.clone(), Arc::new(Memory::default()), 0..);
    tasks.every(PERIOD, move || {
        let members = etcd.nodes.running(Component::Etcd).into_iter().zip(&mut numbers);
        members.map(|(node, number)| ask(etcd.clone(), memory.clone(), node, number)).collect()
    });
}

async fn ask(etcd: Arc<Etcd>, memory: Arc<Memory>, node: NodeName, number: u64) {
    let (era, first) = (etcd.recorder.now().whole_secs() / SECONDS_FOR_A_KEY, rand::random_range(0..KEYS));
    let [key, other] = [first, first + 1].map(|index| format!("{PREFIX}{era}-{}", index % KEYS));
    let put = |key: &String| KvOp::Put { key: key.clone(), value: number.to_string(), lease: None };
    let get = KvOp::Get(Keys::one(&key));
    let transaction = match rand::random_range(0..10) {
        0..3 => get.into(),
        3 => KvOp::Get(Keys::under(format!("{PREFIX}{era}-"))).into(),
        4..6 => put(&key).into(),
        6 => KvOp::Delete(Keys::one(&key)).into(),
        7 => Transaction { success: vec![get, put(&key), put(&other)], ..Transaction::default() },
        _ => {
            let claim = Claim::Modified(memory.lock().get(&key).copied().unwrap_or(0));
            Transaction { success: vec![put(&key)], failure: vec![get], compare: vec![Comparison { key, claim }] }
        }
    };
    if let Ok(committed) = etcd.transact(node, &transaction, TIMEOUT).await {
        memory.lock().extend(committed.found.into_iter().flatten().map(|entry| (entry.key, entry.modified)));
    }
}

/// Reads every key that was written, from every voter, so that a write that was lost late is seen too.
pub async fn read_back(etcd: &Etcd) {
    let reads: Vec<_> = etcd.written_keys().chunks(Transaction::MOST_READS).map(Transaction::reading).collect();
    let read_all = async |node| {
        for transaction in &reads {
            until(READ_BACK_TIMEOUT, || etcd.transact(node, transaction, TIMEOUT * 2)).await?;
        }
        anyhow::Ok(())
    };
    let members = etcd.nodes.running(Component::Etcd).into_iter().filter(|node| etcd.voters().contains(node));
    join_all(members.map(&read_all)).await;
}
