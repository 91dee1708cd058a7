//! `metric`: the sum of some of a component's Prometheus series is within bounds.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Test, Unmet};
use crate::cluster::Cluster;
use crate::component::Component;
use crate::node::{NodeName, Slot};
use crate::plan::Walk;
use crate::step::Cue;
use crate::value::Target;
use crate::yaml::At;

/// An apiserver's page is large enough that asking more often would itself be a load.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub component: At<Component>,
    /// By default, every node on which the component runs.
    #[serde(default)]
    pub node: Vec<At<Target>>,
    pub series: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    min: Option<f64>,
    max: Option<f64>,
    /// What it counts as while no series matches. Many appear only with their first event.
    default: Option<f64>,
}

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

impl Metric {
    pub async fn read(&self, cluster: &Cluster, node: NodeName) -> Result<Option<f64>> {
        let page = cluster.fetch(Slot::new(node, *self.component), "/metrics").await?;
        let fits =
            |own: &BTreeMap<&str, String>| self.labels.iter().all(|(name, value)| own.get(&**name) == Some(value));
        Ok(samples(&page, &self.series).filter(|(labels, _)| fits(labels)).map(|(_, value)| value).reduce(|a, b| a + b))
    }

    pub fn value(&self, read: Option<f64>) -> Option<f64> {
        read.or(self.default)
    }

    pub fn allows(&self, value: f64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }

    /// Such as `at most 5`.
    pub fn bounds(&self) -> String {
        let (min, max) = (self.min.map(|min| format!("at least {min}")), self.max.map(|max| format!("at most {max}")));
        min.into_iter().chain(max).collect::<Vec<_>>().join(" and ")
    }

    async fn ask(&self, cue: &Cue) -> Result<()> {
        let running = || cue.cluster.nodes_running(*self.component);
        let nodes = if self.node.is_empty() { running() } else { cue.resolve(&self.node).await? };
        ensure!(!nodes.is_empty(), "no {} runs", *self.component);
        for node in nodes {
            let value = self.value(self.read(&cue.cluster, node).await?);
            let value = value.with_context(|| format!("{node} has no such series of {}", self.series))?;
            ensure!(self.allows(value), Unmet(format!("{} is {value} on {node}, not {}", self.series, self.bounds())));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Test for Metric {
    fn review(&self, walk: &mut Walk) {
        self.node.iter().for_each(|target| walk.target(target));
        walk.runs(&self.node, *self.component, self.component.at);
        if *self.component == Component::Controller {
            let is_meant =
                |name: &NodeName| self.node.is_empty() || self.node.iter().any(|own| own.name() == Some(*name));
            let mut controllers = walk.scenario.cluster.controllers.iter();
            if let Some((name, _)) = controllers.find(|(name, spec)| is_meant(name) && spec.metrics.is_none()) {
                walk.miss(
                    self.component.at,
                    format!("{name} has no `metrics` port"),
                    "add one, or name another `node`",
                );
            }
        } else if self.component.product().is_none() {
            walk.refuse(self.component.at, format!("{} serves no metrics here", *self.component), "use a `command`");
        }
        if self.series.is_empty() || !self.series.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c)) {
            walk.refuse(walk.here, format!("`{}` is not a metric's name", self.series), "put labels under `labels`");
        }
        match (self.min, self.max) {
            (None, None) => walk.miss(walk.here, "this metric has no bound", "add `min` or `max`"),
            (Some(min), Some(max)) if min > max => walk.refuse(walk.here, "`min` is above `max`", "swap them"),
            _ => {}
        }
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        let result = self.ask(cue).await;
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
