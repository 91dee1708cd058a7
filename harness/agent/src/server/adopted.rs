//! Follows a process that a kubelet or systemd keeps running, and takes the same commands as the supervisor does.
//!
//! That manager decides when it starts again, with its own back-off. Only the manager sees its exit status.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval};

use rollproof_core::component::Component;
use rollproof_core::history::Exit;

use super::supervisor::{Done, SIGNAL_EFFECT, Supervised, forward_output};
use super::{Reports, exec, pod_logs};
use crate::protocol::{LogSource, ProcessCommand, Reply, Report, Supervision};

const POLL: Duration = Duration::from_millis(100);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);
/// The kernel keeps this much of a program's name.
const NAME_LENGTH: usize = 15;

pub fn adopt(component: Component, supervision: Supervision, reports: Reports) -> Supervised {
    match supervision.log.clone() {
        LogSource::Pod => drop(tokio::spawn(pod_logs::forward(component, reports.clone()))),
        LogSource::Follower(argv) => {
            let reports = reports.clone();
            tokio::spawn(async move {
                let (_follower, output) = exec::spawn(&argv)?;
                forward_output(component, output, reports).await;
                anyhow::Ok(())
            });
        }
    }
    let (commands, inbox) = mpsc::unbounded_channel();
    let (desired, holds, expected_exits, running, is_withheld, waiting) = Default::default();
    tokio::spawn(
        AdoptedProcess {
            component,
            supervision,
            reports,
            desired,
            holds,
            expected_exits,
            running,
            is_withheld,
            waiting,
        }
        .run(inbox),
    );
    Supervised(commands)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum DesiredState {
    /// No command has come since the node booted.
    #[default]
    Unset,
    Up,
    /// Down, once it has exited by itself.
    DownAfterExit,
    Down,
}

struct Running {
    pid: u32,
    told_to_end: bool,
    signalled: Option<Instant>,
    kill_at: Option<Instant>,
}

impl Running {
    fn signal(&self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.pid.cast_signed()), signal);
    }
}

struct AdoptedProcess {
    component: Component,
    supervision: Supervision,
    reports: Reports,
    desired: DesiredState,
    holds: usize,
    expected_exits: usize,
    running: Option<Running>,
    /// Not known at first, since it outlasts a reboot.
    is_withheld: Option<bool>,
    /// The commands that wait for its exit.
    waiting: Vec<Done>,
}

