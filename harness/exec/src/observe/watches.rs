//! The observers that run only when an invariant asks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};

use rollproof_agent::net::Client;
use rollproof_cluster::api::is_ready;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{
    Answer, Event, Found, Level, Logged, LogsRead, Members, Metric, NodeState, Nodes, Ran, Replicas, Seats,
};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, cause};
use rollproof_core::value::Target;
use rollproof_core::yaml::At;
use rollproof_scenario::Scenario;
use rollproof_scenario::condition::{Command, Lines, Object};
use rollproof_scenario::invariant::Observation;

use super::errand::Errands;
use super::{Tasks, credentials, csrs, markers, objects, progress, store, truth};
use crate::condition;
use crate::condition::metric::samples;

const PERIOD: Duration = Duration::from_millis(500);
/// A line is dated when it is read. Looking a role up is too dear to do this often.
const LOG_PERIOD: Duration = Duration::from_millis(100);

/// `client` is the observers' own, if there is a Kubernetes.
pub async fn start(cluster: &Arc<Cluster>, scenario: &Scenario, client: Option<Client>, tasks: &Tasks) -> Result<()> {
    let (mut started, mut csr_kinds) = (Vec::new(), None::<BTreeSet<_>>);
    let mut resources = BTreeSet::new();

    for invariant in scenario.invariants.iter() {
        let watch = invariant
            .check
            .settings()
            .observation()
            .filter(|_| cluster.spec.driver.has_all(invariant.check.capabilities()));
        let (Some(watch), name) = (watch, invariant.name().to_owned()) else { continue };
        let cluster = cluster.clone();
        match watch {
            Observation::Metric(metric, every) => {
                let metric = Arc::new(metric.clone());
                tasks.every(every.0, move || vec![read_metric(cluster.clone(), metric.clone(), name.clone())]);
            }
            Observation::Command(command, every) => {
                let command = Arc::new(command.clone());
                tasks.every(every.0, move || vec![run_command(cluster.clone(), command.clone(), name.clone())]);
            }
            Observation::Log(lines) => tasks.spawn_loop(read_logs(cluster, lines.clone(), name)),
            Observation::Object(object, every) => {
                let shared = Arc::new((cluster, object.clone(), name));
                let look = async |shared: Arc<(Arc<Cluster>, Object, String)>| {
                    let (cluster, object, name) = &*shared;
                    read_object(&cluster.recorder, object, name, condition::object::read(object, cluster)).await;
                };
                tasks.every(every.0, move || vec![look(shared.clone())]);
            }
            Observation::Csrs(kinds) => csr_kinds.get_or_insert_default().extend(kinds),
            Observation::Agreement(own) => resources.extend(own.iter().cloned()),
            // The rest serve every invariant of their kind.
            _ if started.contains(&watch) => {}
            Observation::Members => tasks.every(PERIOD, move || vec![list_members(cluster.clone())]),
            Observation::Nodes => tasks.every(PERIOD, move || vec![list_nodes(cluster.clone())]),
            Observation::Markers => markers::start(&cluster, client.clone().context("there is no API")?, tasks).await?,
            Observation::Progress => tasks.spawn_loop(progress::run(Errands::new(cluster))),
            Observation::Certificates => credentials::start_certificates(cluster, tasks).await,
            Observation::NodeProbes => credentials::start_probes(cluster, tasks),
            Observation::Transactions | Observation::EtcdWatches if scenario.quiet => {}
            Observation::Transactions => {}
            Observation::EtcdWatches => tasks.spawn_loop(store::watches::run(cluster)),
            Observation::EtcdLeases => store::leases::start(&cluster, scenario.quiet, tasks),
            Observation::Replicas => {
                tasks.every(Replicas::PAUSE, move || vec![store::replicas::compare(cluster.clone())])
            }
            Observation::Workloads => objects::workloads::start(&cluster, tasks).await?,
            Observation::Census => objects::census::start(&cluster, tasks).await?,
            Observation::Vault => credentials::start_vault(cluster, tasks),
            Observation::Probes => truth::start(cluster, client.clone(), tasks),
            Observation::Seats => tasks.every(Seats::PERIOD, move || {
                let nodes = owing_answers(&cluster, Component::Apiserver);
                nodes.into_iter().map(|node| read_seats(cluster.clone(), node)).collect()
            }),
        }
        started.push(watch);
    }
    if !scenario.quiet
        && started.iter().any(|watch| matches!(watch, Observation::Transactions | Observation::EtcdWatches))
    {
        store::transactions::start(cluster, tasks);
    }
    if !resources.is_empty() {
        objects::agreement::start(cluster, resources, scenario.quiet, tasks);
    }
    if let Some(kinds) = csr_kinds {
        csrs::start(cluster, kinds, tasks);
    }
    Ok(())
}

