//! `rollproof report`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use rollproof_core::text::count;
use rollproof_judge::report::{Entry, render};
use rollproof_scenario::Mistakes;

use super::output::{Output, note};
use super::run::Shown;
use super::{Failure, Status};
use crate::campaign::collection::{Collection, OwnReports};
use crate::campaign::folder::CampaignFolder;
use crate::run::files::{FolderLock, is_same, occupied};
use crate::run::{REJUDGED, RunFolder};

#[derive(Args)]
pub struct ReportArgs {
    /// A run's folder, or a folder of them, such as a shard's
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Where the index goes; the runs are then only read [default: DIR, if there is one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Say what newly fails compared with the runs in this folder
    #[arg(long, value_name = "DIR")]
    compare: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn runs_under(folders: &[impl AsRef<Path>], excluded: Option<&Path>) -> Result<Collection> {
    for folder in folders.iter().map(AsRef::as_ref) {
        let is_empty = Collection::under(&[folder], excluded)?.is_empty();
        ensure!(!is_empty, "{} is not a run's folder, and holds none", folder.display());
    }
    Collection::under(folders, excluded)
}

/// The runs of `--compare`.
pub fn earlier_runs(folder: Option<&Path>) -> Result<Option<Vec<Entry>>, Failure> {
    folder.map(|folder| runs_under(&[folder], None)?.judged()).transpose().map_err(Failure::bad_input)
}

pub fn report(ReportArgs { folders, out, compare, output }: &ReportArgs) -> Result<Status, Failure> {
    let (out, own) = match (&folders[..], out) {
        ([only], Some(out)) if is_same(only, out) => (out, OwnReports::Rewrite),
        (_, Some(out)) => (out, OwnReports::Leave),
        ([only], None) => match RunFolder::existing(only) {
            Ok(folder) if compare.is_none() => return of_one(&folder, *output),
            _ => (only, OwnReports::Rewrite),
        },
        _ => return Err(Mistakes::one("several folders need one place for their index\n  help: add --out DIR").into()),
    };
    let earlier = earlier_runs(compare.as_deref())?;
    CampaignFolder::check_vacant(out)?;
    let runs = runs_under(folders, compare.as_deref()).map_err(Failure::bad_input)?;
    let folder = CampaignFolder::claim(out)?;
    match (folder.has_finding(), own) {
        (true, OwnReports::Leave) => return Err(occupied(out, "has the finding of a hunt, a gate or a search").into()),
        (true, OwnReports::Rewrite) => {
            let runs = runs.rewrite_reports(&folder)?;
            let text =
                || format!("Wrote the reports of {} again. For an index, name another --out.", count(runs, "run"));
            output.show(&serde_json::json!({"runs": runs}), text);
        }
        (false, _) => {
            let index = runs.write_index(&folder, earlier.as_deref(), own)?;
            output.show(&index, || index.document().plain());
            note(format!("Index: {}", out.join("index.html").display()));
        }
    }
    Ok(Status::Held)
}

fn of_one(folder: &RunFolder, output: Output) -> Result<Status, Failure> {
    let (_lock, run_record) = (FolderLock::take(folder.path())?, folder.open().map_err(Failure::bad_input)?);
    let is_revised = run_record.result.revision.is_some();
    let place = if is_revised { folder.path().join(REJUDGED) } else { folder.path().to_owned() };
    let is_denied =
        |error: &io::Error| matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
    match folder.write_reports_to(&place, &run_record) {
        Err(error) if error.downcast_ref().is_some_and(is_denied) => {
            note("The folder is read-only, so its reports stay as they are. For new ones, add --out DIR.");
        }
        Err(error) => return Err(error.into()),
        Ok(()) if is_revised => note(format!("The run's own reports stay. These are in {}", place.display())),
        Ok(()) => {}
    }
    output.show(&Shown::new(&run_record.result, folder.path()), || render(&run_record.result, folder.path()));
    Ok(Status::Held)
}
