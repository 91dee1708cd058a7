//! Small real clients of the API, for parties that cannot be had. They know nothing of scenarios or invariants.

mod machine_approver;
mod node_agent;

use anyhow::Result;
use clap::Parser;
pub use node_agent::NodeReport;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StandIn {
    MachineApprover,
}

/// What follows `rollproof stand-in`.
#[derive(Parser)]
pub enum Invocation {
    MachineApprover(machine_approver::Settings),
    NodeAgent(node_agent::Settings),
}

impl StandIn {
    /// The arguments with which this executable becomes it.
    pub fn command(self) -> Vec<String> {
        match self {
            Self::MachineApprover => vec!["stand-in".into(), "machine-approver".into()],
        }
    }

    pub fn check(self, arguments: &[String]) -> Result<(), String> {
        let complaint =
            |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
        Invocation::try_parse_from(self.command().iter().chain(arguments)).map(drop).map_err(complaint)
    }

    /// What is installed with it.
    pub fn objects(self) -> Vec<Value> {
        match self {
            Self::MachineApprover => vec![machine_approver::definition()],
        }
    }
}

pub fn main(invocation: Invocation) -> Result<()> {
    crate::net::install_crypto();
    tracing_subscriber::fmt().with_ansi(false).with_target(false).with_max_level(tracing::Level::INFO).init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match invocation {
        Invocation::MachineApprover(settings) => runtime.block_on(machine_approver::run(settings)),
        Invocation::NodeAgent(settings) => runtime.block_on(node_agent::run(settings)),
    }
}
