//! `suite.json`: what `test` set out to run, so that a merge or a resumption knows what is missing.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use rollproof_core::history::FORMAT;
use rollproof_judge::report::Absent;

use crate::run::write_json;

pub const FILE: &str = "suite.json";
const MOST_SHARDS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suite {
    format: u32,
    pub seed: u64,
    pub shard: Option<Shard>,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub folder: String,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Due,
    Begun,
    Skipped(String),
    CouldNotRun(String),
}

impl Suite {
    pub fn new(seed: u64, shard: Option<Shard>, cases: Vec<Case>) -> Self {
        Self { format: FORMAT, seed, shard, cases }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let read = || {
            let suite: Self = serde_json::from_slice(&std::fs::read(&path)?)?;
            ensure!(suite.format <= FORMAT, "it has a newer format than this release reads; upgrade rollproof");
            Ok(suite)
        };
        path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn has_only_skipped(&self) -> bool {
        !self.cases.is_empty() && self.cases.iter().all(|case| matches!(case.state, State::Skipped(_)))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join(FILE), self)
    }
}

impl Case {
    /// Why it has no run, for one that has none.
    pub fn absence(&self) -> Absent {
        let why = match &self.state {
            State::Due => "the test ended before its turn",
            State::Begun => "its folder is missing",
            State::Skipped(why) | State::CouldNotRun(why) => why,
        };
        Absent { name: self.name.clone(), why: why.to_owned(), is_excused: matches!(self.state, State::Skipped(_)) }
    }
}

/// `I/N`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    index: usize,
    pub of: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, of: 1 };

    /// Cases are assigned round-robin, so that the variants of a long scenario go to different shards.
    pub fn has(self, position: usize) -> bool {
        position % self.of + 1 == self.index
    }

    /// The position of its case with this number, from 0.
    pub fn position(self, number: u64) -> u64 {
        number.wrapping_mul(self.of as u64).wrapping_add(self.index as u64 - 1)
    }

    pub fn missing(present: &[Self]) -> impl Iterator<Item = Self> {
        let all = present.iter().flat_map(|shard| (1..=shard.of).map(|index| Self { index, of: shard.of }));
        BTreeSet::from_iter(all).into_iter().filter(|shard| !present.contains(shard))
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').and_then(|(index, of)| Some((index.parse().ok()?, of.parse().ok()?)));
        match parts {
            Some((index @ 1.., of @ ..=MOST_SHARDS)) if index <= of => Ok(Self { index, of }),
            _ => Err(format!("write it like 1/2 or 2/2, with at most {MOST_SHARDS} shards")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.of)
    }
}

rollproof_core::serde_as_text!(Shard);
