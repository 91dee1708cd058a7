//! A node's agent: it takes requests on its standard input and reports on its standard output.
//!
//! That stream passes through the engine's API, so no fault in the cluster's network can touch it.

mod adopted;
mod exec;
mod payload_drop;
mod pod_logs;
mod stub;
mod supervisor;
mod tun;
mod usage;

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use futures::future::ready;
use futures::{FutureExt, TryFutureExt};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use rollproof_core::component::Component;

use crate::clock;
use crate::protocol::{AgentRequest, Command, HEARTBEAT, MISSED_HEARTBEATS, Reply, Report};
use supervisor::Supervised;

type Reports = mpsc::Sender<Report>;

pub fn main() -> Result<()> {
    on_one_thread(serve())
}

pub fn relay() -> Result<()> {
    on_one_thread(crate::relay::serve())
}

fn on_one_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    crate::open_files::raise_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // The thread that reads standard input cannot be joined.
    runtime.shutdown_background();
    result
}

async fn serve() -> Result<()> {
    let (reports, outbox) = mpsc::channel(256);
    let kept = Arc::new(AtomicBool::new(false));
    tokio::spawn(send_reports(outbox, kept.clone()));
    let mut agent =
        Agent { reports, processes: HashMap::new(), services: HashMap::new(), meter: usage::Meter::default() };
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let line = tokio::time::timeout(HEARTBEAT * MISSED_HEARTBEATS, lines.next_line()).await;
        match line {
            Ok(Ok(Some(line))) => {
                let command: Command = serde_json::from_str(&line).context("unreadable request")?;
                kept.fetch_or(matches!(command.request, AgentRequest::Outlive), Ordering::Relaxed);
                agent.handle(command).await;
            }
            _ if kept.load(Ordering::Relaxed) => std::future::pending().await,
            _ => return Ok(()),
        }
    }
}

async fn send_reports(mut outbox: mpsc::Receiver<Report>, kept: Arc<AtomicBool>) -> Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(report) = outbox.recv().await {
        // Nobody listens to a kept node, so its logs go where a person can find them.
        if let (Report::Log { component, text }, true) = (&report, kept.load(Ordering::Relaxed)) {
            let file = std::fs::File::options().create(true).append(true).open(format!("/var/log/{component}.log"));
            let _ = file.and_then(|mut file| file.write_all(text.as_bytes()));
        }
        stdout.write_all((serde_json::to_string(&report)? + "\n").as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}

struct Agent {
    reports: Reports,
    processes: HashMap<Component, Supervised>,
    /// TUN devices by name, and stubs by port.
    services: HashMap<String, AbortOnDropHandle<()>>,
    meter: usage::Meter,
}

impl Agent {
    /// Requests are handled concurrently, so that a slow one holds up no other.
    async fn handle(&mut self, Command { id, request }: Command) {
        let done = |result: Result<()>| ready(result.map(|()| Reply::Done)).boxed();
        let work = match request {
            AgentRequest::Ping | AgentRequest::Outlive => done(Ok(())),
            AgentRequest::Usage => ready(Ok(Reply::Usage(self.meter.read()))).boxed(),
            AgentRequest::Write(files) => done(files.iter().try_for_each(exec::write)),
            AgentRequest::Ask { socket, text } => {
                async move { exec::ask(&socket, &text).await.map(Reply::Text) }.boxed()
            }
            AgentRequest::Exec { argv, timeout, .. } => exec::exec(argv, timeout).map_ok(Reply::Output).boxed(),
            AgentRequest::Divert { name, treatment } => {
                self.end_service(&name).await;
                done(
                    treatment.map_or(Ok(()), |treatment| self.begin_service(name.clone(), tun::open(&name, treatment))),
                )
            }
            AgentRequest::Clock(component, shift) => done(clock::write_shift(&clock::shift_path(component), shift)),
            AgentRequest::Skip { total, components, pids } => {
                let written = components.iter().try_for_each(|it| clock::write_skipped(&clock::shift_path(*it), total));
                pids.into_iter().for_each(clock::wake_threads);
                done(written)
            }
            AgentRequest::Serve(stub) => {
                let name = stub.port.to_string();
                self.end_service(&name).await;
                done(self.begin_service(name, stub::open(*stub, self.reports.clone()).await))
            }
            AgentRequest::Adopt(component, supervision) => {
                self.processes.insert(component, adopted::adopt(component, supervision, self.reports.clone()));
                done(Ok(()))
            }
            AgentRequest::Process(component, command) => {
                let supervise = || Supervised::new(component, self.reports.clone());
                self.processes.entry(component).or_insert_with(supervise).command(command).boxed()
            }
        };
        let reports = self.reports.clone();
        tokio::spawn(async move {
            let result = work.await.map_err(|error| format!("{error:#}"));
            reports.send(Report::Reply { id, result }).await
        });
    }

    fn begin_service(
        &mut self,
        name: String,
        service: Result<impl Future<Output = ()> + Send + 'static>,
    ) -> Result<()> {
        self.services.insert(name, AbortOnDropHandle::new(tokio::spawn(service?)));
        Ok(())
    }

    async fn end_service(&mut self, name: &str) {
        if let Some(service) = self.services.remove(name) {
            service.abort();
            let _ = service.await;
        }
    }
}
