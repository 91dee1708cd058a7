//! How many verdicts an hour gives, beside another build of rollproof, and how far time can be sped up.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::figures::{Figure, Figures, Target};
use crate::programs::{KillOnDrop, output, rollproof, seconds_of};
use crate::{FROM, search, usage};

/// Of this build, and of the baseline.
const HUNT: [Figure; 2] = [Figure("seconds of a hunt of 8 runs"), Figure("the baseline: seconds of a hunt of 8 runs")];
const HELD: [Figure; 2] = [Figure("runs of that hunt that held"), Figure("the baseline: runs of that hunt that held")];
const OBSERVED: [Figure; 2] = [Figure("cores under observation"), Figure("the baseline: cores under observation")];
const VIOLATED: Figure = Figure("`approver-drops-csr` at speed 5: seconds until `broken` is violated");
const FIXED: Figure = Figure("`approver-drops-csr` at speed 5: runs of `fixed` that held, of 5");
const WARM_UP: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(15);

pub const TARGETS: &[Target] = &[
    Target::ratio("a hunt, over the baseline's", HUNT[0], HUNT[1]).at_most(0.5),
    Target::figure("runs of it that held", HELD[0]).at_least(8.0),
    Target::ratio("cores under observation, over the baseline's", OBSERVED[0], OBSERVED[1]).at_most(0.5),
    Target::figure("seconds for a deadline of 15 minutes", VIOLATED).at_most(300.0),
    Target::figure("runs of `fixed` that held", FIXED).at_least(5.0),
];

pub fn measure_hunts(baseline: &Path, folder: &Path, figures: &mut Figures) -> Result<()> {
    let (own, other) = (|| rollproof(&[]), || Command::new(baseline));
    for (side, program) in [&own as &dyn Fn() -> Command, &other].into_iter().enumerate() {
        // This also fills its cache.
        figures.add(OBSERVED[side], cores_under_observation(program(), &folder.join(format!("observed-{side}")))?);
        let mut hunt = program();
        let out = folder.join(format!("hunt-{side}"));
        hunt.args(["hunt", "rolling-upgrade", "--runs", "8", "--out"]).arg(&out);
        figures.add(HUNT[side], seconds_of(|| Ok(hunt.status()?))?);
        let found = search::read(&out.join("hunt.json"))?;
        figures.add(HELD[side], found["passingSeeds"].as_array().map_or(0, Vec::len) as f64);
    }
    Ok(())
}

/// Of the whole machine, with the invariants of that build's `rolling-upgrade` that need no upgrade.
fn cores_under_observation(mut program: Command, folder: &Path) -> Result<f64> {
    let (first, file) = (folder.join("first"), folder.join("observed.yaml"));
    let name = program.get_program().to_owned();
    output(program.args(["run", "rolling-upgrade", "--set", &format!("from={FROM}"), "--out"]).arg(&first))?;
    let mut scenario: serde_json::Value =
        rollproof_core::yaml::from_str(&fs::read_to_string(first.join("scenario.yaml"))?)?;
    scenario["steps"] = serde_json::json!([{"observe": format!("{}s", (WARM_UP * 2 + MEASURED).as_secs())}]);
    let invariants = scenario["invariants"].as_array_mut().context("it has no invariants")?;
    invariants.retain(|invariant| ["upgrade-complete", "rights-kept"].iter().all(|it| invariant.get(it).is_none()));
    fs::write(&file, scenario.to_string())?;

    let (out, began, mut run) = (tempfile::tempdir_in(folder)?, Instant::now(), Command::new(name));
    let mut run = KillOnDrop(
        run.arg("run").arg(file).arg("--out").arg(out.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
    );
    while !fs::read_to_string(out.path().join("history.jsonl")).is_ok_and(|it| it.contains("\"stepping\"")) {
        ensure!(began.elapsed() < Duration::from_secs(300), "the cluster did not come up");
        std::thread::sleep(Duration::from_millis(500));
    }
    std::thread::sleep(WARM_UP);
    let cores = usage::cores_during(MEASURED)?;
    ensure!(run.0.wait()?.success(), "the cluster at rest did not hold");
    Ok(cores)
}

pub fn measure_speed(folder: &Path, figures: &mut Figures) -> Result<()> {
    let exit = |variant: &str| {
        let mut run = rollproof(&["run", "approver-drops-csr", "--set", "speed=5", "--variant", variant, "--out"]);
        anyhow::Ok(run.arg(folder.join(variant)).output()?.status.code())
    };
    let exits = (0..5).map(|_| exit("fixed")).collect::<Result<Vec<_>>>()?;
    figures.add(FIXED, exits.iter().filter(|code| **code == Some(0)).count() as f64);
    let violate =
        || exit("broken").and_then(|code| (code == Some(1)).then_some(()).context("`broken` was not violated"));
    figures.add(VIOLATED, seconds_of(violate)?);
    Ok(())
}
