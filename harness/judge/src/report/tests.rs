//! Tests of the reports, on histories from the fixture.

use rollproof_core::component::Component;
use rollproof_core::history::{Ending, Event, FORMAT, Outcome, RunInfo, Stage};
use rollproof_core::node::Slot;
use rollproof_core::value::Name;
use rollproof_scenario::{Choice, Expectation, Source};

use super::*;
use crate::invariant::fixture::*;
use crate::snapshot;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)> ]]> \u{1b}[2J\u{0} | `a` @all [b](http://c)\n# d";

impl RunRecord {
    /// Judged by `api-available` alone.
    pub fn of_test(history: History) -> Self {
        let text = "apiVersion: rollproof/v1\nkind: Scenario\nname: a\ncluster: {kubernetes: 1.33.4}\ninvariants: [api-available]";
        let scenario = rollproof_scenario::load(&Source::new("a", text), &Choice::default()).unwrap();
        let (id, settings, rollproof, started) = Default::default();
        let name = scenario.name.clone();
        let run = RunInfo { format: FORMAT, id, scenario: name, variant: None, seed: 7, settings, rollproof, started };
        Self::new(scenario, run, history.records.into_iter().collect())
    }
}

fn answering(status: u16) -> History {
    History::lasting(20.0).requests(BALANCER, |_, request| {
        request.outcome = Outcome::Status(status);
        Some(0.01)
    })
}

fn entry(name: &str, versions: &str, status: Option<u16>) -> Entry {
    let ending = if status.is_some() { Ending::Completed } else { Ending::Interrupted };
    let mut run_record = RunRecord::of_test(answering(status.unwrap_or(200)).with(21.0, Event::Ended(ending)));
    run_record.result.scenario = name.parse().unwrap();
    Entry { versions: versions.into(), ..run_record.into_entry(name.into()) }
}

/// A violated run, in which one fault fired and another missed.
fn violated_run() -> RunRecord {
    let history = answering(500)
        .with(
            1.0,
            Event::FaultBegan {
                step: "1".into(),
                name: "kill".into(),
                nodes: vec![CP1],
                components: vec![],
                lasts: true,
            },
        )
        .with(1.5, Event::FaultProved { step: "1".into(), proof: "etcd exited".into() })
        .with(4.0, Event::FaultHealed { step: "1".into(), error: None })
        .with(5.0, Event::FaultMissed { step: "2".into(), name: "pause".into(), why: "cp-2 was down".into() })
        .with(20.5, Event::Stage(Stage::TearingDown))
        .with(21.0, Event::Ended(Ending::Completed));
    let mut run_record = RunRecord::of_test(history);
    (run_record.run.started, run_record.run.rollproof) = ("2026-01-02T03:04:05Z".into(), "0.1.0".into());
    run_record
}

#[test]
fn wording_of_the_terminal_table() {
    snapshot::pin(&console::strip_ansi_codes(&render(&violated_run().result, "run".as_ref())));
}

#[test]
fn wording_of_summary_md() {
    snapshot::pin(&summary(&violated_run()).markdown());
}

#[test]
fn wording_of_junit() {
    snapshot::pin(&junit::of_run(&violated_run().result).unwrap());
}

#[test]
fn text_from_a_scenario_a_cluster_or_a_log_stays_text() {
    let history = answering(500)
        .with(
            1.0,
            Event::FaultBegan {
                step: "1".into(),
                name: HOSTILE.into(),
                nodes: vec![CP1],
                components: vec![],
                lasts: true,
            },
        )
        .with(2.0, Event::StepEnded { step: "1".into(), error: Some(HOSTILE.into()) });
    let mut run_record = RunRecord::of_test(history);
    run_record.scenario.description = Some(HOSTILE.into());
    let violation = &mut run_record.result.invariants[0].violations[0];
    violation.what = HOSTILE.into();
    violation.log = Some("logs/cp-1/etcd.log".into());
    violation.culprit = Some(Slot::new(CP1, Component::Etcd));

    let page = page::of_run(&run_record, |_, _| Some(Excerpt::new(HOSTILE.as_bytes(), HOSTILE.as_bytes()))).unwrap();
    let (xml, markdown) = (junit::of_run(&run_record.result).unwrap(), summary(&run_record).markdown());
    for text in [&page, &xml, &markdown, &render(&run_record.result, "run".as_ref())] {
        assert!(text.contains("onerror") && !text.contains("\u{1b}[2J") && !text.contains('\0'), "{text}");
    }
    assert!(!page.contains("<img") && page.matches("</script>").count() == 1);
    assert!(!xml.contains("<img") && !xml.contains("]]>"), "{xml}");
    for line in markdown.lines().filter(|line| line.contains("onerror")) {
        let outside_code: String = line.split("``").step_by(2).collect();
        assert!(
            !outside_code.contains(['<', '@', '[', '#']) && line.starts_with('|') == line.contains("\\| `a`"),
            "{line}"
        );
    }
    assert!(!markdown.contains("\n# d"));
}

#[test]
fn junit_has_a_case_for_each_invariant_and_an_unfinished_run_is_an_error() {
    let counts = |status| junit::of_run(&entry("a", "1", status).result).unwrap();
    assert!(counts(Some(200)).contains(r#"tests="1""#) && !counts(Some(200)).contains("<failure"));
    assert!(counts(Some(500)).contains(r#"failures="1" errors="0""#), "{}", counts(Some(500)));
    assert!(counts(None).contains(r#"failures="0" errors="2""#), "{}", counts(None));
}

#[test]
fn among_many_runs_an_expected_violation_passes_and_its_absence_fails() {
    let expect = Expectation::Violated(vec!["api-available".parse::<Name>().unwrap().into()].into());
    for (status, passes) in [(500, true), (200, false)] {
        let entry = Entry { expect: expect.clone(), ..entry("a", "1", Some(status)) };
        assert_eq!(entry.passed(), Some(passes));
        assert_eq!(junit::of_runs(&[entry], &[]).unwrap().contains("<failure"), !passes);
    }
}

#[test]
fn the_index_has_rates_by_version_and_what_newly_fails() {
    let (good, bad) = (Some(200), Some(500));
    let earlier = [entry("new", "1", good), entry("old", "1", bad), entry("cured", "1", bad), entry("cut", "1", bad)];
    let now = [
        entry("new", "2", bad),
        entry("new", "2", good),
        entry("new", "2", None),
        entry("old", "1", bad),
        entry("cured", "1", good),
        entry("cut", "1", None),
    ];
    let index = Index::new(&now, Vec::new(), Some(&earlier));
    let changes: Vec<_> = index.cases.iter().map(|case| (case.name.as_str(), case.change)).collect();
    use index::Change::*;
    assert_eq!(
        changes,
        [("cured", Some(NewlyPasses)), ("cut", None), ("new", Some(NewlyFails)), ("old", Some(StillFails))]
    );
    let text = index.document().plain();
    snapshot::pin(&text);
    assert!(text.contains("passed 1 of 2") && text.contains("2 runs passed, 2 failed, 2 with no verdict"), "{text}");
}
