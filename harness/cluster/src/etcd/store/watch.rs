//! One gRPC stream of watches. It has a connection of its own, which a reader that stops can fill up.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use etcd_client::{WatchOptions, WatchResponse};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use rollproof_agent::wait::within;
use rollproof_core::history::{Change, EtcdNews, EtcdWatched, Event, Keys, Moment, abridge};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;

use super::{LARGEST_ANSWER, plain, text};
use crate::etcd::Etcd;
use crate::recorder::Recorder;

const OPENING: Duration = Duration::from_secs(10);
/// The id in an answer that is for every watch of the stream.
const EVERY_WATCH: i64 = -1;

pub struct WatchRequest {
    pub keys: Keys,
    /// By default, the next.
    pub revision: Option<i64>,
    /// Asks for progress notifications at the server's own interval.
    pub progress: bool,
    pub listener: Box<dyn Fn(&EtcdNews) + Send + Sync>,
}

impl WatchRequest {
    fn options(&self) -> Option<WatchOptions> {
        let options = WatchOptions::new().with_start_revision(self.revision.unwrap_or(0));
        let options = if self.keys.prefix { options.with_prefix() } else { options };
        Some(if self.progress { options.with_progress_notify() } else { options })
    }
}

struct Watch {
    id: u64,
    request: WatchRequest,
    asked: Moment,
    /// A progress notification that was requested before a watch began says nothing about that watch.
    was_asked_for_progress: bool,
}

type Opening = (Watch, oneshot::Sender<Result<()>>);

enum Instruction {
    Add(Opening),
    Cancel(u64),
    Progress,
    Read(bool),
}

/// Dropping it closes the stream.
pub struct WatchStream {
    pub node: NodeName,
    instructions: mpsc::UnboundedSender<Instruction>,
    is_read: AtomicBool,
    _reader: AbortOnDropHandle<()>,
}

impl WatchStream {
    /// Also returns the id of its first watch.
    pub async fn open(etcd: &Etcd, node: NodeName, needs_leader: bool, request: WatchRequest) -> Result<(Self, u64)> {
        let asked = etcd.recorder.now();
        let client = etcd.connect(node, needs_leader).await?;
        let mut client = client.watch_client().max_decoding_message_size(LARGEST_ANSWER);
        let opening = async { client.watch(&*request.keys.key, request.options()).await.map_err(plain) };
        let stream = within(OPENING, opening).await?;
        let (id, (instructions, inbox), (tell, opened)) =
            (etcd.store.next_id(), mpsc::unbounded_channel(), oneshot::channel());
        let reader = Reader {
            node,
            recorder: etcd.recorder.clone(),
            opening: [(Watch { id, request, asked, was_asked_for_progress: false }, tell)].into(),
            open: HashMap::new(),
        };
        let this = Self {
            node,
            instructions,
            is_read: true.into(),
            _reader: AbortOnDropHandle::new(tokio::spawn(reader.run(stream, inbox))),
        };
        within(OPENING, opened).await??;
        Ok((this, id))
    }

    pub async fn add(&self, etcd: &Etcd, request: WatchRequest) -> Result<u64> {
        let (id, (tell, opened)) = (etcd.store.next_id(), oneshot::channel());
        let asked = etcd.recorder.now();
        self.instruct(Instruction::Add((Watch { id, request, asked, was_asked_for_progress: false }, tell)))?;
        // The confirmation waits in the stream, like all else that is not read.
        if self.is_read.load(Ordering::Relaxed) { within(OPENING, opened).await?.map(|()| id) } else { Ok(id) }
    }

    pub fn cancel(&self, id: u64) {
        let _ = self.instruct(Instruction::Cancel(id));
    }

    pub fn ask_for_progress(&self) -> Result<()> {
        self.instruct(Instruction::Progress)
    }

    pub fn set_reading(&self, reads: bool) -> Result<()> {
        self.is_read.store(reads, Ordering::Relaxed);
        self.instruct(Instruction::Read(reads))
    }

    fn instruct(&self, instruction: Instruction) -> Result<()> {
        self.instructions.send(instruction).map_err(|_| anyhow!("the stream to {} has ended", self.node))
    }
}

