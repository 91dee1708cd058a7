//! Reads, writes and transactions.

use std::time::Duration;

use anyhow::{Context, Result};
use etcd_client::{
    Compare, CompareOp, DeleteOptions, GetOptions, KeyValue, KvClient, PutOptions, ResponseHeader, Txn, TxnOp,
    TxnOpResponse,
};

use rollproof_agent::wait::within;
use rollproof_core::history::{
    Answer, Claim, Committed, Comparison, Entry, EtcdAnswered, EtcdAsked, Event, Keys, KvOp, Transaction, abridge,
};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;

use super::{LARGEST_ANSWER, plain, text};
use crate::etcd::Etcd;

impl Etcd {
    pub async fn kv_client(&self, node: NodeName) -> Result<KvClient> {
        Ok(self.client(node).await?.kv_client().max_decoding_message_size(LARGEST_ANSWER))
    }

    /// One attempt.
    pub async fn transact(&self, node: NodeName, transaction: &Transaction, timeout: Duration) -> Result<Committed> {
        let (client, id) = (self.kv_client(node).await?, self.store.next_id());
        self.store.written.lock().extend(transaction.operations().filter_map(|operation| match operation {
            KvOp::Put { key, lease, .. } => Some((key.clone(), *lease)),
            _ => None,
        }));
        self.recorder.record(Event::EtcdAsked(EtcdAsked { id, node, transaction: transaction.clone().abridged() }));
        let result = within(timeout, send(client, transaction)).await;
        let answer = result.as_ref().map_or_else(
            |error| Answer::Error(cause(error)),
            |committed| {
                let mut kept = committed.clone();
                kept.found.iter_mut().flatten().for_each(|entry| entry.value = abridge(&entry.value));
                Answer::Ok(kept)
            },
        );
        self.recorder.record(Event::EtcdAnswered(EtcdAnswered { id, answer }));
        result
    }
}

async fn send(mut client: KvClient, transaction: &Transaction) -> Result<Committed> {
    let committed = |header: Option<&ResponseHeader>, succeeded, found| {
        Ok(Committed { revision: header.context("the answer has no header")?.revision(), succeeded, found })
    };
    match transaction.lone() {
        Some(read @ (KvOp::Get(keys) | KvOp::Peek { keys, .. })) => {
            let answer = client.get(&*keys.key, Some(reading(keys, read))).await.map_err(plain)?;
            committed(answer.header(), true, vec![entries(answer.kvs())])
        }
        Some(KvOp::Put { key, value, lease }) => {
            let answer = client.put(&**key, &**value, Some(putting(*lease))).await.map_err(plain)?;
            committed(answer.header(), true, vec![Vec::new()])
        }
        Some(KvOp::Delete(keys)) => {
            let answer = client.delete(&*keys.key, Some(deleting(keys))).await.map_err(plain)?;
            committed(answer.header(), true, vec![entries(answer.prev_kvs())])
        }
        None => {
            let branch = |operations: &[KvOp]| operations.iter().map(part).collect::<Vec<_>>();
            let txn = Txn::new()
                .when(transaction.compare.iter().map(compare).collect::<Vec<_>>())
                .and_then(branch(&transaction.success))
                .or_else(branch(&transaction.failure));
            let answer = client.txn(txn).await.map_err(plain)?;
            let found = answer.op_responses().into_iter().map(|response| match response {
                TxnOpResponse::Get(read) => entries(read.kvs()),
                TxnOpResponse::Delete(deleted) => entries(deleted.prev_kvs()),
                TxnOpResponse::Put(_) | TxnOpResponse::Txn(_) => Vec::new(),
            });
            committed(answer.header(), answer.succeeded(), found.collect())
        }
    }
}

fn entries(found: &[KeyValue]) -> Vec<Entry> {
    let entry =
        |pair: &KeyValue| Entry { key: text(pair.key()), value: text(pair.value()), modified: pair.mod_revision() };
    found.iter().map(entry).collect()
}

fn reading(keys: &Keys, read: &KvOp) -> GetOptions {
    let options = if keys.prefix { GetOptions::new().with_prefix() } else { GetOptions::new() };
    let KvOp::Peek { revision, serializable, .. } = read else { return options };
    if *serializable { options.with_serializable() } else { options }.with_revision(revision.unwrap_or(0))
}

fn putting(lease: Option<i64>) -> PutOptions {
    PutOptions::new().with_lease(lease.unwrap_or(0))
}

fn deleting(keys: &Keys) -> DeleteOptions {
    if keys.prefix { DeleteOptions::new().with_prefix() } else { DeleteOptions::new() }.with_prev_key()
}

fn part(operation: &KvOp) -> TxnOp {
    match operation {
        KvOp::Get(keys) | KvOp::Peek { keys, .. } => TxnOp::get(&*keys.key, Some(reading(keys, operation))),
        KvOp::Put { key, value, lease } => TxnOp::put(&**key, &**value, Some(putting(*lease))),
        KvOp::Delete(keys) => TxnOp::delete(&*keys.key, Some(deleting(keys))),
    }
}

fn compare(Comparison { key, claim }: &Comparison) -> Compare {
    match claim {
        Claim::Value(value) => Compare::value(&**key, CompareOp::Equal, &**value),
        Claim::Modified(revision) => Compare::mod_revision(&**key, CompareOp::Equal, *revision),
        Claim::Exists(exists) => {
            Compare::version(&**key, if *exists { CompareOp::Greater } else { CompareOp::Equal }, 0)
        }
    }
}
