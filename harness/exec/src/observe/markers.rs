//! Writes markers, and watches for them through the balancer: on each protocol, one watch for each apiserver.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use http::Method;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use rollproof_agent::net::{Call, Client, Stream};
use rollproof_agent::wait::within;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Event, Marker, Protocol, WatchNews, Watched};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;

use super::access::{ApiAccess, Session};
use super::admin_client::{AdminClient, get};
use super::{ConfigMaps, Tasks};

const OBJECT: &str = "marker";
const MARKER_PAUSE: Duration = Duration::from_millis(500);

/// Returns when every watch is open, so that the first step cannot outrun them.
pub async fn start(access: &Arc<dyn ApiAccess>, session: &Session, tasks: &Tasks) -> Result<()> {
    let config_maps = session.config_maps.as_ref().context("there is no namespace to write markers in")?;
    tasks.spawn_loop(write(AdminClient::new(access.clone()), config_maps.clone()));
    let ids = Arc::new(AtomicU64::new(1));
    let each = Protocol::ALL.map(|protocol| {
        let (tell, all_open) = oneshot::channel();
        tasks.spawn_loop(keep_watching(
            access.clone(),
            session.client.clone(),
            watch_call(config_maps),
            protocol,
            ids.clone(),
            tell,
        ));
        all_open
    });
    let opened = within(access.periods().first_watches, try_join_all(each)).await;
    opened.map(drop).context("the cluster did not come up: it does not serve watches")
}

async fn write(mut admin: AdminClient, config_maps: ConfigMaps) {
    for number in 1.. {
        let sent = admin.access.recorder().now();
        let answer = admin.send(&write_call(&config_maps, number)).await.and_then(|answer| answer.text());
        admin.access.recorder().record(Event::Marker(Marker { sent, answer: answer.map(|_| number).into() }));
        admin.access.recorder().sleep(MARKER_PAUSE).await;
    }
}

pub fn write_call(config_maps: &ConfigMaps, number: u64) -> Call {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": config_maps.metadata(OBJECT),
        "data": {"number": number.to_string()}});
    get(format!("{}?fieldManager=rollproof&force=true", config_maps.path(OBJECT)))
        .with_object(Method::PATCH, &object)
        .with_header(CONTENT_TYPE, "application/apply-patch+yaml")
}

/// From the watch cache, as an informer's.
pub fn watch_call(config_maps: &ConfigMaps) -> Call {
    let (collection, name) = (config_maps.collection(), config_maps.name(OBJECT));
    get(format!("{collection}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{name}"))
}

async fn keep_watching(
    access: Arc<dyn ApiAccess>,
    client: Client,
    call: Call,
    protocol: Protocol,
    ids: Arc<AtomicU64>,
    all_open: oneshot::Sender<()>,
) {
    let mut all_open = Some(all_open);

    let (mut covered, mut watches) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        let wanted = access.to_watch().iter().any(|server| !covered.contains(server));
        all_open.take_if(|_| !wanted).map(|tell| tell.send(()));
        let open = async {
            access.recorder().sleep(access.periods().reopening).await;
            ensure!(wanted, "every apiserver has its watch");
            client.stream(&access.server(NodeName::Balancer), protocol, &call).await
        };
        tokio::select! {
            Some(server) = watches.next() => drop(covered.remove(&server)),
            opened = open => {
                let Ok(stream) = opened else { continue };
                let server = stream.peer.as_ref().and_then(|peer| access.apiserver_of(peer));
                if covered.insert(server) {
                    watches.push(follow(access.recorder(), ids.fetch_add(1, Ordering::Relaxed), protocol, server, stream));
                }
            }
        }
    }
}

/// Returns `served_by` when the watch has ended.
async fn follow(
    recorder: &Recorder,
    id: u64,
    protocol: Protocol,
    served_by: Option<NodeName>,
    mut stream: Stream,
) -> Option<NodeName> {
    let tell = |news| recorder.record(Event::Watched(Watched { id, news }));
    tell(WatchNews::Opened { protocol, served_by });
    loop {
        let line = stream.lines.next().await.context("the server ended it");
        match line.and_then(|line| number_in(&line?)) {
            Ok(number) => tell(WatchNews::Delivered(number)),
            Err(error) => {
                tell(WatchNews::Ended(cause(&error)));
                return served_by;
            }
        }
    }
}

fn number_in(line: &str) -> Result<u64> {
    let event: Value = serde_json::from_str(line)?;
    ensure!(event["type"] != "ERROR", "{}", event["object"]["message"]);
    Ok(event["object"]["data"]["number"].as_str().context("the marker has no number")?.parse()?)
}