struct Reader {
    node: NodeName,
    recorder: Recorder,
    /// etcd confirms them in the order in which they were asked for.
    opening: VecDeque<Opening>,
    /// By etcd's ids.
    open: HashMap<i64, Watch>,
}

impl Reader {
    async fn run(mut self, stream: etcd_client::WatchStream, inbox: mpsc::UnboundedReceiver<Instruction>) {
        let Err(error) = self.serve(stream, inbox).await else { return };
        self.open.values().for_each(|watch| self.tell(watch, EtcdNews::Ended(cause(&error))));
        self.opening.into_iter().for_each(|(_, opener)| drop(opener.send(Err(anyhow!(cause(&error))))));
    }

    async fn serve(
        &mut self,
        mut stream: etcd_client::WatchStream,
        mut inbox: mpsc::UnboundedReceiver<Instruction>,
    ) -> Result<()> {
        let mut reads = true;
        loop {
            let instruction = tokio::select! {
                biased;
                instruction = inbox.recv() => instruction,
                answer = stream.message(), if reads => {
                    self.handle(&answer.map_err(plain)?.context("the member ended it")?);
                    continue;
                }
            };
            match instruction {
                Some(Instruction::Add((watch, opener))) => {
                    stream.watch(&*watch.request.keys.key, watch.request.options()).await?;
                    self.opening.push_back((watch, opener));
                }
                Some(Instruction::Cancel(id)) => {
                    let cancelled = self.open.extract_if(|_, watch| watch.id == id).next();
                    if let Some((number, watch)) = cancelled {
                        self.tell(&watch, EtcdNews::Ended("its client closed it".into()));
                        stream.cancel(number).await?;
                    }
                }
                Some(Instruction::Progress) => {
                    self.open.values_mut().for_each(|watch| watch.was_asked_for_progress = true);
                    stream.request_progress().await?;
                }
                Some(Instruction::Read(wanted)) => {
                    reads = wanted;
                    self.open.values().for_each(|watch| self.tell(watch, EtcdNews::Reading(reads)));
                }
                None => return Ok(()),
            }
        }
    }

    fn tell(&self, watch: &Watch, news: EtcdNews) {
        self.recorder.record(Event::EtcdWatched(EtcdWatched { id: watch.id, news: news.clone() }));
        (watch.request.listener)(&news);
    }

    fn handle(&mut self, answer: &WatchResponse) {
        let (number, revision) = (answer.watch_id(), answer.header().map_or(0, |header| header.revision()));
        if answer.created() {
            let Some((watch, opener)) = self.opening.pop_front() else { return };
            if answer.canceled() {
                return drop(opener.send(Err(anyhow!("etcd refused it: {}", answer.cancel_reason()))));
            }
            let named = watch.request.revision.filter(|from| *from > 0);
            let (from, asked) = (named.unwrap_or(revision + 1), named.is_none().then_some(watch.asked));
            self.tell(&watch, EtcdNews::Opened { node: self.node, keys: watch.request.keys.clone(), from, asked });
            self.open.insert(number, watch);
            drop(opener.send(Ok(())));
        } else if answer.canceled() || answer.compact_revision() > 0 {
            let news = match answer.compact_revision() {
                0 => EtcdNews::Ended(format!("etcd cancelled it: {}", answer.cancel_reason())),
                oldest => EtcdNews::Compacted(oldest),
            };
            if let Some(watch) = self.open.remove(&number) {
                self.tell(&watch, news);
            }
        } else if answer.events().is_empty() {
            let is_meant = |(watch_id, watch): &(&i64, &Watch)| {
                **watch_id == number || (number == EVERY_WATCH && watch.was_asked_for_progress)
            };
            self.open.iter().filter(is_meant).for_each(|(_, watch)| self.tell(watch, EtcdNews::Progress(revision)));
        } else if let Some(watch) = self.open.get(&number) {
            let changes = answer.events().iter().filter_map(etcd_client::Event::kv).map(|pair| Change {
                revision: pair.mod_revision(),
                key: text(pair.key()),
                // A deletion has no version. `event_type` would panic on a type that it does not know.
                value: (pair.version() > 0).then(|| abridge(&text(pair.value()))),
            });
            self.tell(watch, EtcdNews::Delivered(changes.collect()));
        }
    }
}