impl AdoptedProcess {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<(ProcessCommand, Done)>) {
        let mut ticks = interval(POLL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    // Before the poll, so that a hold that is released as soon as it has died is a plain kill.
                    let _ = self.instruct_manager().await;
                    self.poll().await;
                }
                command = inbox.recv() => match command {
                    Some((command, done)) => self.handle(command, done).await,
                    None => return,
                },
            }
        }
    }

    async fn handle(&mut self, command: ProcessCommand, done: Done) {
        self.poll().await;
        match command {
            ProcessCommand::Start(_) => self.desired = DesiredState::Up,
            ProcessCommand::DoNotRestart => self.desired = DesiredState::DownAfterExit,
            ProcessCommand::Release => self.holds = self.holds.saturating_sub(1),
            ProcessCommand::ExpectExits(exits) => self.expected_exits = exits,
            ProcessCommand::Stop(grace) | ProcessCommand::Hold(grace) => {
                if matches!(command, ProcessCommand::Stop(_)) {
                    self.desired = DesiredState::Down;
                } else {
                    self.holds += 1;
                }
                if let Some(running) = &mut self.running {
                    if !std::mem::replace(&mut running.told_to_end, true) || grace.is_zero() {
                        running.signal(if grace.is_zero() { Signal::SIGKILL } else { Signal::SIGTERM });
                    }
                    running.kill_at = running.kill_at.into_iter().chain([Instant::now() + grace]).min();
                    return self.waiting.push(done);
                }
            }
            ProcessCommand::Signal(signal) => {
                let sent = self.running.as_mut().context("it is not running").map(|running| {
                    running.told_to_end |= matches!(signal.0, Signal::SIGTERM | Signal::SIGINT);
                    if !matches!(signal.0, Signal::SIGSTOP | Signal::SIGCONT) {
                        running.signalled = Some(Instant::now());
                    }
                    running.signal(signal.0);
                    Reply::Pid(running.pid)
                });
                return drop(done.send(sent));
            }
        }
        let instructed = self.instruct_manager().await;
        // A manager that is still booting is told again at the next poll.
        let _ = done.send(
            instructed.or_else(|error| if self.is_unwanted() { Err(error) } else { Ok(()) }).map(|()| Reply::Done),
        );
    }

    fn is_unwanted(&self) -> bool {
        self.holds > 0 || matches!(self.desired, DesiredState::Down | DesiredState::DownAfterExit)
    }

    /// The manager is told to leave it down only once it has exited: it would send a second SIGTERM, which cuts a
    /// graceful stop short.
    async fn instruct_manager(&mut self) -> Result<()> {
        let withhold = self.is_unwanted();
        let can_wait = if withhold { self.running.is_some() } else { self.desired == DesiredState::Unset };
        if self.is_withheld != Some(withhold) && !can_wait {
            let command = if withhold { &self.supervision.withhold } else { &self.supervision.restore };
            exec::exec(command.clone(), COMMAND_TIMEOUT).await?.success()?;
            self.is_withheld = Some(withhold);
        }
        Ok(())
    }

    async fn poll(&mut self) {
        let component = self.component;
        if let Some(ended) = self.running.take_if(|running| !is_process_of(component, running.pid)) {
            let signalled = ended.signalled.is_some_and(|at| at.elapsed() < SIGNAL_EFFECT);
            let was_asked = ended.told_to_end || signalled || self.is_unwanted();
            let asked = was_asked || self.expected_exits > 0;
            self.expected_exits = self.expected_exits.saturating_sub(usize::from(!was_asked));
            let _ = self.reports.send(Report::Exited { component, exit: Exit::Unseen, asked }).await;
            if self.desired == DesiredState::Down {
                let _ = self.instruct_manager().await;
            }
            self.waiting.drain(..).for_each(|done| drop(done.send(Ok(Reply::Exited(Exit::Unseen)))));
        } else if self.running.is_none()
            && let Some((pid, argv)) = find(component)
        {
            let slipped_through = self.holds > 0 || self.desired == DesiredState::Down;
            let kill_at = slipped_through.then(Instant::now);
            self.running = Some(Running { pid, told_to_end: false, signalled: None, kill_at });
            let _ = self.reports.send(Report::Started { component, pid, argv }).await;
        }
        if let Some(running) =
            self.running.as_ref().filter(|process| process.kill_at.is_some_and(|at| at <= Instant::now()))
        {
            running.signal(Signal::SIGKILL);
        }
    }
}

fn is_process_of(component: Component, pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| is_live(&stat, component.name()))
}

fn is_live(stat: &str, name: &str) -> bool {
    let parts = stat.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") "));
    parts.is_some_and(|(comm, state)| comm == name.get(..NAME_LENGTH).unwrap_or(name) && !state.starts_with(['Z', 'X']))
}

fn find(component: Component) -> Option<(u32, Vec<String>)> {
    let pids = std::fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| is_process_of(component, *pid)).find_map(|pid| {
        let line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let argv: Vec<_> = line.split_terminator('\0').map(str::to_owned).collect();
        (!argv.is_empty() && !argv.iter().any(|word| word == "--version")).then_some((pid, argv))
    })
}

#[cfg(test)]
mod tests {
    use super::is_live;

    #[test]
    fn a_process_is_known_by_as_much_of_its_name_as_the_kernel_keeps() {
        assert!(is_live("7 (kube-controller) S 1", "kube-controller-manager"));
        assert!(is_live("7 (containerd) T 1", "containerd"));
        assert!(!is_live("7 (containerd-shim) S 1", "containerd"));
        assert!(!is_live("7 (etcd) Z 1", "etcd"));
    }
}
