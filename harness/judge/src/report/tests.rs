//! Tests of the reports, on histories from the fixture.

use rollproof_core::component::Component;
use rollproof_core::history::{Ending, Event, Expected, FORMAT, Outcome, RunInfo, Stage};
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
        Self::judged_by("steps: [{observe: 1s}]\ninvariants: [api-available]", history)
    }

    /// As a stored run is: its scenario is not validated.
    fn judged_by(body: &str, history: History) -> Self {
        let text =
            format!("apiVersion: rollproof/v1\nkind: Scenario\nname: a\ncluster: {{kubernetes: 1.33.4}}\n{body}");
        let scenario = Source::new("a", text).resolve(&Choice::default(), |_| Vec::new()).unwrap();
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
fn junit_names_outlast_a_version_bump_and_have_one_dot_for_jenkins() {
    let classes = |entries: &[Entry]| -> Vec<String> {
        let xml = junit::of_runs(entries, &[]).unwrap();
        xml.split("classname=\"").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()).collect()
    };
    let of = |versions: &str| Entry { link: format!("a-to={versions}"), ..entry("a", versions, Some(200)) };
    assert_eq!(classes(&[of("1.33.4")]), classes(&[of("1.34.3")]));
    let matrix = classes(&[of("1.33.4"), of("1.34.3")]);
    assert!(
        matrix.first() != matrix.last() && matrix.iter().all(|class| class.matches('.').count() == 1),
        "{matrix:?}"
    );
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

fn completed(history: History) -> History {
    history.with(21.0, Event::Ended(Ending::Completed))
}

#[test]
fn a_verdict_on_some_invariants_says_so_in_its_own_line() {
    let hidden = Event::Unobservable { invariant: "etcd-quorum".into(), why: "it is not allowed".into() };
    let body = "steps: [{observe: 1s}]\ninvariants: [api-available, {etcd-quorum: {}, optional: true}]";
    let run_record = RunRecord::judged_by(body, completed(answering(200).with(0.0, hidden.clone())));
    let terminal = console::strip_ansi_codes(&render(&run_record.result, "run".as_ref())).to_lowercase();
    for text in [terminal, summary(&run_record).markdown(), page::of_run(&run_record, |_, _| None).unwrap()] {
        assert!(text.contains("a: held on only 1 of 2 invariants"), "{text}");
    }
    assert!(junit::of_run(&run_record.result).unwrap().contains("Not observable: etcd-quorum."));
    let index = Index::new(&[run_record.into_entry("a".into())], Vec::new(), None).document().plain();
    assert!(index.contains("1 case judged in part") && index.contains("Not observable: etcd-quorum."), "{index}");

    let nothing =
        RunRecord::judged_by(&body.replace("api-available, ", ""), completed(answering(200).with(0.0, hidden)));
    assert!(nothing.result.outcome == RunOutcome::Inconclusive && nothing.result.cause.is_some());
}

#[test]
fn a_stored_run_that_could_not_fail_is_inconclusive() {
    let met = Expected { sent: moment(1.0), step: "1".into(), id: None, unmet: None, late: false };
    let history = completed(answering(200).with(2.0, Event::Expected(met)));
    for (steps, invariant, outcome) in [
        ("[{expect: {etcd-get: k}}]", "expectations", RunOutcome::Held),
        ("[{expect: {etcd-get: {key: k, mayFail: true}}}]", "expectations", RunOutcome::Inconclusive),
        ("[{observe: 1s, if: false}]", "api-available", RunOutcome::Inconclusive),
        ("[]", "api-available", RunOutcome::Inconclusive),
    ] {
        let result =
            RunRecord::judged_by(&format!("steps: {steps}\ninvariants: [{invariant}]"), history.clone()).result;
        assert_eq!(result.outcome, outcome, "{steps}");
    }
}

#[test]
fn violations_that_overlap_are_told_once() {
    let mut invariant = violated_run().result.invariants.remove(0);
    let first = invariant.violations.remove(0);
    let violation = |(from, to, node)| result::Violation {
        what: "down".into(),
        from: moment(from),
        to: moment(to),
        node: Some(node),
        ..first.clone()
    };
    invariant.violations = [(1.0, 5.0, CP1), (2.0, 3.0, CP1), (4.0, 8.0, CP2), (9.0, 10.0, CP2)].map(violation).into();
    let told: Vec<_> = invariant.folded_violations().into_iter().map(|one| (one.what, one.to.secs())).collect();
    assert_eq!(told, [("down (and 2 more at the same time, also on cp-2)".into(), 8.0), ("down".into(), 10.0)]);
}

fn timeline_of(page: &str) -> serde_json::Value {
    let data = page.split("data-timeline=\"").nth(1).unwrap().split('"').next().unwrap();
    serde_json::from_str(&data.replace("&quot;", "\"")).unwrap()
}

#[test]
fn the_page_opens_on_the_time_the_lanes_and_the_log_of_the_cause() {
    let operator = |number| format!("operator-{number}").parse().unwrap();
    let history = (1..=60).fold(answering(500), |history, n| history.with(2.0, Event::NodeDown { node: operator(n) }));
    let mut run_record = RunRecord::of_test(completed(history.with(1.0, Event::NodeDown { node: CP2 })));
    let (cause, culprit) = (run_record.result.cause.as_mut().unwrap(), Slot::new(CP2, Component::Etcd));
    (cause.span, cause.log) = (Some(span(4.0, 6.0)), Some((culprit, moment(4.0))));
    cause.slots = vec![culprit, Slot::new(operator(24), Component::Controller)];
    let read_log = |slot, _| (slot == culprit).then(|| Excerpt::new(b"", b"lost leader"));
    let page = page::of_run(&run_record, read_log).unwrap();
    let timeline = timeline_of(&page);
    let lanes: Vec<_> = timeline["lanes"].as_array().unwrap().iter().map(|lane| &lane["name"]).collect();
    assert!(
        lanes[..2] == ["cp-2", "operator-24"] && lanes.len() < 8 && lanes[lanes.len() - 1] == "59 controllers",
        "{lanes:?}"
    );
    assert_eq!(timeline["focus"], serde_json::json!([4.0, 6.0]));
    assert!(
        page.split_once("id=\"cause-log\" open").unwrap().1.split("</details>").next().unwrap().contains("lost leader")
    );
}

#[test]
fn a_slow_success_is_not_drawn_as_a_success() {
    let history = History::lasting(20.0).requests(BALANCER, |at, _| Some(if at < 10.0 { 1.0 } else { 0.9 }));
    let timeline = timeline_of(&page::of_run(&RunRecord::of_test(history), |_, _| None).unwrap());
    let answers = |bucket: usize| timeline["plots"]["buckets"][bucket]["answers"].to_string();
    assert_eq!([answers(0), answers(20)], [r#"{"slow":8}"#, r#"{"success":8}"#]);
}
