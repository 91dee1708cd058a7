//! Samples that are taken only when an invariant asks for them. A `watch` is that invariant's name.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Answer, Moment};
use crate::node::{NodeName, Slot};
use crate::text::brief;

/// Three views of who is in etcd. A member or an endpoint is named after its node or, if it has none, by its URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Members {
    pub sent: Moment,
    /// The leader's list.
    pub answer: Answer<Vec<Member>>,
    /// The nodes on which an etcd or an apiserver runs.
    pub live: Vec<NodeName>,
    /// The `--etcd-servers` of each running apiserver.
    pub endpoints: BTreeMap<NodeName, Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub learner: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nodes {
    pub sent: Moment,
    /// The nodes that exist and have a kubelet.
    pub expected: Vec<String>,
    pub answer: Answer<BTreeMap<String, NodeState>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeState {
    pub ready: bool,
    /// When its lease was renewed, on its own clock. Only a change in it means anything.
    pub heartbeat: i64,
}

/// A component was given real work, and asked before and after whether it is ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub sent: Moment,
    pub slot: Slot,
    pub finding: Truth,
}

impl Probe {
    pub const PERIOD: Duration = Duration::from_secs(1);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Truth {
    Works,
    SaysNotReady,
    /// It says that it is ready, and the work was not done.
    Fails(String),
    /// No work could be given to it, as when it does not lead.
    Untried,
}

/// One apiserver's Priority and Fairness levels, without `exempt`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seats {
    pub sent: Moment,
    pub node: NodeName,
    pub answer: Answer<BTreeMap<String, Level>>,
}

impl Seats {
    pub const PERIOD: Duration = Duration::from_secs(2);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// Requests, each of which has one seat or more.
    pub executing: f64,
    /// The seats in use, from 1.22 on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seats: Option<f64>,
    /// For how long, in all, the requests that have finished were executing.
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub sent: Moment,
    pub watch: String,
    pub slot: Slot,
    /// The sum of the series that match. `None` if none does.
    pub answer: Answer<Option<f64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    pub sent: Moment,
    pub watch: String,
    pub node: NodeName,
    pub answer: Answer<Output>,
    /// Whether the output matched, before it was left out or had its secrets hidden.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matched: Option<bool>,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// `None` if it was killed.
    pub code: Option<i32>,
    /// Standard output and standard error.
    pub text: String,
}

impl Output {
    pub fn success(self) -> anyhow::Result<String> {
        anyhow::ensure!(self.code == Some(0), "{self}");
        Ok(self.text)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "it exited with code {code}")?,
            None => f.write_str("it timed out or was killed")?,
        }
        if self.text.trim().is_empty() { Ok(()) } else { write!(f, " and printed: {}", brief(&self.text, 240)) }
    }
}

/// The lines of one log that matched since it was last read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub watch: String,
    pub slot: Slot,
    pub count: usize,
    pub first: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogsRead {
    pub watch: String,
    /// How many logs there were to read.
    pub logs: usize,
}

/// A look at one Kubernetes object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub sent: Moment,
    pub watch: String,
    /// How it differs from what is wanted, if it does.
    pub answer: Answer<Option<String>>,
}
