//! `summary.md` of one run.

use super::faults::FaultResult;
use super::findings::UpgradeFinding;
use super::{Block, Cell, Document, RunRecord, RunResult};
use crate::invariant::Verdict;

const FAULTS_SHOWN: usize = 100;

/// It needs no path, so it is still right when the folder has come from another machine.
const REPLAY: &str = "rollproof replay .";

pub fn summary(run_record: &RunRecord) -> Document {
    let result = &run_record.result;
    let blocks =
        [headline(result), rehearsal(result), findings(result), provenance(run_record)].into_iter().flatten().collect();
    Document { title: title(result), blocks }
}

pub(super) fn title(result: &RunResult) -> String {
    format!("{}: {}{}", result.title(), result.verdict, result.qualifier())
}

/// The cause, and what the verdict covers.
pub(super) fn headline(result: &RunResult) -> Vec<Block> {
    let lines = result.cause_lines().iter().cloned().chain([result.scope().join(" ")]);
    lines.chain(result.notices.iter().cloned()).map(Block::Text).collect()
}

pub(super) fn rehearsal(result: &RunResult) -> Vec<Block> {
    result.rehearsal.iter().flat_map(|rehearsal| rehearsal.blocks()).collect()
}

pub(super) fn findings(result: &RunResult) -> Vec<Block> {
    let rows = result.invariants.iter().map(|invariant| {
        let verdict = Cell { is_alarming: invariant.verdict == Verdict::Violated, ..invariant.verdict_text().into() };
        vec![invariant.name.clone().into(), verdict, invariant.summary.clone().into()]
    });
    let mut blocks = vec![Block::Table(["invariant", "verdict", "evidence"].map(String::from).into(), rows.collect())];
    if !result.faults.is_empty() {
        blocks
            .push(Block::table(FaultResult::HEADING, result.faults.iter().take(FAULTS_SHOWN).map(FaultResult::cells)));
    }
    if let Some(more @ 1..) = result.faults.len().checked_sub(FAULTS_SHOWN) {
        blocks.push(Block::Text(format!("And {more} more faults, in result.json.")));
    }
    if !result.findings.is_empty() {
        blocks.push(Block::Heading(UpgradeFinding::HEADING.into()));
        blocks.push(Block::List(UpgradeFinding::lines(&result.findings).into_iter().map(Cell::from).collect()));
    }
    if !result.deviations.is_empty() {
        blocks.push(Block::Heading("Not carried out as written".into()));
        blocks.push(Block::List(result.deviations.iter().take(FAULTS_SHOWN).cloned().map(Cell::from).collect()));
    }
    blocks
}

pub(super) fn provenance(run_record: &RunRecord) -> Vec<Block> {
    let RunRecord { run, result, .. } = run_record;
    let facts = [format!("Versions: {}", run_record.versions()), format!("Seed: {}", run.seed)].into_iter();
    let facts = facts
        .chain(result.draws.iter().take(FAULTS_SHOWN).map(|(place, value)| format!("Drawn: {place} is {value}")))
        .chain(result.sources.iter().map(|source| format!("Used: {source}")))
        .chain([format!(
            "Started at {}, by rollproof {}, and took {}s",
            run.started, run.rollproof, result.seconds.total
        )]);
    vec![
        Block::Heading("This run".into()),
        Block::List(facts.map(Cell::from).collect()),
        Block::Text("To repeat it, in the run's folder:".into()),
        Block::Command(REPLAY.into()),
    ]
}
