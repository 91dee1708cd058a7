//! What a step or a fault can wait for. The open invariants ask the same questions.

mod command;
mod fired;
mod log;
mod metric;
mod object;
mod ready;
mod request;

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
use crate::step::Cue;
use crate::wait::until;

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
        }
    }

    pub fn review(&self, walk: &mut Walk) {
        self.test().review(walk);
    }

    pub async fn comes(&self, cue: &Cue, limit: Duration) -> Result<()> {
        match self {
            // Not polled, so that a fault can follow a line within milliseconds.
            Self::Log(lines) => {
                tokio::time::timeout(limit, lines.holds(cue)).await.unwrap_or_else(|_| Err(lines.absence()))
            }
            _ => until(limit, || self.test().holds(cue)).await,
        }
    }
}
