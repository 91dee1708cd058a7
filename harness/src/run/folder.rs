//! A run's folder.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::history::{self, Event};
use crate::report::RunResult;
use crate::scenario::{Choice, Scenario, Source};

const SCENARIO: &str = "scenario.yaml";
const HISTORY: &str = "history.jsonl";
const RESULT: &str = "result.json";
/// All that a run writes.
const CONTENTS: [&str; 4] = [SCENARIO, RESULT, "logs", HISTORY];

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
        if let Some(name) = CONTENTS.iter().find(|name| path.join(name).exists() && !path.join(HISTORY).exists()) {
            bail!("{} has a {name} that is not from a run\n  help: choose another folder for --out", path.display());
        }
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes the scenario, and opens an empty history.
    pub fn begin(&self, scenario: &Scenario) -> Result<File> {
        let begin = || {
            fs::create_dir_all(&self.0)?;
            self.set_earlier_run_aside()?;
            let history = File::create_new(self.0.join(HISTORY))?;
            fs::write(self.0.join(SCENARIO), scenario.to_yaml()?)?;
            anyhow::Ok(history)
        };
        begin().with_context(|| format!("cannot write to {}", self.0.display()))
    }

    fn set_earlier_run_aside(&self) -> Result<()> {
        if !self.0.join(HISTORY).exists() {
            return Ok(());
        }
        let aside = (1..=u32::MAX).map(|number| self.0.join(format!("earlier-{number}"))).find(|path| !path.exists());
        let aside = aside.context("too many earlier runs")?;
        fs::create_dir(&aside)?;
        for name in CONTENTS.iter().filter(|name| self.0.join(name).exists()) {
            fs::rename(self.0.join(name), aside.join(name))?;
        }
        tracing::info!("moved the earlier run to {}", aside.display());
        Ok(())
    }

    /// Judges the history by the scenario. It needs neither an engine nor the builds that the scenario names.
    pub fn judge(&self) -> Result<RunResult> {
        let path = self.0.join(HISTORY);
        let read = || history::read(BufReader::with_capacity(1 << 20, File::open(&path)?));
        let records = read().with_context(|| format!("cannot read {}", path.display()))?;
        let Some(Event::Run(run)) = records.first().map(|record| &record.event) else {
            bail!("{} is empty", path.display());
        };
        let scenario = Source::open(&self.0.join(SCENARIO))?.resolve(&Choice::default(), |_| Vec::new())?;
        Ok(RunResult::new(&scenario, run, &records))
    }

    pub fn write_result(&self, result: &RunResult) -> Result<()> {
        let path = self.0.join(RESULT);
        fs::write(&path, serde_json::to_string_pretty(result)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
