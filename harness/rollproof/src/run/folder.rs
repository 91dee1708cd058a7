//! A run's folder.

use std::fs::{self, File, Permissions};
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use rollproof_cluster::secret::{Secrets, has_placeholder};
use rollproof_core::history::{self, Event, RunInfo};
use rollproof_core::node::Slot;
use rollproof_judge::report::{Excerpt, RunRecord, junit, log_length_at, page, summary};
use rollproof_scenario::{Choice, Mistakes, Scenario, Source};

const SCENARIO: &str = "scenario.yaml";
const HISTORY: &str = "history.jsonl";
const RESULT: &str = "result.json";
const JUNIT: &str = "junit.xml";
const SUMMARY: &str = "summary.md";
const PAGE: &str = "report.html";
/// All that a run writes.
const CONTENTS: [&str; 7] = [SCENARIO, RESULT, JUNIT, SUMMARY, PAGE, "logs", HISTORY];

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn existing(path: &Path) -> Result<Self> {
        if !path.join(HISTORY).is_file() {
            bail!("{} is not a run's folder: it has no {HISTORY}", path.display());
        }
        Ok(Self(path.to_owned()))
    }

    /// Checks that a run could write to `path` without overwriting somebody else's files.
    pub fn vacant(path: PathBuf) -> Result<Self> {
        if let Some(file) = path.ancestors().find(|part| part.exists()).filter(|part| !part.is_dir()) {
            bail!("{} is not a folder", file.display());
        }
        if let Some(name) = CONTENTS.iter().find(|name| is_there(&path.join(name)) && !path.join(HISTORY).exists()) {
            bail!("{} has a {name} that is not from a run\n  help: choose another folder for --out", path.display());
        }
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes the scenario, and opens an empty history.
    pub fn begin(&self, scenario: &Scenario, secrets: &Secrets) -> Result<File> {
        secrets.keep_prefixes_of(&serde_json::to_value(scenario)?);
        let text = secrets.hide(&scenario.to_yaml()?).into_owned();
        // The run is judged from this file.
        if has_placeholder(&text) {
            let read = Source::new(SCENARIO, &*text).resolve(&Choice::default(), |_| Vec::new());
            read.context("the scenario has what looks like a secret, in a place where it cannot be hidden")?;
        }
        let begin = || {
            fs::create_dir_all(&self.0)?;
            self.set_earlier_run_aside()?;
            let history = File::create_new(self.0.join(HISTORY))?;
            write_file(&self.0.join(SCENARIO), &text)?;
            anyhow::Ok(history)
        };
        begin().with_context(|| format!("cannot write to {}", self.0.display()))
    }

    fn set_earlier_run_aside(&self) -> Result<()> {
        if !self.0.join(HISTORY).exists() {
            return Ok(());
        }
        let aside = (1..=u32::MAX).map(|number| self.0.join(format!("earlier-{number}"))).find(|path| !is_there(path));
        let aside = aside.context("too many earlier runs")?;
        fs::create_dir(&aside)?;
        for name in CONTENTS.iter().filter(|name| is_there(&self.0.join(name))) {
            fs::rename(self.0.join(name), aside.join(name))?;
        }
        tracing::info!("moved the earlier run to {}", aside.display());
        Ok(())
    }

    /// The bytes of what grows while a run goes on.
    pub fn size(&self) -> u64 {
        fn size_of(path: &Path) -> u64 {
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => {
                    fs::read_dir(path).into_iter().flatten().flatten().map(|entry| size_of(&entry.path())).sum()
                }
                metadata => metadata.map_or(0, |metadata| metadata.len()),
            }
        }
        size_of(&self.0.join(HISTORY)) + size_of(&self.0.join("logs"))
    }

    pub fn source(&self) -> Result<Source, Mistakes> {
        Source::open(&self.0.join(SCENARIO))
    }

    pub fn scenario(&self) -> Result<Scenario> {
        Ok(self.source()?.resolve(&Choice::default(), |_| Vec::new())?)
    }

    /// Judges the history by the scenario. It needs neither an engine nor the builds that the scenario names.
    pub fn open(&self) -> Result<RunRecord> {
        let path = self.0.join(HISTORY);
        let read = || history::read(BufReader::with_capacity(1 << 20, File::open(&path)?));
        let records = read().with_context(|| format!("cannot read {}", path.display()))?;
        let Some(Event::Run(run)) = records.events.first().map(|record| &record.event) else {
            bail!("{} is empty", path.display());
        };
        Ok(RunRecord::new(self.scenario()?, RunInfo::clone(run), records))
    }

    pub fn write_reports(&self, run_record: &RunRecord) -> Result<()> {
        write_json(&self.0.join(RESULT), &run_record.result)?;
        write_file(&self.0.join(JUNIT), &junit::of_run(&run_record.result)?)?;
        write_file(&self.0.join(SUMMARY), &summary(run_record).markdown())?;
        let read_log = |slot, moment| self.excerpt(slot, log_length_at(&run_record.records.events, slot, moment));
        write_file(&self.0.join(PAGE), &page::of_run(run_record, read_log)?)
    }

    fn excerpt(&self, slot: Slot, around: u64) -> Option<Excerpt> {
        // A folder from somebody else may hold a link to a file of this machine.
        let path = self.0.join(slot.log_path()).canonicalize().ok()?;
        let is_inside = path.starts_with(self.0.canonicalize().ok()?) && path.is_file();
        let mut file = is_inside.then(|| File::open(path))?.ok()?;
        let start = file.seek(SeekFrom::Start(around.saturating_sub(Excerpt::REACH))).ok()?;
        let mut read = |length| {
            let mut bytes = Vec::new();
            (&mut file).take(length).read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        Some(Excerpt::new(&read(around - start)?, &read(Excerpt::REACH)?))
    }
}

/// A link counts, wherever it leads.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whole or not at all, and never through a link.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        draft.write_all(text.as_bytes())?;
        anyhow::Ok(draft.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write_file(path, &(serde_json::to_string_pretty(value)? + "\n"))
}
