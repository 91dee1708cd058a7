//! `log`: a component prints a line.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_cluster::logs::{LogCursor, Logs};
use rollproof_core::history::{AwaitedLine, Event};
use rollproof_core::node::Slot;
use rollproof_core::text::brief;
use rollproof_scenario::condition::log::Lines;

use super::Evaluate;
use crate::context::ClusterContext;

/// The lines that match, from `cursor` on, in the logs of the components that are meant on any node.
pub fn matching_lines(lines: &Lines, logs: &Logs, cursor: &mut LogCursor) -> Result<Vec<(Slot, Vec<String>)>> {
    let is_meant = |slot: &Slot| {
        lines.component.is_empty() || lines.component.iter().any(|component| **component == slot.component)
    };
    let slots: Vec<_> = logs.ends().borrow().slots().filter(is_meant).collect();
    let mut read = |slot| {
        let text = logs.read_on(slot, cursor)?;
        Ok((slot, text.lines().filter(|line| lines.fits(line)).map(str::to_owned).collect()))
    };
    slots.into_iter().map(&mut read).collect()
}

#[async_trait(?Send)]
impl Evaluate for Lines {
    /// Returns only when a line has matched.
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        let (logs, mut cursor) = (&ctx.cluster.logs, ctx.logs_since.clone());
        let mut ends = logs.ends();
        loop {
            let mut matched = matching_lines(self, logs, &mut cursor)?;
            matched.retain(|(_, lines)| !lines.is_empty());
            if !matched.is_empty() {
                let nodes = ctx.resolve(&self.node).await.unwrap_or_default();
                let mut meant = matched.iter().filter(|(slot, _)| self.node.is_empty() || nodes.contains(&slot.node));
                if let Some((slot, line)) = meant.find_map(|(slot, lines)| Some((*slot, lines.first()?))) {
                    let recorder = &ctx.cluster.recorder;
                    recorder.record_sparingly("awaited lines", &ctx.path, |_| {
                        Event::AwaitedLine(AwaitedLine { slot, line: brief(&recorder.secrets().hide(line), 900) })
                    });
                    return Ok(());
                }
            }
            ends.changed().await?;
        }
    }
}
