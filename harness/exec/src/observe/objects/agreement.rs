//! Lists resources from each apiserver's cache and past it, between two listings of their keys in etcd.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use etcd_client::{GetOptions, Txn, TxnOp, TxnOpResponse};
use futures::future::join_all;

use rollproof_agent::net::{Call, KeptConnection};
use rollproof_agent::wait::within;
use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Agreement, Answer, Compared, Event};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;
use rollproof_core::value::Resource;

use super::{Listed, PartialObject, metadata_only};
use crate::observe::admin_client::AdminClient;
use crate::observe::api::NAMESPACE;
use crate::observe::{ConfigMaps, Tasks, markers};

const MOST_DIFFERENCES: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(3);
/// Not the observers' own, whose thousands of ConfigMaps are left out.
const MARKERS: &str = "kube-public";

/// The revision of each object, by `NAMESPACE/NAME`.
type Revisions = BTreeMap<String, i64>;

pub fn start(cluster: &Arc<Cluster>, resources: BTreeSet<Resource>, is_quiet: bool, tasks: &Tasks) {
    let (cluster, resources, mut rounds) = (cluster.clone(), Arc::new(Vec::from_iter(resources)), 0..);
    tasks.every(Agreement::PERIOD, move || {
        vec![round(cluster.clone(), resources.clone(), rounds.next().filter(|_| !is_quiet))]
    });
}

async fn round(cluster: Arc<Cluster>, resources: Arc<Vec<Resource>>, marker: Option<u64>) {
    let (sent, nodes) = (cluster.recorder.now(), cluster.nodes.running(Component::Apiserver));
    let answers = async {
        let before = stored(&cluster, &resources).await?;
        let served = join_all(nodes.iter().map(|node| served(&cluster, *node, &resources))).await;
        let after = stored(&cluster, &resources).await?;
        anyhow::Ok(Vec::from_iter(
            served
                .into_iter()
                .map(|answer| Answer::from(answer.map(|lists| compare(&resources, [&before, &after], &lists)))),
        ))
    };
    let answers = answers.await.unwrap_or_else(|error| vec![Answer::Error(cause(&error)); nodes.len()]);
    for (node, answer) in nodes.into_iter().zip(answers) {
        cluster.recorder.record(Event::Agreement(Agreement { sent, node, answer }));
    }
    // A cache that has stopped shows only when something changes.
    if let Some(number) = marker {
        let _ = AdminClient::new(cluster).send(&markers::write_call(&ConfigMaps::in_namespace(MARKERS), number)).await;
    }
}

/// A copy may have a great many, and nothing changes them.
fn is_of_markers_only(cluster: &Cluster, resource: &Resource) -> bool {
    cluster.spec.capture.is_some() && *resource == Resource::core("configmaps")
}

/// The ranges of keys to read, each without its end. They leave out the observers' own namespace, which keeps growing.
fn key_ranges(prefix: &str, is_of_markers_only: bool) -> Vec<[String; 2]> {
    // `0` follows `/`.
    let under = |prefix: &str| [prefix.to_owned(), format!("{}0", prefix.trim_end_matches('/'))];
    if is_of_markers_only {
        return vec![under(&format!("{prefix}{MARKERS}/"))];
    }
    let ([first, last], [own, past_own]) = (under(prefix), under(&format!("{prefix}{NAMESPACE}/")));
    vec![[first, own], [past_own, last]]
}

async fn stored(cluster: &Cluster, resources: &[Resource]) -> Result<Vec<Revisions>> {
    let (mut client, mut all) = (cluster.etcd.kv_client(cluster.etcd.leader().await?).await?, Vec::new());
    for resource in resources {
        let (prefix, mut revisions) = (resource.prefix(), Revisions::new());
        let get = |[from, to]: [String; 2]| TxnOp::get(from, Some(GetOptions::new().with_range(to).with_keys_only()));
        let ranges = key_ranges(&prefix, is_of_markers_only(cluster, resource)).into_iter().map(get);
        let named = |pair: &etcd_client::KeyValue| {
            Some((pair.key_str().ok()?.strip_prefix(&prefix)?.to_owned(), pair.mod_revision()))
        };
        for answer in within(TIMEOUT, client.txn(Txn::new().and_then(Vec::from_iter(ranges)))).await?.op_responses() {
            if let TxnOpResponse::Get(found) = answer {
                revisions.extend(found.kvs().iter().filter_map(named));
            }
        }
        all.push(revisions);
    }
    Ok(all)
}

