//! The folder of many runs, and of what they add up to.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use rollproof_judge::report::{Block, CampaignProgress, Document, Entry, Index, RunRecord};
use rollproof_scenario::Mistakes;

use crate::run::files::{FolderLock, check_is_no_file, is_set_aside, is_there, occupied, set_aside};
use crate::run::{MINIMIZED, REJUDGED, RunFolder, write_file, write_json};

pub const HUNT: &str = "hunt.json";
pub const GATE: &str = "gate.json";
pub const EXPLORE: &str = "explore.json";
pub const FINDS: &str = "finds";

/// Each shows that the [`PAGES`] beside it are rollproof's, so it comes first and goes last.
const MARKS: [&str; 5] = ["index.json", "suite.json", HUNT, GATE, EXPLORE];
const PAGES: [&str; 6] = ["summary.md", "junit.xml", "index.html", MINIMIZED, REJUDGED, FINDS];
/// How the names of a hunt's and a gate's runs begin.
const RUNS: [&str; 4] = ["seed", "minimize", "baseline", "candidate"];
/// Saving after each of very many quick runs must not take longer than the runs.
const IDLE_FOR_EACH_SAVE: u32 = 9;
const QUICK_SAVE: Duration = Duration::from_millis(100);

pub struct CampaignFolder {
    path: PathBuf,
    _lock: FolderLock,
}

impl CampaignFolder {
    /// Checks that an index in `path` would overwrite nobody else's files.
    pub fn check_vacant(path: &Path) -> Result<(), Mistakes> {
        check_is_no_file(path)?;
        if RunFolder::existing(path).is_ok() {
            return Err(occupied(path, "is one run's folder"));
        }
        let is_marked =
            |name: &&str| std::fs::read(path.join(name)).is_ok_and(|text| text.starts_with(b"{\n  \"format\": "));
        let pages = PAGES.iter().filter(|_| !MARKS.iter().any(is_marked));
        match pages.chain(MARKS.iter().filter(|name| !is_marked(name))).find(|name| is_there(&path.join(name))) {
            Some(name) => Err(occupied(path, &format!("has a {name} that is not rollproof's"))),
            None => Ok(()),
        }
    }

    /// For this process alone to write to.
    pub fn claim(path: &Path) -> Result<Self> {
        Self::check_vacant(path)?;
        Ok(Self { _lock: FolderLock::take(path)?, path: path.canonicalize()? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// So that no old verdict stands beside the runs that are to come. The file `but` stays.
    pub fn set_findings_aside(&self, but: Option<&str>) -> Result<()> {
        let names: Vec<_> = PAGES.into_iter().chain(MARKS).filter(|name| Some(*name) != but).collect();
        set_aside(&self.path, &names).with_context(|| format!("cannot write to {}", self.path.display()))
    }

    /// An index there would take the place of the finding, which only the runs as they came can give.
    pub fn has_finding(&self) -> bool {
        [HUNT, GATE, EXPLORE].iter().any(|name| self.path.join(name).exists())
    }

    pub fn write_pages(&self, mut document: Document, index: &Index) -> Result<()> {
        write_file(&self.path.join("summary.md"), &document.markdown())?;
        document.blocks.extend([Block::Heading("Every run".into()), index.runs()]);
        write_file(&self.path.join("index.html"), &document.html())
    }
}

/// Of an earlier hunt or gate, whose seeds may not come again.
fn set_runs_aside(folder: &Path, depth: usize) -> Result<()> {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let is_numbered = |(kind, number): (&str, &str)| RUNS.contains(&kind) && number.parse::<u64>().is_ok();
        if !entry.file_type()?.is_dir() || is_set_aside(&path) {
            continue;
        }
        match RunFolder::existing(&path) {
            Ok(_) if name.split_once('-').is_some_and(is_numbered) => RunFolder::claim(&path)?.set_aside()?,
            Err(_) if depth > 0 && MARKS.iter().all(|mark| !path.join(mark).exists()) => {
                set_runs_aside(&path, depth - 1)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// The first seed of the hunt or gate whose finding is `file`, if there is one.
pub fn first_seed_in(file: &Path) -> Option<u64> {
    serde_json::from_slice::<CampaignProgress>(&std::fs::read(file).ok()?).ok().map(|progress| progress.first_seed)
}

/// A hunt's or a gate's finding, saved as it grows, above a link to each of its runs.
pub struct FindingFile {
    folder: CampaignFolder,
    name: &'static str,
    entries: Vec<Entry>,
    next_save: Instant,
}

impl FindingFile {
    /// A `resumed` finding stays until the first save, so that its seed is never lost.
    pub fn begin(path: &Path, name: &'static str, resumed: bool) -> Result<Self> {
        let folder = CampaignFolder::claim(path)?;
        folder.set_findings_aside(resumed.then_some(name))?;
        if !resumed {
            set_runs_aside(folder.path(), 1)?;
        }
        Ok(Self { folder, name, entries: Vec::new(), next_save: Instant::now() })
    }

    pub fn add_run(&mut self, run: &Path) -> Result<()> {
        let folder = RunFolder::existing(run)?;
        self.add_entry(&folder, folder.open()?)
    }

    pub fn add_entry(&mut self, folder: &RunFolder, run: RunRecord) -> Result<()> {
        self.entries.push(run.into_entry(super::link(self.folder.path(), &folder.path().canonicalize()?)));
        Ok(())
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_save
    }

    pub fn save(&mut self, finding: &impl Serialize, document: Document) -> Result<()> {
        let began = Instant::now();
        write_json(&self.folder.path().join(self.name), finding)?;
        self.folder.write_pages(document, &Index::new(&self.entries, Vec::new(), None))?;
        self.next_save = Instant::now() + began.elapsed().saturating_sub(QUICK_SAVE) * IDLE_FOR_EACH_SAVE;
        Ok(())
    }
}