/// A role that nobody has at this moment means no node.
async fn resolve(cluster: &Cluster, targets: &[At<Target>]) -> Vec<NodeName> {
    join_all(targets.iter().map(|target| cluster.resolve(target))).await.into_iter().flatten().flatten().collect()
}

/// One that has been stopped on purpose owes none, unless there is no other.
fn owing_answers(cluster: &Cluster, component: Component) -> Vec<NodeName> {
    let mut nodes = cluster.nodes.with(component);
    let is_started = |node: &NodeName| cluster.nodes.live(*node).is_some_and(|node| node.is_started(component));
    if nodes.iter().any(is_started) {
        nodes.retain(is_started);
    }
    nodes
}

async fn list_members(cluster: Arc<Cluster>) {
    let sent = cluster.recorder.now();
    let mut live = [Component::Etcd, Component::Apiserver].map(|component| cluster.nodes.running(component)).concat();
    let is_awake =
        |node: &rollproof_cluster::node::Node| node.running().into_iter().any(|component| !node.is_frozen(component));
    live.retain(|node| cluster.nodes.get(*node).is_ok_and(|node| is_awake(&node)));
    live.sort();
    live.dedup();
    let mut endpoints = cluster.etcd_endpoints();
    // The bootstrap node's apiserver is meant to do without its own member, and to serve on when that has gone.
    endpoints.remove(&NodeName::Bootstrap);
    live.retain(|node| *node != NodeName::Bootstrap || cluster.etcd.voters().contains(node));
    let answer = cluster.etcd.members().await.into();
    cluster.recorder.record(Event::Members(Box::new(Members { sent, answer, live, endpoints })));
}

/// A machine that is still booting, or importing images, has not been asked to join.
fn owes_a_node(cluster: &Cluster, name: NodeName) -> bool {
    let has_run = |slot: &Slot| {
        slot.component != Component::Containerd
            && cluster.nodes.get(name).is_ok_and(|node| node.process(slot.component).starts > 0)
    };
    cluster.spec.has_kubelet(name)
        && (!cluster.spec.is_machine(name) || cluster.nodes.slots_on(name).iter().any(has_run))
}

async fn list_nodes(cluster: Arc<Cluster>) {
    let with_kubelet = cluster.nodes.names().into_iter().filter(|node| owes_a_node(&cluster, *node));
    let (sent, expected) = (cluster.recorder.now(), with_kubelet.map(|node| node.to_string()).collect());
    let answer = cluster.admin.through_any_apiserver(Duration::from_secs(2), node_states).await.into();
    cluster.recorder.record(Event::Nodes(Nodes { sent, expected, answer }));
}

pub async fn node_states(admin: kube::Client) -> Result<BTreeMap<String, NodeState>> {
    let real = ListParams::default().labels(&format!("!{}", progress::LABEL));
    let nodes = Api::<Node>::all(admin.clone()).list(&real).await?;
    let leases = Api::<Lease>::namespaced(admin, "kube-node-lease").list(&ListParams::default()).await?;
    let state = |node: &Node| {
        let lease = leases.iter().find(|lease| lease.metadata.name == node.metadata.name);
        let heartbeat = lease.and_then(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0.as_microsecond()));
        (node.name_any(), NodeState { ready: is_ready(node), heartbeat: heartbeat.unwrap_or_default() })
    };
    Ok(nodes.iter().map(state).collect())
}

async fn read_seats(cluster: Arc<Cluster>, node: NodeName) {
    let sent = cluster.recorder.now();
    let answer =
        cluster.fetch(Slot::new(node, Component::Apiserver), "/metrics").await.and_then(|page| levels(&page)).into();
    cluster.recorder.record(Event::Seats(Seats { sent, node, answer }));
}