/// For each resource, the cache's list and the consistent one.
async fn served(cluster: &Cluster, node: NodeName, resources: &[Resource]) -> Result<Vec<Option<[Revisions; 2]>>> {
    let (connection, mut all) =
        (KeptConnection::new(cluster.pki.admin_client.clone(), cluster.network.api(node)), Vec::new());
    for resource in resources {
        let few = if *resource == Resource::core("configmaps") {
            format!("fieldSelector=metadata.namespace!%3D{NAMESPACE}")
        } else {
            String::new()
        };
        let path = match is_of_markers_only(cluster, resource) {
            true => format!("/api/v1/namespaces/{MARKERS}/configmaps"),
            false => resource.path(),
        };
        let calls =
            ["resourceVersion=0&", ""].map(|cache| metadata_only(Call::get(format!("{path}?{cache}{few}"), TIMEOUT)));
        let [cached, consistent] = &calls;
        let (cached, consistent) =
            tokio::try_join!(revisions(&connection, cached), revisions(&connection, consistent))?;
        all.push(cached.zip(consistent).map(Into::into));
    }
    Ok(all)
}

async fn revisions(connection: &KeptConnection, call: &Call) -> Result<Option<Revisions>> {
    let answer = connection.send(call).await;
    // A custom resource may be defined later.
    if answer.has_status(404) {
        return Ok(None);
    }
    let listed = answer.json::<Listed<PartialObject>>()?.items;
    let entry = |PartialObject { metadata }| {
        let name = metadata.namespace.into_iter().chain(metadata.name).collect::<Vec<_>>().join("/");
        Ok((name, metadata.resource_version.unwrap_or_default().parse()?))
    };
    listed.into_iter().flatten().map(entry).collect::<Result<_>>().map(Some)
}

/// Only objects that did not change in etcd meanwhile can be compared.
fn compare(resources: &[Resource], [before, after]: [&[Revisions]; 2], served: &[Option<[Revisions; 2]>]) -> Compared {
    let (mut compared, observers_prefix) = (Compared::default(), format!("{NAMESPACE}/"));
    let state =
        |revision: Option<&i64>| revision.map_or("is absent".to_owned(), |revision| format!("has revision {revision}"));
    for (((resource, before), after), lists) in resources.iter().zip(before).zip(after).zip(served) {
        let Some(lists) = lists else {
            compared.unserved.push(resource.to_string());
            continue;
        };
        let names: BTreeSet<_> = before.keys().chain(lists.iter().flat_map(Revisions::keys)).collect();
        for name in names
            .into_iter()
            .filter(|name| !name.starts_with(&observers_prefix) && before.get(*name) == after.get(*name))
        {
            compared.objects += 1;
            let odd =
                lists.iter().zip(["cache", "consistent list"]).find(|(list, _)| list.get(name) != before.get(name));
            if let Some((list, view)) = odd.filter(|_| compared.differences.len() < MOST_DIFFERENCES) {
                let seen = format!("in its {view} of {resource}, {name} {}", state(list.get(name)));
                compared.differences.insert(seen, state(before.get(name)));
            }
        }
    }
    compared
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_keys_are_read_but_those_of_the_observers_own_namespace() {
        let ranges = key_ranges("/registry/pods/", false);
        let is_read = |key: &str| ranges.iter().any(|[from, to]| (from.as_str()..to.as_str()).contains(&key));
        assert!(
            ["a/x", "rollproof-objects/x", "rollproof0/x", "z/x"]
                .iter()
                .all(|it| is_read(&format!("/registry/pods/{it}")))
        );
        assert!(!is_read("/registry/pods/rollproof/x") && !is_read("/registry/podtemplates/a/x"));
    }

    #[test]
    fn only_what_stood_still_in_etcd_is_compared() {
        let at = |revision: Option<i64>| Revisions::from_iter(revision.map(|revision| ("a/b".to_owned(), revision)));
        let differs = |before, after, cache| {
            let served = [Some([at(cache), at(before)])];
            compare(&[Resource::core("pods")], [&[at(before)], &[at(after)]], &served).differences.pop_first()
        };
        assert_eq!(differs(Some(5), Some(5), Some(5)), None);
        assert_eq!(differs(Some(5), Some(7), Some(6)), None);
        assert_eq!(
            differs(None, None, Some(6)).unwrap(),
            ("in its cache of pods, a/b has revision 6".into(), "is absent".into())
        );
        assert!(differs(Some(5), Some(5), Some(4)).is_some() && differs(Some(5), Some(5), None).is_some());
    }
}
