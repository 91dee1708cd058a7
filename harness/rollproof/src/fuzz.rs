//! Seeded property tests of the parsers that are our own, and a fuzzer that damages real inputs for them.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use rollproof_core::history::{self, Event};
use rollproof_core::value::{Offset, Period};
use rollproof_core::version::Version;
use rollproof_judge::report::{RunRecord, junit, page, summary};
use rollproof_scenario::{Choice, Scenario, Source};

const HISTORY: &str = include_str!("../tests/fixtures/format-1/run/history.jsonl");
const RESOLVED: &str = include_str!("../tests/fixtures/format-1/run/scenario.yaml");
const SCENARIO: &str = include_str!("../tests/fixtures/format-1/rolling-upgrade.yaml");

/// What tends to matter to these parsers.
const WORDS: &str = "$ $$ ${ } $from ${to} &a *a << [ ] { : , - + . \" ' \\ \n é \u{0} \u{feff} v 0 00 1e308 -1 0.0000001 255 \
    4294967296 18446744073709551615 99999999999999999999 null true ns ms s h d y M -rc.1 +k3s1 .. cp-255";

fn resolve(text: &str, seed: u64) -> Option<Scenario> {
    rollproof_scenario::load(&Source::new("s.yaml", text), &Choice { seed, ..Choice::default() }).ok()
}

