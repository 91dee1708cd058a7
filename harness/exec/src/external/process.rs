//! A user's command as a process. It has the terminal, and it does not end with rollproof.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Stat;

pub struct Process {
    child: Child,
    began: Instant,
    /// When it was asked to end.
    asked: Option<Instant>,
}

/// Of this process, if it has a controlling terminal.
fn on_terminal() -> Option<Stat> {
    procfs::process::Process::myself().and_then(|process| process.stat()).ok().filter(|stat| stat.tty_nr != 0)
}

impl Process {
    pub fn start(mut command: Command) -> Result<Self> {
        // Only our own group can read from the terminal. Without one, what is sent to that group must not reach it.
        if on_terminal().is_none() {
            command.process_group(0);
        }
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child, began: Instant::now(), asked: None })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn time_since_asked(&self) -> Option<Duration> {
        self.asked.map(|asked| asked.elapsed())
    }

    pub fn exit(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Only once: many tools take a second signal as an order to skip their clean-up.
    pub fn ask_to_end(&mut self, signal: Signal) {
        if self.asked.is_some() {
            return;
        }
        self.asked = Some(Instant::now());
        let has_had_ctrl_c = signal == Signal::SIGINT && on_terminal().is_some_and(|stat| stat.tpgid == stat.pgrp);
        if !has_had_ctrl_c {
            for pid in self.with_descendants() {
                let _ = kill(Pid::from_raw(pid), signal);
            }
        }
    }

    /// A shell runs its trap only once the program that it waits for has ended. Parents come first.
    fn with_descendants(&self) -> Vec<i32> {
        let all = procfs::process::all_processes().into_iter().flatten().flatten();
        let parents: Vec<_> = all.filter_map(|process| Some((process.pid, process.stat().ok()?.ppid))).collect();
        let (mut family, mut done) = (Vec::from_iter(i32::try_from(self.id())), 0);
        while let Some(&parent) = family.get(done) {
            family.extend(parents.iter().filter(|(_, of)| *of == parent).map(|(pid, _)| pid));
            done += 1;
        }
        family
    }
}
