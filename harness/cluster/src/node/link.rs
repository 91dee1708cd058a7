//! The harness's end of the connection to one node's agent.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use rollproof_agent::protocol::{AgentRequest, Command, HEARTBEAT, Reply, Report};
use rollproof_agent::wait::within;
use rollproof_engine::docker::Stdio;

const ROUND_TRIP: Duration = Duration::from_secs(30);

/// `None` once the connection is closed.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Result<Reply, String>>>>>>;

/// Dropping it hangs up.
pub struct Link {
    commands: mpsc::UnboundedSender<Command>,
    waiting: Waiting,
    last_id: AtomicU64,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    /// `listener` gets every report that is no reply, and then `None` if the other end goes away.
    pub fn new(stdio: Stdio, listener: impl Fn(Option<Report>) + Send + Sync + 'static) -> Self {
        let (commands, outbox) = mpsc::unbounded_channel();
        let waiting: Waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let shared = waiting.clone();
        let task = tokio::spawn(async move {
            let mut lines = FramedRead::new(StreamReader::new(stdio.output), LinesCodec::new());
            let receive = async {
                while let Some(Ok(line)) = lines.next().await {
                    match serde_json::from_str(&line) {
                        Ok(Report::Reply { id, result }) => {
                            let asker = shared.lock().as_mut().and_then(|waiting| waiting.remove(&id));
                            asker.map(|asker| asker.send(result));
                        }
                        Ok(report) => listener(Some(report)),
                        Err(_) => break,
                    }
                }
            };
            tokio::select! { () = receive => {}, _ = send(stdio.input, outbox) => {} }
            listener(None);
            *shared.lock() = None;
        });
        Self { commands, waiting, last_id: AtomicU64::new(0), _task: AbortOnDropHandle::new(task) }
    }

    /// The future does not hold the link, so hanging up ends it.
    pub fn request(&self, request: AgentRequest) -> impl Future<Output = Result<Reply>> + use<> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (asker, reply) = oneshot::channel();
        self.waiting.lock().as_mut().map(|waiting| waiting.insert(id, asker));
        let limit = ROUND_TRIP + request.duration();
        let _ = self.commands.send(Command { id, request });
        within(limit, async { reply.await.map_err(|_| anyhow!("the node is down"))?.map_err(|error| anyhow!(error)) })
    }
}

async fn send(mut input: Pin<Box<dyn AsyncWrite + Send>>, mut outbox: mpsc::UnboundedReceiver<Command>) -> Result<()> {
    loop {
        let command = match tokio::time::timeout(HEARTBEAT, outbox.recv()).await {
            Ok(Some(command)) => command,
            Ok(None) => std::future::pending().await,
            Err(_) => Command { id: 0, request: AgentRequest::Ping },
        };
        input.write_all((serde_json::to_string(&command)? + "\n").as_bytes()).await?;
        input.flush().await?;
    }
}
