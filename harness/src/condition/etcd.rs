//! `etcd-get`, `etcd-put`, `etcd-delete` and `etcd-txn`: an operation on one member gets the answer that is expected.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Test, unmet};
use crate::history::{Claim, Committed, Comparison, Keys, KvOp, Transaction};
use crate::plan::Walk;
use crate::step::Cue;
use crate::text::{brief, count};
use crate::value::{Name, Pattern, Period, Revision, Target};
use crate::yaml::At;

/// etcd's own limit is 1.5 MiB unless it is raised, and its advice is at most 10.
const LARGEST_VALUE: u32 = 10 << 20;

pub trait Operation {
    fn review(&self, walk: &mut Walk);

    fn transaction(&self, cue: &Cue, n: u32) -> Result<Transaction>;

    fn check(&self, _: &Cue, _n: u32, _: &Committed) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Etcd{T}")]
pub struct OnMember<T> {
    #[serde(rename = "<rest>")]
    operation: T,
    /// By default, the leader.
    node: Option<At<Target>>,
    #[serde(default = "Period::of_secs::<5>", deserialize_with = "Period::positive")]
    timeout: Period,
    #[serde(default = "crate::value::one")]
    times: u32,
    #[serde(default = "crate::value::one")]
    at_once: u32,
    /// An error will do, and so will no answer.
    #[serde(default)]
    may_fail: bool,
    /// It must fail, with an error that matches.
    error: Option<Pattern>,
}

#[async_trait(?Send)]
impl<T: Operation> Test for OnMember<T> {
    fn review(&self, walk: &mut Walk) {
        walk.member(self.node.as_ref());
        walk.repetition(self.times, self.at_once);
        self.operation.review(walk);
        if self.may_fail && self.error.is_some() {
            walk.refuse(walk.here, "with `mayFail`, the error is not looked at", "remove one of them");
        }
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        let node = cue.member(self.node.as_ref()).await?;
        let attempt = async |n| {
            let transaction = self.operation.transaction(cue, n)?;
            let checked = match (cue.cluster.transact(node, &transaction, self.timeout.0).await, &self.error) {
                (Err(error), Some(wanted)) if wanted.is_in(&error.to_string()) => Ok(()),
                (Err(_), None) if self.may_fail => Ok(()),
                (Err(error), _) => Err(error),
                (Ok(_), Some(wanted)) => Err(anyhow::anyhow!("it succeeded, and did not fail with `{wanted}`")),
                (Ok(committed), None) => {
                    let first = committed.found.iter().flatten().next();
                    cue.keep(json!({"revision": committed.revision, "succeeded": committed.succeeded,
                        "count": committed.found.iter().flatten().count(), "value": first.map(|own| &own.value),
                        "modRevision": first.map_or(0, |own| own.modified)}));
                    self.operation.check(cue, n, &committed)
                }
            };
            unmet(checked.with_context(|| format!("{transaction} on {node}")))
        };
        stream::iter(1..=self.times).map(&attempt).buffer_unordered(self.at_once as usize).try_collect().await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Keys", extend("x-short" = true))]
pub struct Delete {
    key: String,
    #[serde(default)]
    prefix: bool,
}

impl Delete {
    fn keys(&self, cue: &Cue, n: u32) -> Result<Keys> {
        Ok(Keys { key: cue.fill(&self.key, n)?, prefix: self.prefix })
    }
}

impl Operation for Delete {
    fn review(&self, walk: &mut Walk) {
        walk.etcd_key(&self.key, self.prefix);
    }

    fn transaction(&self, cue: &Cue, n: u32) -> Result<Transaction> {
        Ok(KvOp::Delete(self.keys(cue, n)?).into())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Get", extend("x-short" = true))]
pub struct Get {
    key: String,
    #[serde(default)]
    prefix: bool,
    revision: Option<At<Revision>>,
    /// From the member's own store, which needs no quorum and may be behind.
    #[serde(default)]
    serializable: bool,
    equals: Option<String>,
    matches: Option<Pattern>,
    lacks: Option<Pattern>,
    #[serde(default)]
    absent: bool,
    count: Option<usize>,
}

impl Operation for Get {
    fn review(&self, walk: &mut Walk) {
        walk.etcd_key(&self.key, self.prefix);
        walk.revision(self.revision.as_ref());
        if self.absent && (self.equals.is_some() || self.matches.is_some() || self.count.is_some()) {
            walk.refuse(walk.here, "an absent key has no value", "keep `absent` alone");
        }
    }

    fn transaction(&self, cue: &Cue, n: u32) -> Result<Transaction> {
        let (keys, serializable) = (Keys { key: cue.fill(&self.key, n)?, prefix: self.prefix }, self.serializable);
        let revision = self.revision.as_ref().map(|revision| cue.revision(revision)).transpose()?;
        Ok(if serializable || revision.is_some() {
            KvOp::Peek { keys, revision, serializable }
        } else {
            KvOp::Get(keys)
        }
        .into())
    }

    fn check(&self, cue: &Cue, n: u32, committed: &Committed) -> Result<()> {
        let values: Vec<_> = committed.found.iter().flatten().map(|entry| entry.value.as_str()).collect();
        let wanted = self.absent.then_some(0).or(self.count);
        ensure!(wanted.is_none_or(|wanted| wanted == values.len()), "it found {}", count(values.len(), "key"));
        if let Some(wanted) = &self.equals {
            let (wanted, first) = (cue.fill(wanted, n)?, values.first().context("it found no key")?);
            ensure!(values.iter().all(|value| *value == wanted), "it read `{}`, not `{wanted}`", brief(first, 80));
        }
        if let Some(pattern) = &self.matches {
            ensure!(values.iter().any(|value| pattern.is_in(value)), "no value matches `{pattern}`");
        }
        // A slip in the key would meet `lacks` with nothing read.
        ensure!(self.lacks.is_none() || wanted.is_some() || !values.is_empty(), "it found no key");
        match self.lacks.as_ref().and_then(|pattern| values.iter().find_map(|value| pattern.find(value))) {
            Some(found) => bail!("the value has `{}`", brief(found, 80)),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Put", extend("x-short" = true))]
pub struct Put {
    key: String,
    /// By default, one that no other put has.
    value: Option<String>,
    /// Pad the value to this many bytes.
    size: Option<u32>,
    /// The `id` of an `etcd-grant`.
    lease: Option<At<Name>>,
}

impl Operation for Put {
    fn review(&self, walk: &mut Walk) {
        walk.etcd_key(&self.key, false);
        self.size.iter().for_each(|size| walk.count("size", *size, LARGEST_VALUE));
        self.lease.iter().for_each(|grant| walk.lease(grant));
    }

    fn transaction(&self, cue: &Cue, n: u32) -> Result<Transaction> {
        let mut value = self.value.as_ref().map_or_else(|| Ok(format!("{}#{n}", cue.path)), |own| cue.fill(own, n))?;
        value += &".".repeat((self.size.unwrap_or(0) as usize).saturating_sub(value.len()));
        let lease = self.lease.as_ref().map(|grant| cue.lease(grant)).transpose()?;
        Ok(KvOp::Put { key: cue.fill(&self.key, n)?, value, lease }.into())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Compare {
    key: String,
    value: Option<String>,
    mod_revision: Option<At<Revision>>,
    exists: Option<bool>,
}

impl Compare {
    fn comparisons(&self, cue: &Cue, n: u32) -> Result<Vec<Comparison>> {
        let claims = [
            self.value.as_ref().map(|value| cue.fill(value, n).map(Claim::Value)),
            self.mod_revision.as_ref().map(|revision| cue.revision(revision).map(Claim::Modified)),
            self.exists.map(|exists| Ok(Claim::Exists(exists))),
        ];
        claims
            .into_iter()
            .flatten()
            .map(|claim| Ok(Comparison { key: cue.fill(&self.key, n)?, claim: claim? }))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "TxnPart")]
enum Part {
    Get(Delete),
    Put(Put),
    Delete(Delete),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Txn {
    compare: Vec<At<Compare>>,
    success: Vec<Part>,
    failure: Vec<Part>,
    /// Whether the comparisons must be true, or must not.
    succeeds: Option<bool>,
}

impl Operation for Txn {
    fn review(&self, walk: &mut Walk) {
        for compare in &self.compare {
            walk.etcd_key(&compare.key, false);
            walk.revision(compare.mod_revision.as_ref());
            if compare.value.value.is_none() && compare.mod_revision.is_none() && compare.exists.is_none() {
                walk.miss(compare.at, "this compares nothing", "add `value`, `modRevision` or `exists`");
            }
        }
        for part in self.success.iter().chain(&self.failure) {
            match part {
                Part::Get(keys) | Part::Delete(keys) => keys.review(walk),
                Part::Put(put) => put.review(walk),
            }
        }
        if self.compare.is_empty() && self.success.is_empty() {
            walk.miss(walk.here, "this transaction does nothing", "add `success: [{put: KEY}]`");
        }
    }

    fn transaction(&self, cue: &Cue, n: u32) -> Result<Transaction> {
        let operations = |part: &Part| match part {
            Part::Get(keys) => Ok(vec![KvOp::Get(keys.keys(cue, n)?)]),
            Part::Delete(keys) => Ok(vec![KvOp::Delete(keys.keys(cue, n)?)]),
            Part::Put(put) => put.transaction(cue, n).map(|lone| lone.success),
        };
        let branch = |parts: &[Part]| anyhow::Ok(parts.iter().map(&operations).collect::<Result<Vec<_>>>()?.concat());
        let compare = self.compare.iter().map(|own| own.comparisons(cue, n)).collect::<Result<Vec<_>>>()?.concat();
        Ok(Transaction { compare, success: branch(&self.success)?, failure: branch(&self.failure)? })
    }

    fn check(&self, _: &Cue, _: u32, Committed { succeeded, .. }: &Committed) -> Result<()> {
        ensure!(self.succeeds.is_none_or(|wanted| wanted == *succeeded), "its comparisons were {succeeded}");
        Ok(())
    }
}
