//! A watch on each member, which asks for progress, and resumes where it was when its stream ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;

use rollproof_cluster::etcd::{Etcd, WatchRequest, WatchStream};
use rollproof_core::component::Component;
use rollproof_core::history::{EtcdNews, Keys};
use rollproof_core::node::NodeName;

use super::PREFIX;

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Position {
    next: Option<i64>,
    has_ended: bool,
}

#[derive(Default)]
struct Watcher {
    position: Arc<Mutex<Position>>,
    stream: Option<WatchStream>,
}

impl Position {
    fn handle(&mut self, news: &EtcdNews) {
        match news {
            EtcdNews::Opened { from, .. } => *self = Self { next: Some(*from), has_ended: false },
            EtcdNews::Delivered(changes) => self.next = changes.last().map(|last| last.revision + 1),
            EtcdNews::Compacted(_) => *self = Self { next: None, has_ended: true },
            EtcdNews::Ended(_) => self.has_ended = true,
            EtcdNews::Progress(_) | EtcdNews::Reading(_) => {}
        }
    }
}

impl Watcher {
    async fn refresh(&mut self, etcd: &Etcd, node: NodeName) {
        if self.stream.is_none() || self.position.lock().has_ended {
            let (position, revision) = (self.position.clone(), self.position.lock().next);
            let listener = Box::new(move |news: &EtcdNews| position.lock().handle(news));
            let request = WatchRequest { keys: Keys::under(PREFIX), revision, progress: true, listener };
            self.stream = WatchStream::open(etcd, node, false, request).await.ok().map(|(stream, _)| stream);
        }
        let _ = self.stream.as_ref().map(WatchStream::ask_for_progress);
    }
}

pub async fn run(etcd: Arc<Etcd>) {
    let mut watchers = BTreeMap::<NodeName, Watcher>::new();
    loop {
        let running = etcd.nodes.running(Component::Etcd);
        for node in &running {
            watchers.entry(*node).or_default();
        }
        let due = watchers.iter_mut().filter(|(node, _)| running.contains(node));
        join_all(due.map(|(node, watcher)| watcher.refresh(&etcd, *node)).collect::<Vec<_>>()).await;
        etcd.recorder.sleep(PAUSE).await;
    }
}