fn levels(page: &str) -> Result<BTreeMap<String, Level>> {
    let mut levels = BTreeMap::<String, Level>::new();
    let mut add = |series, field: fn(&mut Level) -> &mut f64| {
        for (mut labels, value) in samples(page, series) {
            // The label was `priorityLevel` at first.
            let name = labels.remove("priority_level").or_else(|| labels.remove("priorityLevel"));
            if let Some(name) = name.filter(|name| name != "exempt") {
                *field(levels.entry(name).or_default()) += value;
            }
        }
    };
    add("apiserver_flowcontrol_current_executing_requests", |level| &mut level.executing);
    add("apiserver_flowcontrol_request_execution_seconds_sum", |level| &mut level.seconds);
    ensure!(!levels.is_empty(), "it has no Priority and Fairness metrics");
    Ok(levels)
}

async fn read_metric(cluster: Arc<Cluster>, metric: Arc<rollproof_scenario::condition::Metric>, watch: String) {
    let sent = cluster.recorder.now();
    let nodes = if metric.node.is_empty() {
        owing_answers(&cluster, *metric.component)
    } else {
        resolve(&cluster, &metric.node).await
    };
    let read = async |node| {
        let (slot, answer) =
            (Slot::new(node, *metric.component), condition::metric::read(&metric, &cluster, node).await.into());
        cluster.recorder.record(Event::Metric(Metric { sent, watch: watch.clone(), slot, answer }));
    };
    join_all(nodes.into_iter().map(&read)).await;
}

pub async fn read_object(
    recorder: &Recorder,
    object: &Object,
    watch: &str,
    read: impl Future<Output = Result<Option<DynamicObject>>>,
) {
    let record = |sent, answer| recorder.record(Event::Found(Found { sent, watch: watch.to_owned(), answer }));
    let sent = recorder.now();
    let answer = read.await.map(|found| condition::object::check(object, found).err().as_ref().map(cause)).into();
    // An answer that took long may come from a second apiserver, and says nothing of the time when it was asked for.
    if recorder.now() - sent > PERIOD {
        record(sent, Answer::Error("no answer in time".into()));
        record(recorder.now(), answer);
    } else {
        record(sent, answer);
    }
}

async fn run_command(cluster: Arc<Cluster>, command: Arc<Command>, watch: String) {
    let sent = cluster.recorder.now();
    let run = async |node| {
        let output = condition::command::run_on(&command, &cluster, node).await;
        let matched = output
            .as_ref()
            .ok()
            .and_then(|output| condition::command::hidden_match(&command, output, cluster.recorder.secrets()));
        let answer = output.into();
        cluster.recorder.record(Event::Ran(Box::new(Ran { sent, watch: watch.clone(), node, answer, matched })));
    };
    join_all(resolve(&cluster, &command.node).await.into_iter().map(&run)).await;
}

/// Lines from the first boot do not count.
async fn read_logs(cluster: Arc<Cluster>, lines: Lines, watch: String) {
    let mut cursor = cluster.logs.ends().borrow().clone();
    loop {
        tokio::time::sleep(if lines.node.iter().all(|target| target.name().is_some()) { LOG_PERIOD } else { PERIOD })
            .await;
        let nodes = resolve(&cluster, &lines.node).await;
        if nodes.is_empty() != lines.node.is_empty() {
            continue;
        }
        // All logs are read on, so that a node that takes up a role brings no backlog with it.
        let Ok(mut read) = condition::log::matching_lines(&lines, &cluster.logs, &mut cursor) else { return };
        read.retain(|(slot, _)| nodes.is_empty() || nodes.contains(&slot.node));
        for (slot, matched) in &read {
            if let Some(first) = matched.first() {
                let logged =
                    Logged { watch: watch.clone(), slot: *slot, count: matched.len(), first: brief(first, 500) };
                cluster.recorder.record(Event::Logged(logged));
            }
        }
        cluster.recorder.record(Event::LogsRead(LogsRead { watch: watch.clone(), logs: read.len() }));
    }
}
