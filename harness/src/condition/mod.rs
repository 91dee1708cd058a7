//! What a step or a fault can wait for. The open invariants ask the same questions.

mod audit;
mod command;
pub mod etcd;
mod fired;
mod log;
mod metric;
mod object;
mod ready;
mod request;
mod watched;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
pub use command::Command;
pub use log::Lines;
pub use metric::{Metric, samples};
pub use object::{Object, ObjectRef};
pub use request::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::Walk;
use crate::step::{Cue, Step};
use crate::value::Name;
use crate::wait::until;
use crate::yaml::At;

/// The question was put, and the answer is not the one that is wanted. Any other error says nothing of the cluster.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unmet(String);

fn unmet(checked: Result<()>) -> Result<()> {
    checked.map_err(|error| Unmet(crate::text::cause(&error)).into())
}

#[async_trait(?Send)]
pub trait Test {
    fn review(&self, walk: &mut Walk);

    /// Asks once. An error says how things are instead.
    async fn holds(&self, cue: &Cue) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Ready(ready::Ready),
    Object(Object),
    Request(Request),
    Command(Command),
    Metric(Metric),
    Log(Lines),
    Fired(fired::Fired),
    Watched(watched::Watched),
    EtcdGet(etcd::OnMember<etcd::Get>),
    EtcdPut(etcd::OnMember<etcd::Put>),
    EtcdDelete(etcd::OnMember<etcd::Delete>),
    EtcdTxn(etcd::OnMember<etcd::Txn>),
}

impl Condition {
    fn test(&self) -> &dyn Test {
        match self {
            Self::Ready(test) => test,
            Self::Object(test) => test,
            Self::Request(test) => test,
            Self::Command(test) => test,
            Self::Metric(test) => test,
            Self::Log(test) => test,
            Self::Fired(test) => test,
            Self::Watched(test) => test,
            Self::EtcdGet(test) => test,
            Self::EtcdPut(test) => test,
            Self::EtcdDelete(test) => test,
            Self::EtcdTxn(test) => test,
        }
    }

    pub fn review(&self, walk: &mut Walk) {
        self.test().review(walk);
    }

    pub fn review_since(&self, since: Option<&At<Name>>, walk: &mut Walk) {
        self.review(walk);
        if let Some(step) = since {
            walk.step_id(step, step.at, "step that is done", Step::is_wanted);
            if !matches!(self, Self::Log(_)) {
                walk.refuse(step.at, "`since` says from where log lines count, and this reads no log", "remove it");
            }
        }
    }

    pub async fn holds(&self, cue: &Cue) -> Result<()> {
        self.test().holds(cue).await
    }

    pub async fn comes(&self, cue: &Cue, limit: Duration) -> Result<()> {
        match self {
            // Not polled, so that a fault can follow a line within milliseconds.
            Self::Log(lines) => {
                tokio::time::timeout(limit, lines.holds(cue)).await.unwrap_or_else(|_| unmet(Err(lines.absence())))
            }
            _ => until(limit, || self.test().holds(cue)).await,
        }
    }
}
