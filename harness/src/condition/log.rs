//! `log`: a component prints a line.

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Test;
use super::audit::AuditFilter;
use crate::cluster::{LogCursor, Logs};
use crate::component::Component;
use crate::node::Slot;
use crate::plan::Walk;
use crate::step::Cue;
use crate::value::{Pattern, Target};
use crate::yaml::At;

/// Without `node` or `component`, any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Lines", extend("x-short" = true))]
pub struct Lines {
    matches: Option<Pattern>,
    /// Only audit events, and of those only the ones that fit.
    audit: Option<AuditFilter>,
    #[serde(default)]
    pub node: Vec<At<Target>>,
    #[serde(default)]
    component: Vec<At<Component>>,
}

impl Lines {
    /// The lines that match, from `cursor` on, in the logs of the components that are meant on any node.
    pub fn read_on(&self, logs: &Logs, cursor: &mut LogCursor) -> Result<Vec<(Slot, Vec<String>)>> {
        let is_meant = |slot: &Slot| {
            self.component.is_empty() || self.component.iter().any(|component| **component == slot.component)
        };
        let slots: Vec<_> = logs.ends().borrow().slots().filter(is_meant).collect();
        let mut read = |slot| {
            let text = logs.read_on(slot, cursor)?;
            Ok((slot, text.lines().filter(|line| self.fits(line)).map(str::to_owned).collect()))
        };
        slots.into_iter().map(&mut read).collect()
    }

    pub fn absence(&self) -> anyhow::Error {
        anyhow!("no line matched {}", self.describe())
    }

    fn fits(&self, line: &str) -> bool {
        self.matches.iter().all(|pattern| pattern.is_in(line)) && self.audit.iter().all(|filter| filter.fits(line))
    }

    pub fn describe(&self) -> String {
        let audit = self.audit.iter().map(|filter| format!("an audit event with {}", filter.describe()));
        crate::text::list(self.matches.iter().map(|pattern| format!("`{pattern}`")).chain(audit))
    }
}

#[async_trait(?Send)]
impl Test for Lines {
    fn review(&self, walk: &mut Walk) {
        self.node.iter().for_each(|target| walk.target(target));
        self.component.iter().for_each(|component| walk.runs_process(&self.node, **component, component.at));
        if self.matches.is_none() && self.audit.is_none() {
            walk.miss(walk.here, "`matches` is missing", "add a pattern, or `audit`");
        }
        if self.audit.is_some() && !walk.scenario.cluster.audit {
            walk.miss(walk.here, "this cluster writes no audit events", "set `cluster.audit: true`");
        }
    }

    /// Returns only when a line has matched.
    async fn holds(&self, cue: &Cue) -> Result<()> {
        let (logs, mut cursor) = (&cue.cluster.logs, cue.logs_since.clone());
        let mut ends = logs.ends();
        loop {
            let mut matched = self.read_on(logs, &mut cursor)?;
            matched.retain(|(_, lines)| !lines.is_empty());
            if !matched.is_empty() {
                let nodes = cue.resolve(&self.node).await.unwrap_or_default();
                if self.node.is_empty() || matched.iter().any(|(slot, _)| nodes.contains(&slot.node)) {
                    return Ok(());
                }
            }
            ends.changed().await?;
        }
    }
}
