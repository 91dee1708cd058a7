//! Small real clients of the API, for components that we cannot run. They know nothing of scenarios or invariants.

mod machine_approver;
mod node_agent;

use anyhow::Result;
use clap::Parser;
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

use rollproof_core::value::stand_in::MachineApprover;

use crate::net::install_crypto;

pub use node_agent::NodeReport;

/// What follows `rollproof stand-in`.
#[derive(Parser)]
pub enum Invocation {
    MachineApprover(MachineApprover),
    NodeAgent(node_agent::Settings),
}

pub fn main(invocation: Invocation) -> Result<()> {
    install_crypto();
    tracing_subscriber::fmt().with_ansi(false).with_target(false).with_max_level(tracing::Level::INFO).init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // With a handler, it ends a sleep when time has been skipped.
    let _wakes = runtime.block_on(async { signal(SignalKind::from_raw(Signal::SIGURG as i32)) })?;
    match invocation {
        Invocation::MachineApprover(settings) => runtime.block_on(machine_approver::run(settings)),
        Invocation::NodeAgent(settings) => runtime.block_on(node_agent::run(settings)),
    }
}
