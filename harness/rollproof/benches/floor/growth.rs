//! What ten times the variants, manifests or runs cost.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::figures::{Figure, Figures, Target};
use crate::programs::{output, rollproof, seconds_and_peak};

const HEAD: &str = "apiVersion: rollproof/v1\nkind: Scenario\nname: large\ninvariants: [etcd-quorum]\n";
const MOST_GROWTH: f64 = 12.0;

/// Each array has the figure of the smaller input, and that of the one that is ten times as large.
struct Pair {
    command: &'static str,
    size: usize,
    write: fn(&Path, usize) -> Result<()>,
    seconds: [Figure; 2],
    memory: [Figure; 2],
    targets: [&'static str; 2],
}

macro_rules! pair {
    ($command:literal, $write:ident, $size:literal, $what:literal) => {
        Pair {
            command: $command,
            size: $size,
            write: $write,
            seconds: [
                Figure(concat!($size, " ", $what, ": seconds")),
                Figure(concat!($size, "0 ", $what, ": seconds")),
            ],
            memory: [
                Figure(concat!($size, " ", $what, ": peak MiB")),
                Figure(concat!($size, "0 ", $what, ": peak MiB")),
            ],
            targets: [concat!("ten times the ", $what, ": time"), concat!("ten times the ", $what, ": memory")],
        }
    };
}

const PAIRS: [Pair; 3] = [
    pair!("validate", write_variants, 1000, "variants"),
    pair!("validate", write_manifests, 6, "MiB of manifests"),
    pair!("report", write_runs, 500, "runs"),
];

pub fn targets() -> impl Iterator<Item = Target> {
    PAIRS.into_iter().flat_map(|Pair { seconds, memory, targets, .. }| {
        let ratio = |(name, [small, large]): (_, [Figure; 2])| Target::ratio(name, large, small).at_most(MOST_GROWTH);
        targets.into_iter().zip([seconds, memory]).map(ratio)
    })
}

pub struct Inputs(Vec<[PathBuf; 2]>);

impl Inputs {
    pub fn write(parent: &Path) -> Result<Self> {
        let write = |pair: &Pair| {
            let folders = [pair.size, pair.size * 10].map(|size| (parent.join(format!("growth-{size}")), size));
            for (folder, size) in &folders {
                fs::create_dir(folder)?;
                (pair.write)(folder, *size)?;
            }
            Ok(folders.map(|(folder, _)| folder))
        };
        Ok(Self(PAIRS.iter().map(write).collect::<Result<_>>()?))
    }

    pub fn measure(&self, figures: &mut Figures) -> Result<()> {
        for (pair, folders) in PAIRS.iter().zip(&self.0) {
            for ((folder, of_seconds), of_memory) in folders.iter().zip(pair.seconds).zip(pair.memory) {
                let (seconds, peak) = seconds_and_peak(rollproof(&[pair.command]).arg(folder))?;
                figures.add(of_seconds, seconds);
                figures.add(of_memory, peak);
            }
        }
        Ok(())
    }
}

fn write_variants(folder: &Path, count: usize) -> Result<()> {
    let variants: String = (0..count).map(|number| format!("  v{number}: {{params: {{p: {number}s}}}}\n")).collect();
    let rest = "cluster: {kubernetes: 1.34.3}\nparams: {p: 1s}\nsteps: [{observe: $p}]";
    Ok(fs::write(folder.join("s.yaml"), format!("{HEAD}{rest}\nvariants:\n{variants}"))?)
}

fn write_manifests(folder: &Path, mib: usize) -> Result<()> {
    let data: String = (0..60).map(|number| format!("  key-{number:02}: value\n")).collect();
    let object =
        |number| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: map-{number:06}}}\ndata:\n{data}");
    fs::write(folder.join("objects"), (0..(mib << 20) / object(0).len()).map(object).collect::<String>())?;
    let cluster = "cluster: {kubernetes: 1.34.3, controllers: {c: {standIn: machine-approver, manifests: ./objects}}}";
    Ok(fs::write(folder.join("s.yaml"), format!("{HEAD}{cluster}\nsteps: [{{observe: 1s}}]"))?)
}

/// Copies of one real run of etcd.
fn write_runs(folder: &Path, count: usize) -> Result<()> {
    let (scenario, first) = (folder.join("s.yaml"), folder.join("0"));
    fs::write(&scenario, format!("{HEAD}cluster: {{driver: etcd, members: 1}}\nsteps: [{{observe: 0s}}]"))?;
    output(rollproof(&["run"]).arg(scenario).arg("--out").arg(&first))?;
    for copy in (1..count).map(|number| folder.join(number.to_string())) {
        fs::create_dir(&copy)?;
        ["scenario.yaml", "history.jsonl"]
            .iter()
            .try_for_each(|name| fs::hard_link(first.join(name), copy.join(name)))?;
    }
    Ok(())
}
