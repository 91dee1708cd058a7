//! Follows the objects of one kind with one watch, so that the requests do not grow with their number.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use rollproof_agent::net::{Call, Refused, Stream};
use rollproof_agent::wait::within;
use rollproof_core::history::Protocol;
use rollproof_core::text::cause;

use super::Access;
use super::access::CALL;

/// The apiserver is asked to end each watch after this long, which shows that it is still there.
const WATCH_SECONDS: u64 = 10;
const PAGE: usize = 500;
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// The user may not see this kind, or the cluster lacks it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Hidden(pub String);

/// The watch's place is no longer in the apiserver's cache.
#[derive(Debug, thiserror::Error)]
#[error("the watch has expired")]
struct Gone;

/// It starts when it is first needed.
pub struct Informer<T> {
    source: Arc<Source<T>>,
    task: OnceCell<Result<AbortOnDropHandle<()>, Hidden>>,
}

struct Source<T> {
    access: Arc<Access>,
    collection: String,
    /// Gives what is kept of an object, if anything is.
    read: fn(&Value) -> Option<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    objects: BTreeMap<String, T>,
    resource_version: String,
    /// Why the objects may be stale.
    error: Option<String>,
}

impl<T: Clone + Send + 'static> Informer<T> {
    pub fn new(access: Arc<Access>, collection: impl Into<String>, read: fn(&Value) -> Option<T>) -> Self {
        let state =
            State { objects: BTreeMap::new(), resource_version: String::new(), error: Some("it has not begun".into()) };
        let source = Source { access, collection: collection.into(), read, state: Mutex::new(state) };
        Self { source: Arc::new(source), task: OnceCell::new() }
    }

    /// Fails with [`Hidden`] if the cluster refuses.
    pub async fn start(&self) -> Result<BTreeMap<String, T>> {
        let begin = async || {
            let opened = async { self.source.list().await.map(|()| self.source.open())?.await };
            match opened.await {
                Ok(stream) => Ok(Ok(AbortOnDropHandle::new(tokio::spawn(self.source.clone().run(stream))))),
                Err(error) => error.downcast().map(Err),
            }
        };
        self.task.get_or_try_init(begin).await?.as_ref().map_err(Hidden::clone)?;
        self.objects()
    }

    /// By name.
    pub fn objects(&self) -> Result<BTreeMap<String, T>> {
        let state = self.source.state.lock();
        state.error.as_ref().map_or_else(|| Ok(state.objects.clone()), |error| Err(anyhow!("{error}")))
    }
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap_or_default().to_owned()
}

impl<T> Source<T> {
    async fn list(&self) -> Result<()> {
        let (mut objects, mut next) = (BTreeMap::new(), String::new());
        loop {
            let answer =
                self.access.send(&Call::get(format!("{}?limit={PAGE}&continue={next}", self.collection), CALL)).await;
            if answer.has_status(403) || answer.has_status(404) {
                bail!(Hidden(answer.error_message()));
            }
            let page: Value = answer.json()?;
            let items = page["items"].as_array().into_iter().flatten();
            objects.extend(items.filter_map(|object| Some((name_of(object), (self.read)(object)?))));
            let text = |field: &str| page["metadata"][field].as_str().unwrap_or_default().to_owned();
            let earlier = std::mem::replace(&mut next, text("continue"));
            if next.is_empty() || next == earlier {
                let mut state = self.state.lock();
                (state.objects, state.resource_version) = (objects, text("resourceVersion"));
                return Ok(());
            }
        }
    }

    async fn open(&self) -> Result<Stream> {
        let (collection, from) = (&self.collection, self.state.lock().resource_version.clone());
        let path = format!(
            "{collection}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={from}"
        );
        let opened = self.access.user.stream(&self.access.server, Protocol::Http1, &Call::get(path, CALL)).await;
        let stream = opened.map_err(|error| match error.downcast_ref() {
            Some(Refused(403)) => Hidden(format!("watching {collection} is forbidden")).into(),
            Some(Refused(410)) => Gone.into(),
            _ => error,
        })?;
        self.state.lock().error = None;
        Ok(stream)
    }

    async fn follow(&self, mut stream: Stream) -> Result<()> {
        while let Some(line) = stream.lines.next().await {
            let event: Value = serde_json::from_str(&line?)?;
            let (object, mut state) = (&event["object"], self.state.lock());
            match (event["type"].as_str().context("an event has no type")?, (self.read)(object)) {
                ("ERROR", _) if object["code"] == 410 => bail!(Gone),
                ("ERROR", _) => bail!("{}", object["message"]),
                ("BOOKMARK", _) => {}
                ("ADDED" | "MODIFIED", Some(kept)) => drop(state.objects.insert(name_of(object), kept)),
                _ => drop(state.objects.remove(&name_of(object))),
            }
            state.resource_version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        }
        Ok(())
    }

    async fn run(self: Arc<Self>, first: Stream) {
        let (mut open, mut must_list, mut pause) = (Some(first), false, PAUSE);
        loop {
            let (began, mut has_listed) = (Instant::now(), false);
            let watch = async {
                if must_list {
                    has_listed = true;
                    self.list().await?;
                    must_list = false;
                }
                let stream = match open.take() {
                    Some(stream) => stream,
                    None => self.open().await?,
                };
                within(Duration::from_secs(WATCH_SECONDS + 5), self.follow(stream)).await
            };
            let ended = watch.await;
            let is_brief = began.elapsed() < PAUSE;
            must_list |= ended.as_ref().is_err_and(|error| error.is::<Gone>());
            if ended.is_ok() && !is_brief {
                pause = PAUSE;
                continue;
            }
            self.state.lock().error = Some(ended.err().as_ref().map_or("the watch ended at once".into(), cause));
            // A list is dear to a large cluster, and a watch is not.
            pause = if has_listed && must_list { (pause * 2).min(LONGEST_PAUSE) } else { PAUSE };
            tokio::time::sleep(pause).await;
        }
    }
}
