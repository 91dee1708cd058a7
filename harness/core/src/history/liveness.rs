//! Samples that show whether controllers and watches still receive events.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Answer, Moment};
use crate::node::NodeName;

/// These observers ask one question at a time, and wait this long for its answer.
pub const ADMIN_TIMEOUT: Duration = Duration::from_secs(2);

/// One listing of the CertificateSigningRequests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Csrs {
    pub sent: Moment,
    /// Those of nodes. One whose state is final is in one listing, and then no more.
    pub answer: Answer<Vec<Csr>>,
    /// What running kubelets are set up to ask for, and have not been seen to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<(NodeName, CsrKind)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Csr {
    pub name: String,
    pub kind: CsrKind,
    /// Whose certificate it asks for.
    pub node: String,
    pub state: CsrState,
}

impl Csr {
    /// The node for which the observer itself asks.
    pub const PROBE: &str = "csr-probe";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CsrKind {
    Client,
    Serving,
}

impl fmt::Display for CsrKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CsrState {
    Pending,
    /// And not yet signed.
    Approved,
    Issued,
    Denied,
    Failed,
}

impl CsrState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Approved)
    }
}

/// A write that every observed watch should deliver. The numbers rise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub sent: Moment,
    pub answer: Answer<u64>,
}

/// Something happened on a watch through the balancer. No two watches have one `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub id: u64,
    pub news: WatchNews,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum WatchNews {
    Opened { protocol: Protocol, served_by: Option<NodeName> },
    Delivered(u64),
    Ended(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    pub const ALL: [Self; 2] = [Self::Http1, Self::Http2];
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Http1 => "HTTP/1.1",
            Self::Http2 => "HTTP/2",
        })
    }
}

/// One look at a piece of work that the cluster's controllers were given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub sent: Moment,
    pub duty: Duty,
    /// Since when it has been theirs to do. `None` while it cannot be given to them.
    pub given: Option<Moment>,
    /// Whether it is done.
    pub answer: Answer<bool>,
}

impl Progress {
    /// From the end of one round of duties to the start of the next.
    pub const REST: Duration = Duration::from_secs(2);
}

/// Of a Deployment's pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Duty {
    Creation,
    Binding,
    Collection,
}