/// What the flag `--x=TEXT` becomes, with the param `p` set to `value`.
fn substituted(text: &str, value: &str) -> Option<String> {
    let scenario = serde_json::json!({
        "apiVersion": "rollproof/v1", "kind": "Scenario", "name": "a", "params": {"p": value}, "invariants": ["etcd-quorum"],
        "cluster": {"driver": "external", "external": {"upgrade": [format!("--x={text}")]}},
    });
    let read = Source::new("s.json", scenario.to_string()).resolve(&Choice::default(), |_| Vec::new()).ok()?;
    read.cluster.external.as_ref()?.upgrade.first()?.strip_prefix("--x=").map(str::to_owned)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn versions_order_as_their_numbers_do_however_they_are_spelled(a: (u8, u8, u8), b: (u8, u8, u8), v in "[vV]?", build in "(\\+[a-z0-9]{1,5})?") {
        let read = |(major, minor, patch)| format!("{v}{major}.{minor}.{patch}{build}").parse::<Version>().unwrap();
        prop_assert_eq!(read(a).cmp(&read(b)), a.cmp(&b));
        prop_assert_eq!(read(a).to_string(), format!("{}.{}.{}", a.0, a.1, a.2));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts_and_reads_back(days in 0..30_000_u64, minutes in 0..999_u64, millis in 0..9999_u64) {
        let period: Period = format!("{days}d{minutes}m{millis}ms").parse().unwrap();
        prop_assert_eq!(period.0, Duration::from_millis((days * 1440 + minutes) * 60_000 + millis));
        prop_assert_eq!(period.to_string().parse(), Ok(period));
    }

    #[test]
    fn a_param_is_filled_in_once_and_escaped_text_stays_text(before in "[ -~é]{0,8}", value in "[a-z0-9 .{}é]{1,8}", after in "[ -~é]{0,8}") {
        let text = format!("{}${{p}}{}", before.replace('$', "$$"), after.replace('$', "$$"));
        prop_assert_eq!(substituted(&text, &value), Some(format!("{before}{value}{after}")));
    }

    #[test]
    fn a_history_that_is_cut_anywhere_keeps_its_whole_lines(cut in 1000..20_000_usize) {
        let records = history::read(&HISTORY.as_bytes()[..cut]).unwrap();
        let whole = HISTORY.as_bytes()[..=cut].iter().filter(|byte| **byte == b'\n').count();
        prop_assert_eq!(records.events.len() + records.requests.len(), whole);
    }
}

fn damage(input: &str, rng: &mut StdRng) -> String {
    let (mut text, words) = (input.to_owned(), WORDS.split(' ').collect::<Vec<_>>());
    for _ in 0..rng.random_range(1..=3) {
        let mut place = || text.floor_char_boundary(rng.random_range(0..=text.len()));
        let (from, other) = (place(), place());
        let within = |from: usize, length| from..text.floor_char_boundary(from + length);
        // A number for a number leaves the syntax whole, and so gets further.
        let first = text[from..].find(|c: char| c.is_ascii_digit()).map_or(from, |at| from + at);
        let number = within(first, text[first..].find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
        let (range, new) = match rng.random_range(0..4) {
            0 => (within(from, rng.random_range(0..8)), words.choose(rng).unwrap().to_string()),
            1 => (within(from, 0), text[within(other, rng.random_range(0..60))].to_owned()),
            2 => (number, (rng.random::<u64>() >> rng.random_range(0..64)).to_string()),
            _ => (number, words.choose(rng).unwrap().to_string()),
        };
        text.replace_range(range, &new);
    }
    text
}

/// Returns how many inputs `accepts` took. It may not panic.
fn fuzz(rounds: usize, corpus: &[&str], accepts: impl Fn(&str) -> bool) -> usize {
    let seed = std::env::var("ROLLPROOF_FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut StdRng::seed_from_u64(seed);
    let inputs = (0..rounds).map(|_| damage(corpus.choose(rng).unwrap(), rng));
    inputs
        .filter(|input| {
            catch_unwind(AssertUnwindSafe(|| accepts(input))).unwrap_or_else(|_| panic!("seed {seed}: {input:?}"))
        })
        .count()
}

fn reads_back<T: std::str::FromStr + ToString + PartialEq>(text: &str) -> bool {
    text.parse::<T>().inspect(|value| assert!(value.to_string().parse().is_ok_and(|again: T| again == *value))).is_ok()
}

fn fuzz_all(scale: usize) {
    let scenario = resolve(RESOLVED, 0).unwrap();
    // Every kind of event, with few of the many samples.
    let mut seen = HashMap::<&str, usize>::new();
    let is_kept = |line: &&'static str| {
        let count = seen.entry(line.split('"').nth(3).unwrap()).or_default();
        *count += 1;
        *count <= 6 || count.is_multiple_of(100)
    };
    let excerpt: String = HISTORY.split_inclusive('\n').filter(is_kept).collect();
    let reports = |text: &str| {
        let Ok(records) = history::read(text.as_bytes()) else { return false };
        let Some(Event::Run(run)) = records.events.first().map(|record| record.event.clone()) else { return false };
        let run_record = RunRecord::new(scenario.clone(), *run, records);
        page::of_run(&run_record, |_, _| None).unwrap();
        junit::of_run(&run_record.result).is_ok() && !summary(&run_record).markdown().is_empty()
    };
    let accepted = [
        fuzz(2000 * scale, &["1.34.3", "v1.35.0-rc.1+k3s1"], reads_back::<Version>),
        fuzz(2000 * scale, &["1h30m", "366d", "1.5s", "2 min 5ms"], reads_back::<Period>),
        fuzz(2000 * scale, &["+366d", "-90s"], reads_back::<Offset>),
        fuzz(100 * scale, &["a$p-${p}$$p", "$HOME/${p}"], |text| substituted(text, "1.$$p").is_some()),
        fuzz(100 * scale, &[SCENARIO], |text| resolve(text, 7).is_some()),
        fuzz(100 * scale, &[&excerpt], reports),
    ];
    println!("accepted: {accepted:?}");
    // Damage that is always refused at once would test nothing.
    assert!(accepted.iter().all(|count| *count >= 3 * scale), "{accepted:?}");
}

#[test]
fn damaged_input_is_read_or_refused() {
    fuzz_all(1);
}

#[test]
#[ignore = "nightly"]
fn much_damaged_input_is_read_or_refused() {
    fuzz_all(100);
}
