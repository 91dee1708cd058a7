//! Many runs at a glance: scenarios by versions, and what has changed since an earlier set.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use rollproof_core::history::FORMAT;
use rollproof_core::text::count;

use super::{Block, Cell, Coverage, Document, Entry, Revision, RunOutcome};
use crate::invariant::Verdict;
use crate::stats::Rate;

/// `index.json`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    format: u32,
    pub cases: Vec<Case>,
    pub absent: Vec<Absent>,
    is_compared: bool,
}

/// The runs of one scenario and variant at the same versions.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    pub versions: String,
    /// Of those that passed or failed.
    pub passed: Rate,
    pub change: Option<Change>,
    coverage: Coverage,
    pub runs: Vec<Run>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    folder: String,
    seed: u64,
    verdict: Verdict,
    outcome: RunOutcome,
    /// `None` if it says nothing either way.
    passed: Option<bool>,
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<Revision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    NewlyFails,
    StillFails,
    NewlyPasses,
}

/// A case or a shard that has no run.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Absent {
    pub name: String,
    pub why: String,
    /// It was skipped on purpose.
    pub is_excused: bool,
}

/// Runs by their title, and then by their versions.
type Groups<'a> = BTreeMap<String, BTreeMap<&'a str, Vec<&'a Entry>>>;

fn groups(entries: &[Entry]) -> Groups<'_> {
    let mut groups = Groups::new();
    for entry in entries {
        groups.entry(entry.result.title()).or_default().entry(&entry.versions).or_default().push(entry);
    }
    groups
}

fn change(now: &[&Entry], earlier: &Groups) -> Option<Change> {
    let first = now.first()?;
    // After a bump there is no earlier run at these versions, and the old versions are what to compare with.
    let at_these = |all: &BTreeMap<&str, Vec<_>>| {
        all.get(&*first.versions).cloned().unwrap_or_else(|| all.values().flatten().copied().collect())
    };
    let before: Vec<&Entry> = earlier.get(&first.result.title()).map(at_these).unwrap_or_default();
    let failures = |entries: &[&Entry]| -> BTreeSet<String> {
        let failed = entries.iter().filter(|entry| entry.passed() == Some(false));
        failed.flat_map(|entry| entry.result.violated().into_iter().chain([""]).map(str::to_owned)).collect()
    };
    let (failing, failed) = (failures(now), failures(&before));
    if failing.is_empty() {
        let has_passed = now.iter().any(|entry| entry.passed() == Some(true));
        return (has_passed && !failed.is_empty()).then_some(Change::NewlyPasses);
    }
    // An old failure must not hide that another invariant now breaks too.
    Some(if failing.is_subset(&failed) { Change::StillFails } else { Change::NewlyFails })
}

impl Run {
    fn new(entry: &Entry) -> Self {
        let Entry { result, expect, link, .. } = entry;
        let cause = result.cause.as_ref().map(|cause| cause.lines.join(" "));
        let notes: Vec<_> = result.unmet_expectation(expect).into_iter().chain(cause).collect();
        let note = (!notes.is_empty()).then(|| notes.join(". "));
        Self {
            folder: link.clone(),
            seed: result.seed,
            verdict: result.verdict,
            outcome: result.outcome,
            passed: entry.passed(),
            note,
            revision: result.revision,
        }
    }

    fn page(&self) -> Option<String> {
        Some(format!("{}/report.html", self.folder))
    }
}

impl Case {
    fn fails(&self) -> bool {
        self.passed.count < self.passed.of
    }

    fn passes_in_part(&self) -> bool {
        self.passed.count > 0 && !self.coverage.is_whole()
    }

    /// The run to look at first.
    fn worst(&self) -> Option<&Run> {
        self.runs.iter().min_by_key(|run| run.passed.map_or(1, |passed| if passed { 2 } else { 0 }))
    }

    fn cell(&self) -> Cell {
        let undecided = self.runs.len() - self.passed.of;
        let mut parts = Vec::new();
        if self.passed.of > 0 {
            parts.push(format!("{}{}", if self.fails() { "FAILED: passed " } else { "" }, self.passed));
        }
        parts.extend((undecided > 0).then(|| format!("{undecided} with no verdict")));
        Cell { text: parts.join(", "), link: self.worst().and_then(Run::page), is_alarming: self.fails() }
    }

    fn line(&self) -> Cell {
        let note = self.worst().and_then(|run| run.note.as_ref()).map(|note| format!(": {note}")).unwrap_or_default();
        let text = format!("{} ({}){note}", self.name, self.versions);
        Cell { text, link: self.worst().and_then(Run::page), is_alarming: false }
    }
}

