//! `rollproof report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use rollproof_core::text::count;
use rollproof_judge::report::{Entry, render};
use rollproof_scenario::Mistakes;

use super::output::{Output, note};
use super::run::Shown;
use super::{Failure, Status};
use crate::campaign::collection::{Collection, check_vacant, has_finding};
use crate::run::RunFolder;

#[derive(Args)]
pub struct ReportArgs {
    /// A run's folder, or a folder of them, such as a shard's
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Where the index goes [default: DIR, if there is one]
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
    let out = match (&folders[..], out) {
        (_, Some(out)) => out,
        ([only], None) => match RunFolder::existing(only) {
            Ok(folder) if compare.is_none() => return of_one(&folder, *output),
            _ => only,
        },
        _ => return Err(Mistakes::one("several folders need one place for their index\n  help: add --out DIR").into()),
    };
    let earlier = earlier_runs(compare.as_deref())?;
    let runs = check_vacant(out).and_then(|()| runs_under(folders, compare.as_deref())).map_err(Failure::bad_input)?;
    if has_finding(out) {
        let runs = runs.refresh()?;
        let text = || format!("Wrote the reports of {} again. For an index, name another --out.", count(runs, "run"));
        output.show(&serde_json::json!({"runs": runs}), text);
        return Ok(Status::Held);
    }
    let index = runs.write_index(out, earlier.as_deref(), true)?;
    output.show(&index, || index.document().plain());
    note(format!("Index: {}", out.join("index.html").display()));
    Ok(Status::Held)
}

fn of_one(folder: &RunFolder, output: Output) -> Result<Status, Failure> {
    let run_record = folder.open().map_err(Failure::bad_input)?;
    folder.write_reports(&run_record)?;
    output.show(&Shown::new(&run_record.result, folder.path()), || render(&run_record.result, folder.path()));
    Ok(Status::Held)
}
