//! `etcd-get`, `etcd-put`, `etcd-delete` and `etcd-txn`: an operation on one member gets the answer that is expected.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use rollproof_core::history::{Claim, Committed, Comparison, Keys, KvOp, Transaction};
use rollproof_core::text::{brief, count};
use rollproof_scenario::condition::etcd::{Compare, Delete, Get, OnMember, Part, Put, Txn};

use super::{Evaluate, has_timed_out, unmet_or_late};
use crate::context::ClusterContext;

trait Operation {
    fn transaction(&self, ctx: &ClusterContext, n: u32) -> Result<Transaction>;

    fn check(&self, _: &ClusterContext, _n: u32, _: &Committed) -> Result<()> {
        Ok(())
    }
}

#[async_trait(?Send)]
impl<T: Operation> Evaluate for OnMember<T> {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        let node = ctx.member(self.node.as_ref()).await?;
        let attempt = async |n| {
            let transaction = self.operation.transaction(ctx, n)?;
            let answer = ctx.cluster.etcd.transact(node, &transaction, self.timeout.0).await;
            let is_late = has_timed_out(&answer);
            let checked = match (answer, &self.error) {
                (Err(error), Some(wanted)) if wanted.is_in(&error.to_string()) => Ok(()),
                (Err(_), None) if self.may_fail => Ok(()),
                (Err(error), _) => Err(error),
                (Ok(_), Some(wanted)) => Err(anyhow::anyhow!("it succeeded, and did not fail with `{wanted}`")),
                (Ok(committed), None) => {
                    let first = committed.found.iter().flatten().next();
                    ctx.store_result(json!({"revision": committed.revision, "succeeded": committed.succeeded,
                        "count": committed.found.iter().flatten().count(), "value": first.map(|entry| &entry.value),
                        "modRevision": first.map_or(0, |entry| entry.modified)}));
                    self.operation.check(ctx, n, &committed)
                }
            };
            unmet_or_late(checked.with_context(|| format!("{transaction} on {node}")), is_late)
        };
        stream::iter(1..=self.times).map(&attempt).buffer_unordered(self.at_once as usize).try_collect().await
    }
}

fn keys_of(range: &Delete, ctx: &ClusterContext, n: u32) -> Result<Keys> {
    Ok(Keys { key: ctx.fill(&range.key, n)?, prefix: range.prefix })
}

impl Operation for Delete {
    fn transaction(&self, ctx: &ClusterContext, n: u32) -> Result<Transaction> {
        Ok(KvOp::Delete(keys_of(self, ctx, n)?).into())
    }
}

impl Operation for Get {
    fn transaction(&self, ctx: &ClusterContext, n: u32) -> Result<Transaction> {
        let (keys, serializable) = (Keys { key: ctx.fill(&self.key, n)?, prefix: self.prefix }, self.serializable);
        let revision = self.revision.as_ref().map(|revision| ctx.revision(revision)).transpose()?;
        Ok(if serializable || revision.is_some() {
            KvOp::Peek { keys, revision, serializable }
        } else {
            KvOp::Get(keys)
        }
        .into())
    }

    fn check(&self, ctx: &ClusterContext, n: u32, committed: &Committed) -> Result<()> {
        let values: Vec<_> = committed.found.iter().flatten().map(|entry| entry.value.as_str()).collect();
        let wanted = self.absent.then_some(0).or(self.count);
        ensure!(wanted.is_none_or(|wanted| wanted == values.len()), "it found {}", count(values.len(), "key"));
        let has_secret = committed.found.iter().flatten().any(|entry| entry.key.contains("/secrets/"));
        let shown = |text: &str| if has_secret { "(a Secret's data)".to_owned() } else { brief(text, 80) };
        if let Some(wanted) = &self.equals {
            let (wanted, first) = (ctx.fill(wanted, n)?, values.first().context("it found no key")?);
            ensure!(values.iter().all(|value| *value == wanted), "it read `{}`, not `{wanted}`", shown(first));
        }
        if let Some(pattern) = &self.matches {
            ensure!(values.iter().any(|value| pattern.is_in(value)), "no value matches `{pattern}`");
        }
        // A typo in the key would satisfy `lacks` with nothing read.
        ensure!(self.lacks.is_none() || wanted.is_some() || !values.is_empty(), "it found no key");
        match self.lacks.as_ref().and_then(|pattern| values.iter().find_map(|value| pattern.find(value))) {
            Some(found) => bail!("the value has `{}`", shown(found)),
            None => Ok(()),
        }
    }
}

impl Operation for Put {
    fn transaction(&self, ctx: &ClusterContext, n: u32) -> Result<Transaction> {
        let mut value =
            self.value.as_ref().map_or_else(|| Ok(format!("{}#{n}", ctx.path)), |template| ctx.fill(template, n))?;
        value += &".".repeat((self.size.unwrap_or(0) as usize).saturating_sub(value.len()));
        let lease = self.lease.as_ref().map(|grant| ctx.lease(grant)).transpose()?;
        Ok(KvOp::Put { key: ctx.fill(&self.key, n)?, value, lease }.into())
    }
}

fn comparisons(compare: &Compare, ctx: &ClusterContext, n: u32) -> Result<Vec<Comparison>> {
    let claims = [
        compare.value.as_ref().map(|value| ctx.fill(value, n).map(Claim::Value)),
        compare.mod_revision.as_ref().map(|revision| ctx.revision(revision).map(Claim::Modified)),
        compare.exists.map(|exists| Ok(Claim::Exists(exists))),
    ];
    claims
        .into_iter()
        .flatten()
        .map(|claim| Ok(Comparison { key: ctx.fill(&compare.key, n)?, claim: claim? }))
        .collect()
}

impl Operation for Txn {
    fn transaction(&self, ctx: &ClusterContext, n: u32) -> Result<Transaction> {
        let operations = |part: &Part| match part {
            Part::Get(keys) => Ok(vec![KvOp::Get(keys_of(keys, ctx, n)?)]),
            Part::Delete(keys) => Ok(vec![KvOp::Delete(keys_of(keys, ctx, n)?)]),
            Part::Put(put) => put.transaction(ctx, n).map(|lone| lone.success),
        };
        let branch = |parts: &[Part]| anyhow::Ok(parts.iter().map(&operations).collect::<Result<Vec<_>>>()?.concat());
        let compare =
            self.compare.iter().map(|comparison| comparisons(comparison, ctx, n)).collect::<Result<Vec<_>>>()?.concat();
        Ok(Transaction { compare, success: branch(&self.success)?, failure: branch(&self.failure)? })
    }

    fn check(&self, _: &ClusterContext, _: u32, Committed { succeeded, .. }: &Committed) -> Result<()> {
        ensure!(self.succeeds.is_none_or(|wanted| wanted == *succeeded), "its comparisons were {succeeded}");
        Ok(())
    }
}
