//! Measures rollproof beside what it is compared with. `ci/bench` runs it, and docs/performance.md has the method.

mod bare;
mod figures;
mod growth;
mod history;
mod kind;
mod pace;
mod population;
mod programs;
mod rehearsal;
mod run;
mod search;
mod usage;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use figures::{Figures, Target};
use run::Run;

const FROM: &str = "1.33.4";
const TO: &str = "1.34.3";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Bare,
    Kind,
    History,
    Growth,
    Rehearsal,
    LargeRehearsal,
    Hunt,
    Speed,
    SearchEtcd,
    Chaos,
    SearchKubernetes,
}

#[derive(Parser)]
#[command(name = "ci/bench")]
struct Arguments {
    /// What to compare rollproof with [default: all]
    parts: Vec<Part>,
    /// How often to measure each pair
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Another build of rollproof, by its absolute path, without which `hunt` is left out
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// How long each search takes
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let wants = |part| arguments.parts.is_empty() || arguments.parts.contains(&part);
    let (folder, mut figures) = (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, Figures::default());
    let folder = folder.path();
    // Nothing is timed until the cache is warm.
    let warm_up = || Run::rolling_upgrade(&folder.join("first"), &mut Figures::default());
    let first =
        [Part::Bare, Part::Kind, Part::History, Part::Rehearsal].into_iter().any(wants).then(warm_up).transpose()?;
    let bare = wants(Part::Bare).then(|| bare::BareCluster::take(folder)).transpose()?;
    let kind = wants(Part::Kind).then(|| kind::Kind::prepare(folder)).transpose()?;
    let histories =
        first.filter(|_| wants(Part::History)).map(|first| history::Histories::write(&first, folder)).transpose()?;
    let growth = wants(Part::Growth).then(|| growth::Inputs::write(folder)).transpose()?;
    for round in 1..=arguments.rounds {
        eprintln!("round {round} of {}", arguments.rounds);
        if bare.is_some() || kind.is_some() {
            measure_native(&folder.join("native"), &mut figures)?;
        }
        bare.iter().try_for_each(|bare| bare.measure(&mut figures))?;
        kind.iter().try_for_each(|kind| kind.measure(&mut figures))?;
        histories.iter().try_for_each(|histories| histories.measure(&mut figures))?;
        growth.iter().try_for_each(|growth| growth.measure(&mut figures))?;
    }
    // A source takes memory and some of the processor, so it is there only for its own rounds.
    for (part, size) in [(Part::Rehearsal, rehearsal::SMALL), (Part::LargeRehearsal, rehearsal::LARGE)] {
        if let Some(source) = wants(part).then(|| rehearsal::Source::start(size, folder)).transpose()? {
            (0..arguments.rounds).try_for_each(|_| source.measure(&mut figures))?;
        }
    }
    if let Some(baseline) = arguments.baseline.as_ref().filter(|_| wants(Part::Hunt)) {
        pace::measure_hunts(baseline, folder, &mut figures)?;
    }
    wants(Part::Speed).then(|| pace::measure_speed(folder, &mut figures)).transpose()?;
    // What they find must be read, so it stays.
    let finds = Path::new(env!("CARGO_TARGET_TMPDIR")).join("searches");
    std::fs::create_dir_all(&finds)?;
    wants(Part::SearchEtcd).then(|| search::measure_etcd(arguments.minutes, &finds, &mut figures)).transpose()?;
    wants(Part::Chaos).then(|| search::measure_chaos(arguments.minutes, &finds, &mut figures)).transpose()?;
    wants(Part::SearchKubernetes)
        .then(|| search::measure_kubernetes(arguments.minutes, &finds, &mut figures))
        .transpose()?;
    println!(
        "{}\n{}",
        figures.table(),
        figures.against(
            &[TARGETS, rehearsal::TARGETS, pace::TARGETS, search::TARGETS, &Vec::from_iter(growth::targets())].concat()
        )
    );
    Ok(())
}

fn measure_native(folder: &Path, figures: &mut Figures) -> Result<()> {
    let marks = Run::rolling_upgrade(folder, figures)?.marks()?;
    figures.add(run::ELECTED, marks.elected);
    figures.add(run::RECONCILING, marks.stepping);
    figures.add(run::ROLLOUT, marks.rollout);
    figures.add(run::WHOLE, marks.end);
    Ok(())
}

const TARGETS: &[Target] = &[
    Target::ratio("`native` up, over bare processes: leaders elected", run::ELECTED, bare::ELECTED).at_most(1.5),
    Target::ratio("the same: controllers at work", run::RECONCILING, bare::RECONCILING).at_most(1.5),
    Target::ratio("`kind create cluster`, over `native` up: leaders elected", kind::CREATE, run::ELECTED).at_least(8.0),
    Target::ratio("the same: controllers at work", kind::CREATE, run::RECONCILING).at_least(8.0),
    Target::ratio("`kubeadm upgrade`, over the `native` rollout", kind::UPGRADE, run::ROLLOUT).at_least(10.0),
    Target::ratio("`kind create cluster`, over the `kind` driver up", kind::CREATE, kind::DRIVER).at_least(1.5),
    Target::ratio("CPU of the harness and its agents, over the cluster's", usage::HARNESS_CPU, usage::CLUSTER_CPU)
        .at_most(0.1),
    Target::figure("MiB of the harness and its agents", usage::HARNESS_MEMORY).at_most(150.0),
    Target::figure("seconds of `check`, 1 million events", history::SMALL.check).at_most(3.0),
    Target::figure("seconds of `report`, 1 million events", history::SMALL.report).at_most(3.0),
    Target::ratio("`check`, 10 million over 1 million", history::LARGE.check, history::SMALL.check).at_most(12.0),
    Target::ratio("`report`, 10 million over 1 million", history::LARGE.report, history::SMALL.report).at_most(12.0),
    Target::figure("MiB of either, 10 million events", history::LARGE.memory).at_most(1024.0),
];
