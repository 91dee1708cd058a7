//! What the harness and a node's agent say to each other, one JSON value a line. Both are the same executable.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::history::{Exit, Output};
use rollproof_core::value::{Route, Signal};

use crate::clock::Shift;

pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// A variable of the agent's, with pairs in JSON that are set for supervised processes only.
pub const PROCESS_ENVIRONMENT: &str = "ROLLPROOF_PROCESS_ENVIRONMENT";

#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub id: u64,
    pub request: AgentRequest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AgentRequest {
    Ping,
    Usage,
    /// Stay up when the harness has gone.
    Outlive,
    Write(Vec<File>),
    /// Send `text` to a Unix socket and return the answer.
    Ask {
        socket: String,
        text: String,
    },
    /// Run a program to its end.
    Exec {
        argv: Vec<String>,
        timeout: Duration,
        place: Place,
    },
    /// Hand the packets that are routed to the device `name` back to it. Without a treatment, remove the device.
    Divert {
        name: String,
        treatment: Option<Treatment>,
    },
    /// Set the wall clock of a component, which need not run.
    Clock(Component, Shift),
    /// Set how much time all the clocks of these components have skipped, and have these processes look at them.
    Skip {
        total: Duration,
        components: Vec<Component>,
        pids: Vec<u32>,
    },
    /// Answer HTTPS requests on a port. It replaces an earlier stub on that port.
    Serve(Box<Stub>),
    /// Something else starts and restarts this component. Commands for it go through that manager.
    Adopt(Component, Supervision),
    Process(Component, ProcessCommand),
}

/// Where a program runs. A node that runs from a node image has two containers, each with an agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// Among the node's own files and processes.
    Node,
    /// In the base container, which has our tools and shares the node's network.
    #[serde(rename = "Beside")]
    BaseContainer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supervision {
    /// A command that stops its manager from restarting it.
    pub withhold: Vec<String>,
    /// A command that undoes `withhold`.
    pub restore: Vec<String>,
    pub log: LogSource,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LogSource {
    /// The files that a kubelet keeps for the component's static pod.
    Pod,
    /// A command that prints the log, and never ends.
    Follower(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Treatment {
    Delay(Duration),
    /// A TCP connection is dropped from the packet that completes `bytes` on, and gets a line in the file `log`.
    DropFrom {
        bytes: Vec<u8>,
        log: String,
    },
}

/// A process runs while it has been started, and nothing holds it down.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ProcessCommand {
    /// Run it, and run it again whenever it exits.
    Start(Vec<String>),
    /// SIGTERM, then SIGKILL after the grace. The reply comes when it has exited.
    Stop(Duration),
    /// It is about to exit by itself, and stays down then.
    #[serde(rename = "Retire")]
    DoNotRestart,
    /// This many of its next exits are caused by its provisioner, and are not crashes.
    #[serde(rename = "Excuse")]
    ExpectExits(usize),
    /// As `Stop`, but until a `Release`. No grace means SIGKILL alone. The reply says how it exited, if it ran.
    Hold(Duration),
    Release,
    /// The reply is its process id.
    Signal(Signal),
}

impl AgentRequest {
    /// How long it may take, on top of the round trip.
    pub fn duration(&self) -> Duration {
        match self {
            Self::Process(_, ProcessCommand::Stop(limit) | ProcessCommand::Hold(limit))
            | Self::Exec { timeout: limit, .. } => *limit,
            _ => Duration::ZERO,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub base64: String,
}

impl File {
    pub fn new(path: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        Self { path: path.into(), base64: BASE64_STANDARD.encode(content) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stub {
    pub port: u16,
    pub cert: String,
    pub key: String,
    pub routes: Vec<Route>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Reply {
        id: u64,
        result: Result<Reply, String>,
    },
    Started {
        component: Component,
        pid: u32,
        argv: Vec<String>,
    },
    Exited {
        component: Component,
        exit: Exit,
        asked: bool,
    },
    /// Whole lines of its standard output and standard error.
    Log {
        component: Component,
        text: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Text(String),
    Output(Output),
    Exited(Exit),
    Pid(u32),
    Usage(Usage),
}

/// Totals over all of a node's threads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub ran: Duration,
    /// Ready to run, with no processor.
    pub waited: Duration,
    /// Held back by a CPU quota, on all processors together.
    pub throttled: Duration,
    pub machine: MachineUsage,
}

/// Totals since the engine's machine booted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MachineUsage {
    pub processors: usize,
    pub busy: Duration,
    /// By the hypervisor.
    pub stolen: Duration,
    pub short_of_memory: Duration,
}

/// Without this many heartbeats the harness is taken for dead, and the node ends itself.
pub const MISSED_HEARTBEATS: u32 = 9;

/// Of the relay. Streams whose readers have stopped must not use up the window that all share.
pub const SHARED_WINDOW: u32 = 1 << 30;
