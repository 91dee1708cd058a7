//! `rollproof doctor`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Args;

use rollproof_cluster::host::{Facility, Lack, lack_for_any_node, lack_for_releases, try_node};
use rollproof_core::text::{count, list, printable};
use rollproof_engine::docker::{RunState, Sandbox};
use rollproof_engine::image::cache_dir;
use rollproof_judge::report::table;
use rollproof_scenario::validate::Needs;
use rollproof_scenario::{Choice, Mistakes, Source};

use super::session::Session;
use super::{Failure, Output, Status};
use crate::library;
use crate::run::{Environment, Job};

/// The base image, two Kubernetes releases and etcd, with room to unpack them.
const CACHE_NEEDS: u64 = 2 << 30;

#[derive(Args)]
pub struct DoctorArgs {
    /// Say which scenarios of this file or folder each lack affects [default: the built-in ones]
    #[arg(long, value_name = "SCENARIO")]
    scenarios: Vec<std::path::PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(serde::Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// Whether every scenario needs it.
    required: bool,
    detail: String,
    remedy: Option<String>,
    affects: BTreeSet<String>,
}

/// A scenario's name, with the needs of one of its variants.
type Case = (String, Needs);

impl Check {
    fn required(name: &'static str, result: Result<String>) -> Self {
        let (ok, detail) = (result.is_ok(), result.unwrap_or_else(|error| format!("{error:#}")));
        Self { name, ok, required: true, detail, remedy: None, affects: BTreeSet::new() }
    }

    fn lacking(name: &'static str, lack: Lack, affects: BTreeSet<String>) -> Self {
        Self { name, ok: false, required: false, detail: lack.why, remedy: Some(lack.remedy), affects }
    }

    fn row(&self) -> [String; 3] {
        let (result, detail) = match (self.ok, self.required) {
            (true, _) => ("ok", self.detail.as_str()),
            (false, true) => ("FAILED", self.detail.as_str()),
            (false, false) => ("lacking", "see below"),
        };
        [self.name, result, detail].map(str::to_owned)
    }

    fn advice(&self) -> Option<String> {
        let affects = if self.affects.is_empty() { "none of these scenarios".to_owned() } else { list(&self.affects) };
        let remedy = self.remedy.as_ref()?;
        Some(printable(&format!("\n\n{}: {}\n  affects: {affects}\n  help: {remedy}", self.name, self.detail)))
    }
}

pub fn doctor(DoctorArgs { scenarios, output }: DoctorArgs) -> Result<Status, Failure> {
    let cases = cases(&library::named_or_built_in(&scenarios)?)?;
    let mut checks = vec![Check::required("cache", cache())];
    match Session::for_jobs(true, true) {
        Err(error) => checks.push(Check::required("engine", Err(error))),
        Ok(Session { runtime, environment }) => {
            checks.push(Check::required("engine", engine(&environment)));
            let trials = async |sandbox: &Arc<Sandbox>| try_all(&environment, sandbox, &cases, &mut checks).await;
            if let Err(error) = runtime.block_on(environment.in_sandbox(trials)) {
                checks.push(Check::required("trials", Err(error)));
            }
            if environment.interrupt.is_cancelled() {
                return Ok(Status::Interrupted);
            }
            checks.push(Check::required("leftovers", runtime.block_on(leftovers(&environment))));
        }
    }
    output.show(&serde_json::json!({"checks": checks}), || {
        let advice: String = checks.iter().filter_map(Check::advice).collect();
        table(["check", "result", "detail"], checks.iter().map(Check::row)) + &advice
    });
    Ok(if checks.iter().all(|check| check.ok || !check.required) { Status::Held } else { Status::EnvironmentFailed })
}

fn cases(sources: &[Source]) -> Result<Vec<Case>, Mistakes> {
    let mut cases = Vec::new();
    for source in sources {
        for variant in rollproof_scenario::load(source, &Choice::default())?.cases() {
            let job = Job::load(source, &Choice { variant: variant.cloned(), ..Choice::default() })?;
            cases.push((job.scenario.name.to_string(), job.needs()));
        }
    }
    Ok(cases)
}

fn engine(environment: &Environment) -> Result<String> {
    let engine = environment.engine()?;
    match lack_for_any_node(&engine.host) {
        Some(lack) => bail!("{}: {lack}", engine.describe()),
        None => Ok(engine.describe()),
    }
}

async fn try_all(
    environment: &Environment,
    sandbox: &Arc<Sandbox>,
    cases: &[Case],
    checks: &mut Vec<Check>,
) -> Result<()> {
    let images = match environment.images()?.prepare(&BTreeSet::new(), &BTreeSet::new(), &sandbox.ownership()).await {
        Ok(images) => images,
        Err(error) => {
            checks.push(Check::required("base image", Err(error)));
            return Ok(());
        }
    };
    checks.push(Check::required("base image", Ok(images.image.clone())));
    let node = try_node(sandbox, &images).await;
    let (has_node, way) = (node.is_ok(), if sandbox.is_relayed() { "through a relay" } else { "directly" });
    checks.push(Check::required(
        "network",
        node.map(|()| format!("a node starts on a private one, and is reached {way}")),
    ));

    if !has_node {
        return Ok(());
    }
    let users =
        |uses: &dyn Fn(&Needs) -> bool| cases.iter().filter(|case| uses(&case.1)).map(|case| case.0.clone()).collect();
    environment.trials.make(&Facility::ALL, sandbox, &images).await?;
    checks.extend(Facility::ALL.map(|facility| match environment.trials.lack_among(&[facility]) {
        Some(lack) => Check::lacking(facility.name(), lack, users(&|needs| facility.is_used_by(needs))),
        None => Check { required: false, ..Check::required(facility.name(), Ok(format!("for {}", facility.users()))) },
    }));
    let lack_of = |needs: &Needs| lack_for_releases(needs, &Default::default(), sandbox.host());
    if let Some(lack) = cases.iter().find_map(|(_, needs)| lack_of(needs)) {
        checks.push(Check::lacking("old releases", lack, users(&|needs| lack_of(needs).is_some())));
    }
    Ok(())
}

fn cache() -> Result<String> {
    let folder = cache_dir()?;
    let writable = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    writable.with_context(|| format!("cannot write to {}; set ROLLPROOF_CACHE to another folder", folder.display()))?;
    let disk = nix::sys::statvfs::statvfs(&folder)?;
    let free = disk.blocks_available() as f64 * disk.fragment_size() as f64;
    let detail = format!("{}, {:.1} GiB free", folder.display(), free / f64::from(1 << 30));
    if free < CACHE_NEEDS as f64 {
        bail!("{detail}; a first run needs about {} GiB", CACHE_NEEDS >> 30);
    }
    Ok(detail)
}

async fn leftovers(environment: &Environment) -> Result<String> {
    Ok(match environment.engine()?.runs().await?.values().filter(|state| **state == RunState::Over).count() {
        0 => "none".to_owned(),
        over => format!("{} cut short; `rollproof clean` removes them", count(over, "run")),
    })
}