impl Index {
    pub fn new(entries: &[Entry], absent: Vec<Absent>, earlier: Option<&[Entry]>) -> Self {
        let earlier = earlier.map(groups);
        let groups = groups(entries).into_iter().flat_map(|(name, of_name)| {
            of_name.into_iter().map(move |(versions, group)| ((name.clone(), versions.to_owned()), group))
        });
        let case = |((name, versions), group): (_, Vec<&Entry>)| {
            let decided: Vec<_> = group.iter().filter_map(|entry| entry.passed()).collect();
            Case {
                name,
                versions,
                passed: Rate::new(decided.iter().filter(|passed| **passed).count(), decided.len()),
                change: earlier.as_ref().and_then(|earlier| change(&group, earlier)),
                coverage: Coverage::of(group.iter().map(|entry| &entry.result)),
                runs: group.into_iter().map(Run::new).collect(),
            }
        };
        Self { format: FORMAT, cases: groups.map(case).collect(), absent, is_compared: earlier.is_some() }
    }

    pub fn document(&self) -> Document {
        let mut blocks = Vec::new();
        let mut section = |heading: &str, items: Vec<Cell>| {
            if !items.is_empty() {
                blocks.extend([Block::Heading(heading.into()), Block::List(items)]);
            }
        };
        let lines =
            |test: &dyn Fn(&Case) -> bool| self.cases.iter().filter(|case| test(case)).map(Case::line).collect();
        section("Newly failing", lines(&|case| case.change == Some(Change::NewlyFails)));
        section("Still failing", lines(&|case| case.change == Some(Change::StillFails)));
        section("Failing", lines(&|case| case.fails() && !self.is_compared));
        section("No verdict", lines(&|case| !case.fails() && case.runs.len() > case.passed.of));
        section(
            "Not run",
            self.absent.iter().map(|absent| format!("{}: {}", absent.name, absent.why).into()).collect(),
        );
        let in_part = |case: &Case| format!("{} ({}): {}", case.name, case.versions, case.coverage).into();
        section("Judged in part", self.cases.iter().filter(|case| case.passes_in_part()).map(in_part).collect());
        let revised = self.cases.iter().flat_map(|case| case.runs.iter().map(move |run| (case, run)));
        let revised = revised.filter_map(|(case, run)| {
            let text =
                format!("{} ({}), seed {}: {}, {}", case.name, case.versions, run.seed, run.verdict, run.revision?);
            Some(Cell { text, link: run.page(), is_alarming: false })
        });
        section("Not the run's own verdict", revised.collect());
        section("Newly passing", lines(&|case| case.change == Some(Change::NewlyPasses)));
        if !self.cases.is_empty() {
            blocks.extend([Block::Heading("Runs that did what they expect, with 95% intervals".into()), self.grid()]);
        }
        Document { title: self.title(), blocks }
    }

    /// A row for each run, for the page alone.
    pub fn runs(&self) -> Block {
        let rows =
            self.cases.iter().flat_map(|case| case.runs.iter().map(move |run| (case, run))).map(|(case, run)| {
                let name =
                    Cell { link: run.page(), is_alarming: run.passed == Some(false), ..case.name.clone().into() };
                let facts = [
                    case.versions.clone(),
                    run.seed.to_string(),
                    run.outcome.to_string(),
                    run.note.clone().unwrap_or_default(),
                ];
                [name].into_iter().chain(facts.map(Cell::from)).collect()
            });
        Block::Table(["run", "versions", "seed", "outcome", "note"].map(String::from).into(), rows.collect())
    }

    pub fn title(&self) -> String {
        let runs = |passed| self.cases.iter().flat_map(|case| &case.runs).filter(|run| run.passed == passed).count();
        let missing = self.absent.iter().filter(|absent| !absent.is_excused).count();
        let others = [(runs(None), "with no verdict"), (missing, "missing"), (self.absent.len() - missing, "skipped")];
        let others = others.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
        let mut others: String = others.collect();
        if let in_part @ 1.. = self.cases.iter().filter(|case| case.passes_in_part()).count() {
            others += &format!("; {} judged in part", count(in_part, "case"));
        }
        if let revised @ 1.. = self.cases.iter().flat_map(|case| &case.runs).filter_map(|run| run.revision).count() {
            others += &format!("; {} not the run's own", count(revised, "verdict"));
        }
        format!("{} passed, {} failed{others}", count(runs(Some(true)), "run"), runs(Some(false)))
    }

    fn grid(&self) -> Block {
        let columns = BTreeSet::from_iter(self.cases.iter().map(|case| &case.versions));
        let row = |cases: &[Case]| {
            let by_versions = BTreeMap::from_iter(cases.iter().map(|case| (&case.versions, case)));
            let cell = |versions: &&String| by_versions.get(versions).map(|case| case.cell());
            let name = cases.first().map(|case| Cell::from(case.name.clone()));
            name.into_iter().chain(columns.iter().map(|versions| cell(versions).unwrap_or_default())).collect()
        };
        let rows = self.cases.chunk_by(|a, b| a.name == b.name).map(row).collect();
        Block::Table(["scenario".to_owned()].into_iter().chain(columns.iter().copied().cloned()).collect(), rows)
    }
}
