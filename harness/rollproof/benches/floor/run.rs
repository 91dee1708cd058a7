//! Runs of rollproof, and the moments in their histories.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::figures::{Figure, Figures};
use crate::programs::{output, rollproof};
use crate::{FROM, TO, usage};

pub const ELECTED: Figure = Figure("`native`: seconds until leaders are elected");
pub const RECONCILING: Figure = Figure("`native`: seconds until controllers are at work");
pub const ROLLOUT: Figure = Figure("`native`: seconds of the rollout");
pub const WHOLE: Figure = Figure("`native`: seconds of the whole run");

pub struct Run(pub PathBuf);

/// In seconds since the run began, but for `rollout`, which is a length.
pub struct Marks {
    pub elected: f64,
    pub stepping: f64,
    pub rollout: f64,
    pub end: f64,
}

impl Run {
    pub fn rolling_upgrade(folder: &Path, figures: &mut Figures) -> Result<Self> {
        let mut command = rollproof(&["run", "rolling-upgrade", "--set", &format!("from={FROM}")]);
        command.args(["--set", &format!("to={TO}"), "--out"]).arg(folder).stderr(Stdio::null()).stdout(Stdio::null());
        let status = usage::measure(&mut command, figures)?;
        let result = || fs::read_to_string(folder.join("result.json")).unwrap_or_default();
        ensure!(status.success(), "rolling-upgrade ended with {status}; see `rollproof doctor`\n{}", result());
        Ok(Self(folder.to_owned()))
    }

    /// Starts three control planes, and does nothing to them. `cluster` has more fields for them.
    pub fn up(folder: &Path, cluster: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let file = folder.with_extension("yaml");
        let cluster = format!("cluster: {{kubernetes: {FROM}, controlPlanes: 3, {cluster}}}");
        fs::write(
            &file,
            format!(
                "apiVersion: rollproof/v1\nkind: Scenario\nname: up\n{cluster}\nsteps: [{{observe: 0s}}]\ninvariants: [etcd-quorum]"
            ),
        )?;
        output(adjust(rollproof(&["run"]).arg(file).arg("--out").arg(folder)))?;
        Ok(Self(folder.to_owned()))
    }

    pub fn history(&self) -> Result<String> {
        Ok(fs::read_to_string(self.0.join("history.jsonl"))?)
    }

    fn records(&self) -> Result<Vec<Value>> {
        Ok(self.history()?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    pub fn id(&self) -> Result<String> {
        let id = self.records()?.first().and_then(|first| Some(first["run"]["id"].as_str()?.to_owned()));
        id.context("the run has no id")
    }

    pub fn marks(&self) -> Result<Marks> {
        let records = self.records()?;
        let when = |wanted: &dyn Fn(&Value) -> bool| records.iter().find(|record| wanted(record))?["at"].as_f64();
        let first = |kind| when(&|record| record.get(kind).is_some());
        Ok(Marks {
            // Leases are sampled from the moment that both have holders.
            elected: first("leases").context("no leader was seen")?,
            stepping: when(&|record| record["stage"] == "stepping").context("the cluster did not come up")?,
            rollout: first("rollout-ended").zip(first("rollout-began")).map_or(0.0, |(end, start)| end - start),
            end: first("ended").context("the run did not end")?,
        })
    }
}
