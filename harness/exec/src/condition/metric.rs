//! `metric`: the sum of some of a component's Prometheus series is within bounds.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::condition::metric::Metric;

use super::{Evaluate, Unmet};
use crate::context::ClusterContext;

/// An apiserver's page is large enough that asking more often would itself be a load.
const PAUSE: Duration = Duration::from_secs(1);

/// The labels and the value of each sample of `series` on a page in Prometheus' text format.
pub fn samples<'a>(page: &'a str, series: &'a str) -> impl Iterator<Item = (BTreeMap<&'a str, String>, f64)> {
    page.lines().filter_map(move |line| {
        let (mut rest, mut labels) = (line.strip_prefix(series)?, BTreeMap::new());
        if let Some(inside) = rest.strip_prefix('{') {
            rest = inside;
            while !rest.starts_with('}') {
                let (name, quoted) = rest.split_once('=')?;
                // Label values are escaped as JSON strings are.
                let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
                labels.insert(name, strings.next()?.ok()?);
                rest = quoted.get(strings.byte_offset()..)?.trim_start_matches(',');
            }
        }
        let value = rest.strip_prefix('}').unwrap_or(rest).strip_prefix(' ')?.split(' ').next()?.parse().ok();
        Some((labels, value.filter(|value: &f64| value.is_finite())?))
    })
}

pub async fn read(metric: &Metric, cluster: &Cluster, node: NodeName) -> Result<Option<f64>> {
    let page = cluster.fetch(Slot::new(node, *metric.component), "/metrics").await?;
    let fits =
        |labels: &BTreeMap<&str, String>| metric.labels.iter().all(|(name, value)| labels.get(&**name) == Some(value));
    Ok(samples(&page, &metric.series).filter(|(labels, _)| fits(labels)).map(|(_, value)| value).reduce(|a, b| a + b))
}

async fn ask(metric: &Metric, ctx: &ClusterContext) -> Result<()> {
    let running = || ctx.cluster.nodes.running(*metric.component);
    let nodes = if metric.node.is_empty() { running() } else { ctx.resolve(&metric.node).await? };
    ensure!(!nodes.is_empty(), "no {} runs", *metric.component);
    for node in nodes {
        let value = metric.value(read(metric, &ctx.cluster, node).await?);
        let value = value.with_context(|| format!("{node} has no such series of {}", metric.series))?;
        ensure!(
            metric.allows(value),
            Unmet::by_answer(format!("{} is {value} on {node}, not {}", metric.series, metric.bounds()))
        );
    }
    Ok(())
}

#[async_trait(?Send)]
impl Evaluate for Metric {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        let result = ask(self, ctx).await;
        if result.is_err() {
            tokio::time::sleep(PAUSE).await;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_labels_with_commas_and_quotes_and_no_longer_name() {
        let page = "# HELP up x\nup 1\nup_total 9\nup{a=\"x,\\\"}\",b=\"\"} 2e3 17\nup{a=\"y\"} NaN\n";
        let read: Vec<_> = samples(page, "up").collect();
        assert_eq!(read, [([].into(), 1.0), ([("a", "x,\"}".into()), ("b", String::new())].into(), 2000.0)]);
    }
}
