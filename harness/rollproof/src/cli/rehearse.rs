//! `rollproof rehearse`: a scenario that upgrades a copy, made from arguments.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use serde_json::json;

use rollproof_capture::folder::Capture;
use rollproof_capture::snapshot::Snapshot;
use rollproof_core::history::Ending;
use rollproof_core::version::{Build, Version};
use rollproof_core::yaml::At;
use rollproof_scenario::{Choice, Source};

use super::capture::{SourceArgs, describe};
use super::output::note;
use super::run::{RunOptions, show};
use super::session::{Session, new_folder, stamped};
use super::{Failure, Status};
use crate::run::{Job, Origin, RunFolder};

const NAME: &str = "rehearse";
/// Each apiserver holds every object, and each of their starts reads them all.
const MOST_OBJECTS_FOR_THREE: usize = 20_000;

#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["path", "kubeconfig"]).required(true)))]
#[command(group(ArgGroup::new("reading").args(["context", "keep_text"]).multiple(true).conflicts_with("path")))]
pub struct RehearseArgs {
    /// A capture's folder, or an etcd snapshot
    #[arg(value_name = "DIR_OR_SNAPSHOT")]
    path: Option<PathBuf>,
    #[command(flatten)]
    cluster: SourceArgs,
    #[command(flatten)]
    copy: CopyArgs,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Args)]
pub struct CopyArgs {
    /// The version to upgrade to, or a folder with your own build
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// The version that the copy starts at [default: the source's]
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// 1, 3 or 5; with one, outages are not judged [default: 3, or 1 past 20,000 objects]
    #[arg(long, value_name = "N")]
    control_planes: Option<u8>,
    /// Also drain each simulated node in turn, where otherwise evictions are dry runs
    #[arg(long)]
    drain: bool,
}

/// Reads all of it, so that nothing is started for one that is not whole. Returns its version, and its objects.
fn inspect(path: &Path) -> Result<(Option<Version>, usize)> {
    if !path.metadata()?.is_dir() {
        return Snapshot::open(path).map(|snapshot| (snapshot.version, snapshot.kinds.values().sum()));
    }
    let capture = Capture::open(path)?;
    capture.check_whole().map(|()| (Some(capture.index.release()), capture.index.objects()))
}

/// As a scenario has it: a path is absolute.
fn build(text: &str) -> Result<String> {
    Ok(if text.contains('/') { std::path::absolute(text)?.display().to_string() } else { text.to_owned() })
}

impl CopyArgs {
    pub fn to(version: &str) -> Self {
        Self { to: version.to_owned(), from: None, control_planes: None, drain: false }
    }

    /// With no `path`, the scenario is only good for finding mistakes in the arguments.
    fn job(&self, path: Option<&Path>, from: &str, objects: usize, seed: u64) -> Result<Job> {
        let control_planes = self.control_planes.unwrap_or(if objects > MOST_OBJECTS_FOR_THREE { 1 } else { 3 });
        let without = Vec::from_iter((control_planes == 1).then_some("api-available"));
        let drain = (self.drain && path.is_some()).then(|| json!({"upgrade-unblocked": {"drain": true}}));
        let capture = path.map(std::path::absolute).transpose()?.map(|path| path.display().to_string());
        let scenario = json!({
            "apiVersion": "rollproof/v1",
            "kind": "Scenario",
            "name": NAME,
            "cluster": {"capture": capture, "kubernetes": build(from)?, "controlPlanes": control_planes},
            "steps": [{"upgrade": {"to": build(&self.to)?}}],
            "invariants": Vec::from_iter([json!({"standard": {"without": without}})].into_iter().chain(drain)),
        });
        let source = Source::new("the arguments", serde_json::to_string_pretty(&scenario)?.replace('$', "$$"));
        let job = Job::load(&source, &Choice { seed, ..Choice::default() })?;
        Ok(job.with_origin(Origin::BuiltIn))
    }

    pub fn job_of(&self, path: &Path, seed: u64) -> Result<Job> {
        let (version, objects) = inspect(path).with_context(|| format!("cannot use {}", path.display()))?;
        let from = self.from.clone().or(version.map(|version| Build::Release(version).to_string()));
        let from = from.context("the snapshot does not show its version of Kubernetes\n  help: give it with --from")?;
        self.job(Some(path), &from, objects, seed)
    }
}

pub fn rehearse(arguments: &RehearseArgs) -> Result<Status, Failure> {
    let RehearseArgs { path, cluster, copy, options } = arguments;
    let seed = options.seed();
    copy.job(None, copy.from.as_ref().unwrap_or(&copy.to), 0, seed).map_err(Failure::bad_input)?;
    let of_path = path.as_deref().map(|path| copy.job_of(path, seed)).transpose().map_err(Failure::bad_input)?;
    path.is_none().then(|| cluster.check()).transpose()?;
    let out = options.out.clone().unwrap_or_else(|| new_folder(NAME));
    RunFolder::check_vacant(&out)?;
    let (mut session, folder) = (Session::for_jobs(true, false)?, RunFolder::claim(&out)?);
    let job = match of_path {
        Some(job) => job,
        None => {
            // An earlier run in this folder keeps its own.
            let path = out.join(stamped("capture"));
            let Some(index) = cluster.read_into(&path, &session)? else { return Ok(Status::Interrupted) };
            note(describe(&index, &path));
            copy.job_of(&path, seed).map_err(Failure::bad_input)?
        }
    };
    session.environment.keep = options.keep;
    let finished = session.run(&job, &folder)?;
    let (status, first) = (show(&finished, options.output), job.scenario.cluster.kubernetes.as_ref());
    let is_for_lack_of_it = |first: &&At<Build>| {
        matches!(&finished.result.ending, Some(Ending::Failed(why)) if why.contains(&first.to_string()))
            && finished.result.sources.is_empty()
    };
    if let Some(first) = first.filter(is_for_lack_of_it).filter(|_| copy.from.is_none()) {
        note(format!("  help: {} is the source's version; start the copy at another with --from", first.value));
    }
    Ok(status)
}
