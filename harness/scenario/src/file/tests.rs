//! Scenario files as people write and save them.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use rollproof_core::component::Component;
use rollproof_core::yaml::text_of;

use super::{load, *};
use crate::snapshot::Snapshot;

const CLEAN: &str = "\
apiVersion: rollproof/v1
kind: Scenario
name: sample
description: Costs $5, naïvely.
params:
  from: 1.30.3
  to: 1.31.4
cluster:
  kubernetes: $from
  controlPlanes: 3
  flags:
    kube-apiserver: [--v=2]
    kube-scheduler: [--v=2]
steps:
  - upgrade:
      to: $to
  - observe: 90m
invariants:
  - api-available: {maxOutage: 30s}
  - no-429-storm
variants:
  same:
    params: {to: 1.30.3}
    expect: {violated: [no-429-storm]}
";

fn read(text: &str) -> Scenario {
    load(&Source::new("s.yaml", text), &Choice::default()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

fn edited(from: &str, to: &str) -> String {
    assert!(CLEAN.contains(from), "{from}");
    CLEAN.replacen(from, to, 1)
}

fn mistakes(text: &str) -> String {
    load(&Source::new("s.yaml", text), &Choice::default()).unwrap_err().to_string()
}

/// What is run and judged, without how the params were spelled.
fn meaning(scenario: Scenario) -> Scenario {
    Scenario { params: IndexMap::new(), ..scenario }
}

#[test]
fn every_encoding_reads_the_same() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    for bytes in [
        marked.clone().into_bytes(),
        CLEAN.replace('\n', "\r").into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ] {
        assert_eq!(read(&text_of(&bytes).unwrap()), read(CLEAN));
    }
    assert_eq!(text_of(b"a: 1\nb: \xe9\n").unwrap_err().at.line, 2);
}

#[test]
fn other_spellings_read_the_same() {
    for (from, to) in [
        ("apiVersion", "---\napiVersion"),
        ("[no-429-storm]}\n", "no-429-storm}\n---\n"),
        ("from: 1.30.3", "from: v1.30.3"),
        ("from: 1.30.3", "from: 1.30"),
        ("from: 1.30.3", "from: '1.30'"),
        ("$from", "${from}"),
        ("controlPlanes: 3", "controlPlanes: \"3\""),
        ("90m", "1h30m"),
        ("- no-429-storm", "- no-429-storm:"),
        ("- no-429-storm", "- no-429-storm: {}"),
        ("[--v=2]\n    kube-scheduler: [--v=2]", "&loud {v: 2}\n    kube-scheduler: *loud"),
        ("cluster:\n", "x-base: &base {controlPlanes: 5, driver: native}\ncluster:\n  <<: *base\n"),
    ] {
        assert_eq!(meaning(read(&edited(from, to))), meaning(read(CLEAN)), "{to}");
    }
}

#[test]
fn all_mistakes_come_at_once_each_with_its_line_and_a_suggestion() {
    let text = edited("controlPlanes", "controlPlane")
        .replace("to: $to", "to: $too")
        .replace("90m", "90")
        .replace("maxOutage", "maxoutage")
        .replace("- no-429-storm", "- no-429-strom");
    let shown = mistakes(&text);
    let lines: Vec<_> = shown.lines().filter(|line| line.starts_with("error") || line.contains("help:")).collect();
    assert_eq!(
        lines,
        [
            "error: s.yaml:10:3: unknown field `controlPlane`",
            "  help: did you mean `controlPlanes`?",
            "error: s.yaml:16:11: there is no param `too`",
            "  help: did you mean `to`?",
            "error: s.yaml:17:14: the duration `90` has no unit",
            "  help: write `90s` for seconds or `90m` for minutes",
            "error: s.yaml:19:21: unknown field `maxoutage`",
            "  help: did you mean `maxOutage`?",
            "error: s.yaml:20:5: `no-429-strom` is not known here",
            "  help: did you mean `no-429-storm`?",
        ]
    );
}

#[test]
fn a_mistake_of_meaning_comes_along_with_one_of_form() {
    let shown = mistakes(&edited("controlPlanes: 3", "controlPlanes: 2").replace("90m", "soon"));
    assert!(shown.contains("s.yaml:10:18: a cluster cannot start with 2") && shown.contains("s.yaml:17:14"), "{shown}");
}

#[test]
fn each_kind_of_mistake_is_named_once() {
    let mut snapshot = Snapshot::default();

    for (from, to, expected) in [
        ("rollproof/v1", "rollproof/v2", "1:13: rollproof/v2 is a newer format"),
        ("name: sample", "name: ../up", "3:7: `../up` is not a valid name"),
        ("name: sample", "nmae: sample", "3:1: unknown field `nmae`"),
        ("name: sample\n", "", "`name` is missing"),
        ("from: 1.30.3", "from: 1.3", "9:15: rollproof cannot run Kubernetes 1.3 (`from` is set on line 6)"),
        ("from: 1.30.3", "from: $from", "refers to itself"),
        ("from: 1.30.3", "from: ./no/such/build", "no/such/build does not exist"),
        ("to: 1.31.4", "to: 3.5.16", "cannot run Kubernetes 3.5.16"),
        ("  controlPlanes: 3", "  controlPlanes: 3\n  controlPlanes: 5", "11:3: `controlPlanes` is given twice"),
        ("  controlPlanes: 3", "\tcontrolPlanes: 3", "not tabs"),
        ("controlPlanes: 3", "controlPlanes: 300", "out of range"),
        ("controlPlanes: 3", "nodes: {cp-4: {}}", "there is no node cp-4"),
        ("kube-scheduler:", "scheduler:", "did you mean `kube-scheduler`?"),
        ("[--v=2]", "[v=2]", "`v=2` is not a flag"),
        ("      to: $to", "      to: $to\n    strategy: in-place", "`strategy` cannot stand beside `upgrade`"),
        ("- no-429-storm", "- api-available", "two invariants are called `api-available`"),
        ("\nvariants:", "\n---\nvariants:", "a second document"),
    ] {
        snapshot.add(&format!("{from:?} -> {to:?}"), &mistakes(&edited(from, to)), expected);
    }
    snapshot.add("# nothing", &mistakes("# nothing\n"), "the file is empty");
    snapshot.assert_matches("file");
}

#[test]
fn a_setting_wins_over_the_variant_which_wins_over_the_file() {
    let target = |variant: Option<&str>, settings: &[&str]| {
        let variant = variant.map(|name| name.parse().unwrap());
        let choice = Choice {
            variant,
            settings: settings.iter().map(|text| text.parse().unwrap()).collect(),
            seed: 0,
            ..Choice::default()
        };
        load(&Source::new("s.yaml", CLEAN), &choice)
            .map(|scenario| scenario.params["to"].clone())
            .map_err(|e| e.to_string())
    };
    assert_eq!(target(None, &[]).unwrap(), "1.31.4");
    assert_eq!(target(Some("same"), &[]).unwrap(), "1.30.3");
    assert_eq!(target(Some("same"), &["to=1.30"]).unwrap(), "1.30");
    assert!(target(Some("sane"), &[]).unwrap_err().contains("did you mean `same`?"));
    assert!(target(None, &["form=1.30"]).unwrap_err().contains("did you mean `from`?"));
    assert!(target(None, &["to="]).unwrap_err().contains("has no value"));
    assert!(target(None, &["to=new"]).unwrap_err().contains("`to` comes from --set"));
}

#[test]
fn a_param_may_have_a_hyphen_and_a_setting_must_have_an_effect() {
    let text = edited("params:\n", "params:\n  to-next: 1.31.4\n").replace("to: $to", "to: $to-next");
    assert_eq!(meaning(read(&text)), meaning(read(CLEAN)));
    let choice = Choice { settings: vec!["to=1.30".parse().unwrap()], ..Choice::default() };
    assert!(load(&Source::new("s.yaml", text), &choice).unwrap_err().to_string().contains("would change nothing"));
}

#[test]
fn params_fill_parts_of_texts_and_splice_into_lists() {
    let text = edited("params:\n", "params:\n  level: 4\n  more: [--a=1, --b=2]\n").replacen(
        "[--v=2]",
        "['--v=${level}0', $more, --home=$HOME, --price=$$level]",
        1,
    );
    let flags = read(&text).cluster.flags[&Component::Apiserver].arguments();
    assert_eq!(flags, ["--v=40", "--a=1", "--b=2", "--home=$HOME", "--price=$level"]);
}

#[test]
fn a_resolved_scenario_reads_back_the_same() {
    let awkward = Source::new("s.yaml", edited("[--v=2]", "{a: $$to, b: 1.30, c: null}"));
    let scenario = load(&awkward, &Choice::default()).unwrap();
    assert_eq!(read(&scenario.to_yaml().unwrap()), Scenario { variants: IndexMap::new(), ..scenario });
}

#[test]
fn aliases_and_params_cannot_blow_up() {
    let level = |n: usize, of: &dyn Fn(usize) -> String| format!("[{}]", vec![of(n - 1); 10].join(", "));
    let aliases: String = (1..12).map(|n| format!("x-{n}: &a{n} {}\n", level(n, &|n| format!("*a{n}")))).collect();
    assert!(mistakes(&format!("x-0: &a0 lol\n{aliases}{CLEAN}")).contains("aliases expand"));
    let params: String = (1..12).map(|n| format!("  p{n}: {}\n", level(n, &|n| format!("$p{n}")))).collect();
    let text = edited("params:\n", &format!("params:\n  p0: --v=1\n{params}")).replacen("[--v=2]", "$p11", 1);
    assert!(mistakes(&text).contains("expands too far"));
    assert!(mistakes(&"[".repeat(100_000)).contains("s.yaml:1:"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_reason(at in 0..CLEAN.len(), cut in 0..8usize, noise in "[-:$&*{}\\[\\]\"\n 0-9a-zé]{0,4}") {
        let (at, end) = (CLEAN.floor_char_boundary(at), CLEAN.floor_char_boundary(at + cut));
        let text = format!("{}{noise}{}", &CLEAN[..at], &CLEAN[end..]);
        if let Err(mistakes) = load(&Source::new("s.yaml", text), &Choice::default()) {
            prop_assert!(mistakes.to_string().starts_with("error: s.yaml:"), "{mistakes}");
        }
    }
}
