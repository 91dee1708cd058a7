//! The steps of a scenario.

use serde::{Deserialize, Serialize};

use super::Upgrade;
use crate::value::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Upgrade(Box<Upgrade>),
    Observe(Period),
}
