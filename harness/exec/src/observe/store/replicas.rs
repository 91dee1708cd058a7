//! Asks each member for its own list of members, and hashes its own store, all at one revision.

use std::sync::Arc;

use anyhow::Result;
use etcd_client::GetOptions;
use futures::future::join_all;
use sha2::{Digest, Sha256};

use rollproof_agent::wait::within;
use rollproof_cluster::etcd::{Etcd, member_status};
use rollproof_core::component::Component;
use rollproof_core::history::{Answer, Contents, Event, Keys, KvOp, MemberRole, MemberStatus, Replica, Replicas};
use rollproof_core::node::NodeName;

use super::PREFIX;

const PAGE: i64 = 2000;

pub async fn compare(etcd: Arc<Etcd>) {
    let (etcd, sent, nodes) = (&*etcd, etcd.recorder.now(), etcd.nodes.running(Component::Etcd));
    // Only an answer that has been through the quorum has a revision that must not fall.
    let read = KvOp::Get(Keys::one(PREFIX)).into();
    let reads = join_all(nodes.iter().map(|node| etcd.transact(*node, &read, Replicas::TIMEOUT)));
    let round = async {
        let statuses = join_all(nodes.iter().map(|node| status(etcd, *node))).await;
        let led = statuses.iter().flatten().filter(|status| status.role != MemberRole::Leaderless);
        let common = led.map(|status| status.revision).min();
        join_all(nodes.iter().zip(statuses).map(|(node, status)| replica(etcd, *node, status, common))).await
    };
    let (_, members) = tokio::join!(reads, round);
    etcd.recorder.record(Event::Replicas(Replicas { sent, members }));
}

async fn status(etcd: &Etcd, node: NodeName) -> Result<MemberStatus> {
    Ok(member_status(&etcd.status(node).await?))
}

async fn replica(
    etcd: &Etcd,
    node: NodeName,
    status: Result<MemberStatus>,
    common: Option<i64>,
) -> (NodeName, Answer<Replica>) {
    let ask = async {
        let MemberStatus { role, revision, .. } = status?;
        let (members, contents) = tokio::join!(
            within(Replicas::TIMEOUT, etcd.members_by(node)),
            within(Replicas::TIMEOUT * 2, contents(etcd, node, common.unwrap_or(revision))),
        );
        Ok(Replica {
            has_leader: role != MemberRole::Leaderless,
            revision,
            members: members.ok(),
            contents: contents.ok(),
        })
    };
    (node, ask.await.into())
}

/// etcd's own hash depends on the member's release, and on how far it has compacted.
async fn contents(etcd: &Etcd, node: NodeName, revision: i64) -> Result<Contents> {
    let (mut client, mut hash, mut keys, mut from) = (etcd.kv_client(node).await?, Sha256::new(), 0, vec![0]);
    loop {
        let options = GetOptions::new().with_from_key().with_revision(revision).with_serializable().with_limit(PAGE);
        let page = client.get(from, Some(options)).await?;
        for entry in page.kvs() {
            let numbers = [entry.create_revision(), entry.mod_revision(), entry.version(), entry.lease()];
            numbers.iter().for_each(|number| hash.update(number.to_be_bytes()));
            hash.update(entry.key());
            hash.update(entry.value());
        }
        keys += page.kvs().len();
        match page.kvs().last().filter(|_| page.more()) {
            Some(last) => from = [last.key(), &[0]].concat(),
            None => return Ok(Contents { revision, keys, hash: hex::encode(&hash.finalize()[..8]) }),
        }
    }
}
