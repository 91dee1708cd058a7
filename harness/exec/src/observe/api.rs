//! Reads and writes, on new and on kept connections, through the balancer and to each apiserver.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::ListParams;

use rollproof_agent::net::{Call, Client};
use rollproof_agent::wait::until;
use rollproof_cluster::api::{Reach, ensure, named};
use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Answer, Audit, Event};
use rollproof_core::node::NodeName;

use super::prober::{Bench, Prober, call, config_maps};
use super::{AUDIT_TIMEOUT, TIMEOUT, Tasks, ranges};

pub const NAMESPACE: &str = "rollproof";
pub const READ_OBJECT: &str = "probe";
/// With two kinds of connection, that is ten reads and ten writes a second to each target.
const PERIOD: Duration = Duration::from_millis(200);
/// A machine's own apiserver is asked in one round of this many. It has RSA keys, and shares the host with a kubelet
/// and a runtime for each node: at the full rate, the observers cause the slowness that they report.
const ROUNDS_FOR_A_MACHINE: u64 = 5;

pub struct Probes {
    cluster: Arc<Cluster>,
    pub client: Client,
}

impl Probes {
    /// They use an ordinary service account: an administrator is exempt from throttling and would see no 429.
    pub async fn prepare(cluster: &Arc<Cluster>) -> Result<Self> {
        let limit = cluster.spec.start_timeout.0;
        let prepare = async {
            let account = until(limit, || {
                cluster.admin.service_account(NAMESPACE, "observer", &[("", "configmaps")], Reach::Namespace)
            })
            .await?;
            let create = |admin| async {
                ensure(
                    &Api::namespaced(admin, NAMESPACE),
                    ConfigMap { metadata: named(READ_OBJECT), ..Default::default() },
                )
                .await
            };
            until(limit, || cluster.admin.through_any_apiserver(TIMEOUT, create)).await?;
            let (client, read) = (cluster.pki.client(&account)?, read_call(NAMESPACE));
            for target in targets(cluster) {
                until(limit, || async { client.once(&cluster.network.api(target), &read).await.text() })
                    .await
                    .context(target)?;
            }
            anyhow::Ok(client)
        };
        let client = prepare.await.context("the cluster did not come up: it does not serve a service account")?;
        Ok(Self { cluster: cluster.clone(), client })
    }

    pub fn start(self, is_quiet: bool, tasks: &Tasks) {
        let (Self { cluster, client }, mut probers) = (self, HashMap::<NodeName, Vec<Arc<Prober>>>::new());
        let known = cluster.clone();
        let bench = Arc::new(Bench {
            recorder: cluster.recorder.clone(),
            client,
            read: read_call(NAMESPACE),
            namespace: (!is_quiet).then(|| NAMESPACE.to_owned()),
            identify: Arc::new(move |certificate| known.pki.apiserver_of(certificate)),
            next_write: 0.into(),
        });
        let mut round = 0_u64;
        tasks.every(PERIOD, move || {
            round += 1;
            let targets = targets(&cluster);
            probers.retain(|target, _| targets.contains(target));
            for target in targets {
                probers.entry(target).or_insert_with(|| bench.probers(target, &cluster.network.api(target)));
            }
            let is_due = |target| !cluster.spec.is_machine(target) || round.is_multiple_of(ROUNDS_FOR_A_MACHINE);
            let due = probers.iter().filter(|(target, _)| is_due(**target)).flat_map(|(_, own)| own);
            due.map(|prober| prober.clone().probe()).collect()
        });
    }
}

fn targets(cluster: &Cluster) -> Vec<NodeName> {
    // One that is yet to join has no apiserver to ask.
    let has_run =
        |node: &NodeName| cluster.nodes.get(*node).is_ok_and(|node| node.process(Component::Apiserver).starts > 0);
    cluster.nodes.with(Component::Apiserver).into_iter().filter(has_run).chain([NodeName::Balancer]).collect()
}

/// With no resource version, a read goes to etcd and not to a cache.
pub fn read_call(namespace: &str) -> Call {
    call(&format!("{}/{READ_OBJECT}", config_maps(namespace)))
}

/// A write that leaves nothing new behind.
pub fn touch_call() -> Call {
    let patch = serde_json::json!({"data": {"touched": rand::random::<u32>().to_string()}});
    read_call(NAMESPACE)
        .with_object(Method::PATCH, &patch)
        .with_header(http::header::CONTENT_TYPE, "application/merge-patch+json")
}

pub async fn audit(cluster: &Cluster) {
    let sent = cluster.recorder.now();
    let read_back = |node| async move {
        until(AUDIT_TIMEOUT, || async {
            list_writes(Api::namespaced(cluster.admin.client(node).await?, NAMESPACE)).await
        })
        .await
    };
    // An apiserver whose member has been removed has no data of its own.
    let mut servers = cluster.nodes.running(Component::Apiserver);
    servers.retain(|node| cluster.etcd.voters().contains(node));
    let audits = servers.into_iter().map(|node| async move {
        let answer = Answer::from(read_back(node).await);
        cluster.recorder.record(Event::Audit(Audit { sent, node, answer }));
    });
    futures::future::join_all(audits).await;
}

pub async fn list_writes(objects: Api<ConfigMap>) -> Result<Vec<(u64, u64)>> {
    let (mut numbers, mut page) = (Vec::new(), ListParams::default().limit(5000));
    loop {
        let list = objects.list_metadata(&page).await?;
        let number = |name: &str| name.strip_prefix("write-")?.parse::<u64>().ok();
        numbers.extend(list.items.iter().filter_map(|object| number(object.metadata.name.as_deref()?)));
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(ranges(numbers)),
        }
    }
}
