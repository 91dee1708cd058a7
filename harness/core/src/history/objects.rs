//! What became of Kubernetes objects: whether they stayed as they were, and whether all views of them agree.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Answer, Moment};
use crate::node::NodeName;
use crate::value::Name;

/// A step has asked to change an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub sent: Moment,
    /// A kind, or the plural that a path has.
    pub kind: String,
    pub namespace: Option<String>,
    /// `None` for a whole collection.
    pub name: Option<String>,
    pub deletes: bool,
}

impl Touch {
    pub fn concerns(&self, kind: &str, namespace: Option<&str>, name: &str) -> bool {
        let (touched_kind, kind) = (self.kind.to_lowercase(), kind.to_lowercase());
        let ending = touched_kind.strip_prefix(kind.trim_end_matches('y'));
        ending.is_some_and(|ending| ["", "y", "s", "ys", "es", "ies"].contains(&ending))
            && namespace.is_none_or(|namespace| namespace == self.namespace.as_deref().unwrap_or("default"))
            && self.name.iter().all(|touched| touched == name)
    }

    pub fn is_of(&self, object: &ObjectName) -> bool {
        self.concerns(&object.kind, object.namespace.as_deref(), &object.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectName {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, self.name)
    }
}

/// One look at objects that a controller might harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection<T> {
    pub sent: Moment,
    /// When the controller concerned was given the latest piece of work that it had finished before this look.
    pub worked_since: Option<Moment>,
    pub answer: Answer<T>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub name: ObjectName,
    pub uid: String,
    /// `None` for the observers' own, which nobody changes.
    pub generation: Option<i64>,
    /// It has all its pods, ready and of one revision.
    pub is_settled: bool,
    /// Its ReplicaSets or ControllerRevisions.
    pub revisions: Vec<String>,
    pub pods: Vec<PodState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodState {
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    pub restarts: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Census {
    pub objects: usize,
    pub kinds: usize,
    pub harmed: Vec<Harmed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harmed {
    pub object: ObjectName,
    /// When it was written.
    pub since: Moment,
    /// What it goes with: its namespace and its definition.
    pub parents: Vec<ObjectName>,
    pub harm: Harm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    Deleted,
    Changed(String),
    Unreadable(String),
}

/// One apiserver's lists beside etcd's keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    pub sent: Moment,
    pub node: NodeName,
    pub answer: Answer<Compared>,
}

impl Agreement {
    pub const PERIOD: Duration = Duration::from_secs(3);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compared {
    pub objects: usize,
    /// The first few: what it has of an object, and what etcd has.
    pub differences: BTreeMap<String, String>,
    /// Resources that it answers 404 for.
    pub unserved: Vec<String>,
}

/// What an `expect` step found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub sent: Moment,
    pub step: String,
    pub id: Option<Name>,
    pub unmet: Option<String>,
    /// It was unmet because time ran out, and not because of what an answer said.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
}
