//! What `explore` finds of the library's etcd bugs, beside `chaos`, and what it finds in the newest releases.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::figures::{Figure, Figures, Target};
use crate::programs::{KillOnDrop, rollproof};

const BROKEN: [&str; 4] = ["3.4.3", "3.4.13", "3.4.16", "3.4.23"];
const NEWEST_ETCD: &str = "3.5.30";
/// The words by which each bug's own scenario is violated.
const BUGS: [(&str, &[&str]); 8] = [
    ("etcd-11633", &["could not promote"]),
    ("etcd-12285", &["ConfChange Type"]),
    ("etcd-14370", &["of the writes acknowledged", "no order explains"]),
    ("etcd-15220", &["before it had delivered"]),
    ("etcd-15247", &["after it was granted or renewed"]),
    ("etcd-15271", &["again or out of order", "`, before its start"]),
    ("etcd-17780", &["the revision fell", "the revision was given"]),
    ("etcd-18089", &["left out `delete"]),
];

const BY_EXPLORE: Figure = Figure("the library's etcd bugs that `explore` found");
const BY_CHAOS: Figure = Figure("the library's etcd bugs that `chaos` found");
const IN_NEWEST_ETCD: Figure = Figure("finds in the newest etcd");
const IN_NEWEST_KUBERNETES: Figure = Figure("finds in the newest Kubernetes");

pub const TARGETS: &[Target] = &[
    Target::figure("bugs that `explore` found", BY_EXPLORE).at_least(4.0),
    Target::ratio("the same, over those of `chaos`", BY_EXPLORE, BY_CHAOS).at_least(2.0),
];

fn start(command: &mut Command, out: &Path) -> Result<KillOnDrop> {
    let log = File::create(out.with_added_extension("log"))?;
    Ok(KillOnDrop(command.arg("--out").arg(out).stdout(log.try_clone()?).stderr(log).spawn()?))
}

fn explore(scenario: &str, settings: &[String], minutes: u32) -> Command {
    let mut command = rollproof(&["explore", scenario, "--jobs", "1", "--time", &format!("{minutes}m")]);
    command.args(settings.iter().flat_map(|setting| ["--set", setting]));
    command
}

pub fn read(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

/// The cause of each, which is also printed.
fn confirmed(out: &Path) -> Result<Vec<String>> {
    let found = read(&out.join("explore.json"))?;
    eprintln!("  {}: {}", out.display(), found["runs"]);
    let finds = found["finds"].as_array().into_iter().flatten();
    let finds = finds.inspect(|find| eprintln!("    {}: {}", find["state"], find["kind"]));
    Ok(finds.filter(|find| find["state"] != "unconfirmed").map(|find| find["cause"].to_string()).collect())
}

fn bugs_in(texts: &[String]) -> f64 {
    let shows = |words: &[&str]| words.iter().any(|words| texts.iter().any(|text| text.contains(words)));
    let bugs: BTreeSet<_> = BUGS.into_iter().filter(|(_, words)| shows(words)).map(|(bug, _)| bug).collect();
    eprintln!("  {bugs:?}");
    bugs.len() as f64
}

/// Side by side, since each mostly waits.
fn run_all(campaigns: impl IntoIterator<Item = (Command, PathBuf)>) -> Result<()> {
    // With this, a run on the `etcd` driver does not wait for room.
    let started = campaigns.into_iter().map(|(mut it, out)| start(it.env("ROLLPROOF_RUNS_AT_ONCE", "1"), &out));
    started.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|mut campaign| Ok(campaign.0.wait().map(drop)?))
}

pub fn measure_etcd(minutes: u32, folder: &Path, figures: &mut Figures) -> Result<()> {
    let out = |version: &str| folder.join(format!("explore-{version}"));
    let upgrade = |from: &str, to: &str| {
        (explore("etcd-upgrade", &[format!("from={from}"), format!("to={to}")], minutes), out(from))
    };
    run_all(BROKEN.map(|from| upgrade(from, "3.5.16")).into_iter().chain([upgrade(NEWEST_ETCD, NEWEST_ETCD)]))?;
    let causes = BROKEN.into_iter().map(|version| confirmed(&out(version))).collect::<Result<Vec<_>>>()?;
    figures.add(BY_EXPLORE, bugs_in(&causes.concat()));
    figures.add(IN_NEWEST_ETCD, confirmed(&out(NEWEST_ETCD))?.len() as f64);
    Ok(())
}

/// Every violation counts for it, confirmed or not.
pub fn measure_chaos(minutes: u32, folder: &Path, figures: &mut Figures) -> Result<()> {
    let out = |version: &str| folder.join(format!("chaos-{version}"));
    run_all(BROKEN.map(|version| {
        let mut chaos = Command::new("timeout");
        chaos.args(["--signal=INT", &format!("{minutes}m")]).arg(rollproof(&[]).get_program());
        chaos.args(["hunt", "chaos-etcd", "--jobs", "1", "--runs", "10000", "--set", &format!("etcd={version}")]);
        (chaos, out(version))
    }))?;
    let mut violations = Vec::new();
    for version in BROKEN {
        let runs = fs::read_dir(out(version))?.flatten();
        for result in runs.filter_map(|run| read(&run.path().join("result.json")).ok()) {
            let invariants = result["invariants"].as_array().into_iter().flatten();
            violations.extend(invariants.map(|invariant| invariant["violations"].to_string()));
        }
    }
    figures.add(BY_CHAOS, bugs_in(&violations));
    Ok(())
}

pub fn measure_kubernetes(minutes: u32, folder: &Path, figures: &mut Figures) -> Result<()> {
    let (out, settings) = (folder.join("explore-kubernetes"), [format!("etcd={NEWEST_ETCD}")]);
    start(&mut explore("rolling-upgrade", &settings, minutes), &out)?.0.wait()?;
    figures.add(IN_NEWEST_KUBERNETES, confirmed(&out)?.len() as f64);
    Ok(())
}
