//! What the harness and a node's agent say to each other, one JSON value a line. Both are the same executable.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::component::Component;
use crate::history::Exit;

pub const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub id: u64,
    pub order: Order,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Ping,
    /// Stay up when the harness has gone.
    Outlive,
    Write(Vec<File>),
    /// Send `text` to a Unix socket and return the answer.
    Ask {
        socket: String,
        text: String,
    },
    /// Run it, and run it again whenever it exits.
    Start {
        component: Component,
        argv: Vec<String>,
    },
    /// SIGTERM, then SIGKILL after `grace`. It stays down. The reply comes when it has exited.
    Stop {
        component: Component,
        grace: Duration,
    },
}

impl Order {
    pub fn component(&self) -> Option<Component> {
        match self {
            Self::Start { component, .. } | Self::Stop { component, .. } => Some(*component),
            Self::Ping | Self::Outlive | Self::Write(_) | Self::Ask { .. } => None,
        }
    }

    /// How long it may rightly take, beyond the trip there and back.
    pub fn duration(&self) -> Duration {
        match self {
            Self::Stop { grace, .. } => *grace,
            _ => Duration::ZERO,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub content: String,
}

impl File {
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self { path: path.into(), content: content.into() }
    }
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
}
