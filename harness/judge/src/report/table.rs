//! A result for the terminal.

use std::collections::HashSet;
use std::path::Path;

use console::style;
use tabled::builder::Builder;
use tabled::settings::Style;

use rollproof_core::history::Span;
use rollproof_core::text::{brief, printable};

use super::RunResult;
use super::faults::FaultResult;
use super::findings::UpgradeFinding;
use super::result::{InvariantResult, Violation};
use crate::invariant::Verdict;

const VIOLATIONS_SHOWN: usize = 3;
const FAULTS_SHOWN: usize = 20;

/// Rows under a heading, with every cell kept to plain text.
pub fn table(heading: impl IntoIterator<Item: AsRef<str>>, rows: impl IntoIterator<Item: AsRef<[String]>>) -> String {
    let mut builder = Builder::default();
    builder.push_record(heading.into_iter().map(|cell| printable(cell.as_ref())));
    for row in rows {
        builder.push_record(row.as_ref().iter().map(|cell| printable(&brief(cell, 300))));
    }
    let drawn = builder.build().with(Style::psql()).to_string();
    drawn.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// The cause, the table, each violation with the log to open, and the verdict last, where the eye ends.
pub fn render(result: &RunResult, folder: &Path) -> String {
    let rows = result
        .invariants
        .iter()
        .map(|invariant| [invariant.name.clone(), invariant.verdict_text(), invariant.summary.clone()]);
    let mut blocks = Vec::from_iter(result.cause.iter().map(|cause| printable(&cause.to_string())));
    if !result.faults.is_empty() {
        let rows = result.faults.iter().take(FAULTS_SHOWN).map(FaultResult::cells);
        let more = result
            .faults
            .len()
            .checked_sub(FAULTS_SHOWN + 1)
            .map(|more| format!("\n and {} more, in result.json", more + 1));
        blocks.push(table(FaultResult::HEADING, rows) + &more.unwrap_or_default());
    }
    // A copy's findings have a list of their own.
    let listed: HashSet<_> = result.rehearsal.iter().flat_map(|it| &it.findings).map(ToString::to_string).collect();
    blocks.extend(result.came_up.then(|| table(["invariant", "verdict", "evidence"], rows)));
    blocks.extend(
        result
            .invariants
            .iter()
            .filter(|invariant| invariant.violations.iter().any(|violation| !listed.contains(&violation.what)))
            .map(|invariant| violations(invariant, folder)),
    );
    let deviations = result.deviations.iter().filter(|_| result.came_up);
    blocks.extend(deviations.map(|reason| printable(&format!("Not carried out as written: {reason}"))));
    blocks.extend(result.notices.iter().map(|notice| printable(notice)));
    if !result.findings.is_empty() {
        let lines = UpgradeFinding::lines(&result.findings).join("\n- ");
        blocks.push(printable(&format!("{}:\n- {lines}", UpgradeFinding::HEADING)));
    }
    blocks.extend(result.rehearsal.iter().map(|rehearsal| rehearsal.plain()));
    let verdict = style(result.verdict.to_string().to_uppercase()).bold();
    let verdict = match result.verdict {
        Verdict::Held => verdict.green(),
        Verdict::Inconclusive => verdict.yellow(),
        Verdict::Violated => verdict.red(),
    };
    let (seed, seconds) = (result.seed, &result.seconds);
    blocks.push(format!(
        "{}\n{}: {verdict}{} in {:.1}s (up {:.1}s, steps {:.1}s, down {:.1}s), seed {seed}\nRun folder: {}",
        result.scope().join(" "),
        result.title(),
        result.qualifier(),
        seconds.total,
        seconds.up,
        seconds.steps,
        seconds.down,
        printable(&folder.display().to_string())
    ));
    blocks.join("\n\n")
}

fn violations(invariant: &InvariantResult, folder: &Path) -> String {
    let mut lines = vec![format!("{} was violated:", invariant.name)];
    let violations = invariant.folded_violations();
    for Violation { what, from, to, node, log, .. } in violations.iter().take(VIOLATIONS_SHOWN) {
        let place = node.map(|node| format!(", on {node}")).unwrap_or_default();
        lines.push(format!("  {}{place}: {what}", Span::new(*from, *to)));
        lines.push(format!("    see {}", folder.join(log.as_deref().unwrap_or("history.jsonl")).display()));
    }
    if let Some(more @ 1..) = violations.len().checked_sub(VIOLATIONS_SHOWN) {
        lines.push(format!("  and {more} more, in result.json"));
    }
    printable(&lines.join("\n"))
}
