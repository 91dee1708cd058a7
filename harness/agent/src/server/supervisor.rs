//! Keeps one process running, and reports every start, exit and line of output.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use rollproof_core::component::Component;
use rollproof_core::history::Exit;

use super::Reports;
use crate::protocol::{PROCESS_ENVIRONMENT, ProcessCommand, Reply, Report};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// A process that has run this long starts again without a long wait.
const SETTLED: Duration = Duration::from_secs(10);
/// Its children may hold the pipe open after it has gone.
pub const OUTPUT_DRAIN: Duration = Duration::from_millis(250);
/// An exit this soon after a signal is put down to that signal.
pub const SIGNAL_EFFECT: Duration = Duration::from_secs(5);
const CHUNK: usize = 64 << 10;

pub type Done = oneshot::Sender<Result<Reply>>;

#[derive(Clone)]
pub struct Supervised(pub mpsc::UnboundedSender<(ProcessCommand, Done)>);

impl Supervised {
    pub fn new(component: Component, reports: Reports) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let supervisor = Supervisor {
            component,
            reports,
            argv: None,
            holds: 0,
            running: None,
            due: None,
            backoff: FIRST_BACKOFF,
            stopping: Vec::new(),
        };
        tokio::spawn(supervisor.run(inbox));
        Self(commands)
    }

    /// Commands are handled in the order of these calls.
    pub fn command(&self, command: ProcessCommand) -> impl Future<Output = Result<Reply>> + use<> {
        let (done, result) = oneshot::channel();
        let _ = self.0.send((command, done));
        async { result.await.map_err(|_| anyhow!("the supervisor has ended"))? }
    }
}

struct Running {
    child: Child,
    group: Option<Pid>,
    since: Instant,
    output: JoinHandle<()>,
    told_to_end: bool,
    signalled: Option<Instant>,
}

impl Running {
    fn signal(&self, signal: Signal) {
        // No id means that it has exited already, which the supervisor is about to learn.
        if let Some(pid) = self.child.id().and_then(|pid| i32::try_from(pid).ok()).map(Pid::from_raw) {
            // A process cannot pass these on to its workers.
            let reaches_group = matches!(signal, Signal::SIGKILL | Signal::SIGSTOP | Signal::SIGCONT);
            let _ = if reaches_group { killpg(pid, signal) } else { kill(pid, signal) };
        }
    }
}

struct Supervisor {
    component: Component,
    reports: Reports,
    /// `None` while it is meant to be down.
    argv: Option<Vec<String>>,
    holds: usize,
    running: Option<Running>,
    /// When to kill a process that is stopping, or to start one that has exited.
    due: Option<Instant>,
    backoff: Duration,
    stopping: Vec<Done>,
}

impl Supervisor {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<(ProcessCommand, Done)>) {
        loop {
            let (running, due) = (self.running.as_mut(), self.due);
            tokio::select! {
                Some(status) = async { running?.child.wait().await.ok() } => self.exited(status).await,
                Some(()) = async { sleep_until(due?).await; Some(()) } => self.act_when_due().await,
                command = inbox.recv() => match command {
                    Some((command, done)) => self.handle(command, done).await,
                    None => return,
                },
            }
        }
    }

    async fn handle(&mut self, command: ProcessCommand, done: Done) {
        let result = match command {
            ProcessCommand::Start(argv) => {
                (self.argv, self.backoff) = (Some(argv), FIRST_BACKOFF);
                self.spawn().await.map(|()| Reply::Done)
            }
            ProcessCommand::Release => {
                self.holds = self.holds.saturating_sub(1);
                self.spawn().await.map(|()| Reply::Done)
            }
            ProcessCommand::ExpectExits(_) => Ok(Reply::Done),
            ProcessCommand::DoNotRestart => {
                self.argv = None;
                Ok(Reply::Done)
            }
            ProcessCommand::Stop(grace) => {
                self.argv = None;
                return self.end(grace, done);
            }
            ProcessCommand::Hold(grace) => {
                self.holds += 1;
                return self.end(grace, done);
            }
            ProcessCommand::Signal(signal) => self.running.as_mut().context("it is not running").map(|running| {
                running.told_to_end |= matches!(signal.0, Signal::SIGTERM | Signal::SIGINT);
                if !matches!(signal.0, Signal::SIGSTOP | Signal::SIGCONT) {
                    running.signalled = Some(Instant::now());
                }
                running.signal(signal.0);
                Reply::Pid(running.child.id().unwrap_or_default())
            }),
        };
        let _ = done.send(result);
    }

    fn end(&mut self, grace: Duration, done: Done) {
        let Some(running) = &mut self.running else {
            return drop(done.send(Ok(Reply::Done)));
        };
        // Kubernetes' components take a second SIGTERM to mean "exit at once".
        if !std::mem::replace(&mut running.told_to_end, true) && !grace.is_zero() {
            running.signal(Signal::SIGTERM);
        }
        self.due = self.due.into_iter().chain([Instant::now() + grace]).min();
        self.stopping.push(done);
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

    /// Does nothing unless it should run and does not.
    async fn spawn(&mut self) -> Result<()> {
        let wanted = self.argv.clone().filter(|_| self.holds == 0 && self.running.is_none()).unwrap_or_default();
        let Some((program, arguments)) = wanted.split_first() else { return Ok(()) };
        self.due = None;
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(program);
        command.args(arguments).process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        if let Ok(environment) = std::env::var(PROCESS_ENVIRONMENT) {
            command.env_remove(PROCESS_ENVIRONMENT).envs(serde_json::from_str::<Vec<(String, String)>>(&environment)?);
        }
        let child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        drop(command);
        self.report(Report::Started { component: self.component, pid: child.id().unwrap_or_default(), argv: wanted })
            .await;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let output = tokio::spawn(forward_output(self.component, reader, self.reports.clone()));
        let group = child.id().and_then(|pid| i32::try_from(pid).ok()).map(Pid::from_raw);
        self.running =
            Some(Running { child, group, since: Instant::now(), output, told_to_end: false, signalled: None });
        Ok(())
    }

    async fn exited(&mut self, status: ExitStatus) {
        let Some(ended) = self.running.take() else { return };
        // As in a pod, a controller's children end with it.
        if let Some(group) = ended.group.filter(|_| self.component == Component::Controller) {
            let _ = killpg(group, Signal::SIGKILL);
        }
        let _ = timeout(OUTPUT_DRAIN, ended.output).await;
        let exit = status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code);
        let signalled = ended.signalled.is_some_and(|at| at.elapsed() < SIGNAL_EFFECT);
        let asked = ended.told_to_end || signalled || self.argv.is_none();
        self.report(Report::Exited { component: self.component, exit, asked }).await;
        for done in self.stopping.drain(..) {
            let _ = done.send(Ok(Reply::Exited(exit)));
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

pub async fn forward_output(component: Component, mut output: pipe::Receiver, reports: Reports) {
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
