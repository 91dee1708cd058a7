//! Asks each member for its own list of members, and hashes its own store, all at one revision.

use std::sync::Arc;

use anyhow::Result;
use etcd_client::{GetOptions, StatusResponse};
use futures::future::join_all;
use sha2::{Digest, Sha256};

use rollproof_agent::wait::within;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::etcd::{Etcd, member_status};
use rollproof_core::component::Component;
use rollproof_core::history::{Answer, Contents, Event, Keys, KvOp, MemberRole, MemberStatus, Replica, Replicas};
use rollproof_core::node::NodeName;

use super::PREFIX;

const PAGE: i64 = 2000;
/// All but the observers' ConfigMaps, which grow with the run. Without Kubernetes, their writes may be all that there is.
const HASHED: Ranges =
    [("\0", "/registry/configmaps/rollproof/write-"), ("/registry/configmaps/rollproof/write.", "\0")];
/// A copy is too large to read in each round. These change all the time.
const HASHED_IN_A_COPY: Ranges = [
    ("/registry/leases/kube-system/", "/registry/leases/kube-system0"),
    ("/registry/masterleases/", "/registry/masterleases0"),
];

/// The keys outside them are only counted.
type Ranges = [(&'static str, &'static str); 2];

pub async fn compare(cluster: Arc<Cluster>) {
    let (etcd, sent, nodes) = (&*cluster.etcd, cluster.recorder.now(), cluster.nodes.running(Component::Etcd));
    let hashed = if cluster.spec.capture.is_some() { HASHED_IN_A_COPY } else { HASHED };
    // Only an answer that has been through the quorum has a revision that must not fall.
    let read = KvOp::Get(Keys::one(PREFIX)).into();
    let reads = join_all(nodes.iter().map(|node| etcd.transact(*node, &read, Replicas::TIMEOUT)));
    let round = async {
        let statuses = join_all(nodes.iter().map(|node| etcd.status(*node))).await;
        let led = statuses.iter().flatten().map(member_status).filter(|status| status.role != MemberRole::Leaderless);
        let common = led.map(|status| status.revision).min();
        join_all(nodes.iter().zip(statuses).map(|(node, status)| replica(etcd, *node, status, common, hashed))).await
    };
    let (_, members) = tokio::join!(reads, round);
    etcd.recorder.record(Event::Replicas(Replicas { sent, members }));
}

async fn replica(
    etcd: &Etcd,
    node: NodeName,
    status: Result<StatusResponse>,
    common: Option<i64>,
    hashed: Ranges,
) -> (NodeName, Answer<Replica>) {
    let ask = async {
        let status = status?;
        let MemberStatus { role, revision, .. } = member_status(&status);
        let (is_learner, members, contents) = tokio::join!(
            within(Replicas::TIMEOUT, etcd.counts_itself_a_learner(node)),
            within(Replicas::TIMEOUT, etcd.members_by(node)),
            within(Replicas::TIMEOUT * 2, contents(etcd, node, common.unwrap_or(revision), hashed)),
        );
        Ok(Replica {
            has_leader: role != MemberRole::Leaderless,
            revision,
            members: members.ok(),
            contents: contents.ok(),
            cluster_id: status.header().map(|header| format!("{:x}", header.cluster_id())),
            is_learner: is_learner.unwrap_or(false),
        })
    };
    (node, ask.await.into())
}

/// etcd's own hash depends on the member's release, and on how far it has compacted.
async fn contents(etcd: &Etcd, node: NodeName, revision: i64, hashed: Ranges) -> Result<Contents> {
    let (mut client, mut hash) = (etcd.kv_client(node).await?, Sha256::new());
    let up_to = |end: &str| GetOptions::new().with_range(end).with_revision(revision).with_serializable();
    let keys = usize::try_from(client.get("\0", Some(up_to("\0").with_count_only())).await?.count())?;
    for (start, end) in hashed {
        let mut from = Some(start.as_bytes().to_vec());
        while let Some(key) = from {
            let page = client.get(key, Some(up_to(end).with_limit(PAGE))).await?;
            for entry in page.kvs() {
                let numbers = [entry.create_revision(), entry.mod_revision(), entry.version(), entry.lease()];
                numbers.iter().for_each(|number| hash.update(number.to_be_bytes()));
                hash.update(entry.key());
                hash.update(entry.value());
            }
            from = page.kvs().last().filter(|_| page.more()).map(|last| [last.key(), &[0]].concat());
        }
    }
    Ok(Contents { revision, keys, hash: hex::encode(&hash.finalize()[..8]) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_observers_config_maps_are_left_out_of_the_hash() {
        let is_hashed = |key: &str| HASHED.iter().any(|(from, to)| key >= *from && (key < *to || *to == "\0"));
        assert!(["/rollproof/write-1", "/registry/configmaps/rollproof/probe", "z"].into_iter().all(is_hashed));
        assert!(!is_hashed("/registry/configmaps/rollproof/write-1"));
    }
}
