//! Keeps one process running, and reports every start, exit and line of output.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::Reports;
use super::protocol::Report;
use crate::component::Component;
use crate::history::Exit;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// A process that has run this long starts again without a long wait.
const SETTLED: Duration = Duration::from_secs(10);
/// Its children may hold the pipe open after it has gone.
const LAST_WORDS: Duration = Duration::from_millis(250);
const CHUNK: usize = 64 << 10;

enum Wish {
    Start(Vec<String>),
    Stop(Duration),
}

type Done = oneshot::Sender<Result<()>>;

#[derive(Clone)]
pub struct Supervised(mpsc::UnboundedSender<(Wish, Done)>);

impl Supervised {
    pub fn new(component: Component, reports: Reports) -> Self {
        let (wishes, inbox) = mpsc::unbounded_channel();
        let supervisor = Supervisor {
            component,
            reports,
            argv: None,
            running: None,
            due: None,
            backoff: FIRST_BACKOFF,
            stopping: Vec::new(),
        };
        tokio::spawn(supervisor.run(inbox));
        Self(wishes)
    }

    pub async fn start(&self, argv: Vec<String>) -> Result<()> {
        self.wish(Wish::Start(argv)).await
    }

    pub async fn stop(&self, grace: Duration) -> Result<()> {
        self.wish(Wish::Stop(grace)).await
    }

    async fn wish(&self, wish: Wish) -> Result<()> {
        let (done, result) = oneshot::channel();
        self.0.send((wish, done)).map_err(|_| anyhow!("the supervisor has ended"))?;
        result.await?
    }
}

struct Running {
    child: Child,
    since: Instant,
    output: JoinHandle<()>,
    asked_to_exit: bool,
}

impl Running {
    fn signal(&self, signal: Signal) {
        // No id means that it has exited already, which the supervisor is about to learn.
        if let Some(pid) = self.child.id().and_then(|pid| i32::try_from(pid).ok()) {
            let _ = kill(Pid::from_raw(pid), signal);
        }
    }
}

struct Supervisor {
    component: Component,
    reports: Reports,
    /// `None` while it is meant to be down.
    argv: Option<Vec<String>>,
    running: Option<Running>,
    /// When to kill a process that is stopping, or to start one that has exited.
    due: Option<Instant>,
    backoff: Duration,
    stopping: Vec<Done>,
}

impl Supervisor {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<(Wish, Done)>) {
        loop {
            let (running, due) = (self.running.as_mut(), self.due);
            tokio::select! {
                Some(status) = async { running?.child.wait().await.ok() } => self.exited(status).await,
                Some(()) = async { sleep_until(due?).await; Some(()) } => self.act_when_due().await,
                wish = inbox.recv() => match wish {
                    Some((wish, done)) => self.grant(wish, done).await,
                    None => return,
                },
            }
        }
    }

    async fn grant(&mut self, wish: Wish, done: Done) {
        let result = match (wish, &mut self.running) {
            (Wish::Start(argv), running) => {
                self.argv = Some(argv);
                self.backoff = FIRST_BACKOFF;
                if running.is_some() { Ok(()) } else { self.spawn().await }
            }
            (Wish::Stop(_), None) => {
                (self.argv, self.due) = (None, None);
                Ok(())
            }
            (Wish::Stop(grace), Some(running)) => {
                running.asked_to_exit = true;
                running.signal(Signal::SIGTERM);
                (self.argv, self.due) = (None, Some(Instant::now() + grace));
                return self.stopping.push(done);
            }
        };
        let _ = done.send(result);
    }

    async fn act_when_due(&mut self) {
        self.due = None;
        if let Some(running) = &self.running {
            running.signal(Signal::SIGKILL);
        } else if let Err(error) = self.spawn().await {
            self.report(Report::Log { component: self.component, text: format!("rollproof: {error:#}\n") }).await;
            self.due = Some(Instant::now() + LONGEST_BACKOFF);
        }
    }

    async fn spawn(&mut self) -> Result<()> {
        self.due = None;
        let Some((program, arguments)) = self.argv.as_deref().and_then(<[_]>::split_first) else { return Ok(()) };
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        drop(command);
        self.report(Report::Started { component: self.component, pid: child.id().unwrap_or_default() }).await;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let output = tokio::spawn(forward_output(self.component, reader, self.reports.clone()));
        self.running = Some(Running { child, since: Instant::now(), output, asked_to_exit: false });
        Ok(())
    }

    async fn exited(&mut self, status: ExitStatus) {
        let Some(ended) = self.running.take() else { return };
        let _ = timeout(LAST_WORDS, ended.output).await;
        let exit = status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code);
        self.report(Report::Exited { component: self.component, exit, asked: ended.asked_to_exit }).await;
        for done in self.stopping.drain(..) {
            let _ = done.send(Ok(()));
        }
        if ended.since.elapsed() > SETTLED {
            self.backoff = FIRST_BACKOFF;
        }
        self.due = self.argv.is_some().then(|| Instant::now() + self.backoff);
        self.backoff = (self.backoff * 2).min(LONGEST_BACKOFF);
    }

    async fn report(&self, report: Report) {
        let _ = self.reports.send(report).await;
    }
}

async fn forward_output(component: Component, mut output: pipe::Receiver, reports: Reports) {
    let mut unsent = Vec::with_capacity(CHUNK);
    loop {
        unsent.reserve(CHUNK);
        let ended = !matches!(output.read_buf(&mut unsent).await, Ok(1..));
        let whole_lines = unsent.iter().rposition(|byte| *byte == b'\n').map(|newline| newline + 1);
        let ready = if ended || unsent.len() > CHUNK * 4 { unsent.len() } else { whole_lines.unwrap_or(0) };
        let text = String::from_utf8_lossy(unsent.drain(..ready).as_slice()).into_owned();
        if (!text.is_empty() && reports.send(Report::Log { component, text }).await.is_err()) || ended {
            return;
        }
    }
}
