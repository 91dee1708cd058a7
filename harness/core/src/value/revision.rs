//! A revision of etcd: a number, or what an earlier step got.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, TextOr};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "TextOr<FromStep>", into = "TextOr<FromStep>")]
pub enum Revision {
    Number(i64),
    Of(FromStep),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FromStep {
    pub of: Name,
    /// By default `revision`, or else `metadata.resourceVersion`.
    pub field: Option<String>,
    #[serde(default)]
    pub plus: i32,
}

impl TryFrom<TextOr<FromStep>> for Revision {
    type Error = String;

    fn try_from(written: TextOr<FromStep>) -> Result<Self, String> {
        let text = match written {
            TextOr::Map(step) => return Ok(Self::Of(step)),
            TextOr::Text(text) => text,
        };
        let number = text.parse().ok().filter(|number| *number >= 0).map(Self::Number);
        number
            .or_else(|| Some(Self::Of(FromStep { of: text.parse().ok()?, field: None, plus: 0 })))
            .ok_or_else(|| format!("`{text}` is no revision\nwrite a number, a step's id, or {{of: ID, plus: 1}}"))
    }
}

impl From<Revision> for TextOr<FromStep> {
    fn from(revision: Revision) -> Self {
        match revision {
            Revision::Number(number) => Self::Text(number.to_string()),
            Revision::Of(step) => Self::Map(step),
        }
    }
}
