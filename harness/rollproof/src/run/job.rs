//! What to run.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use rollproof_cluster::secret::has_placeholder;
use rollproof_core::history::{Event, SharedFailure};
use rollproof_core::value::Name;
use rollproof_judge::report::RunRecord;
use rollproof_scenario::driver::Capability;
use rollproof_scenario::validate::Needs;
use rollproof_scenario::{Choice, Mistakes, Scenario, Source, Upstream};

#[derive(Clone)]
pub struct Job {
    pub scenario: Scenario,
    pub variant: Option<Name>,
    pub settings: IndexMap<String, String>,
    pub seed: u64,
    pub origin: Origin,
    /// The scenario file that has the values which the run's folder hides.
    pub original_file: Option<PathBuf>,
    pub(super) confirms: Option<SharedFailure>,
    /// The job from which `explore` made it. What is secret there stays so, whichever steps are dropped.
    pub(super) parent: Option<Box<Self>>,
    pub(super) source: Source,
    pub(super) choice: Choice,
    pub(super) is_repeat: bool,
}

/// Who wrote a scenario.
#[derive(Clone, PartialEq)]
pub enum Origin {
    /// Or made by `rehearse`.
    BuiltIn,
    /// The command line of `watch`, into which a shell has put the values of variables.
    Arguments,
    File {
        path: PathBuf,
        /// The settings that the user typed, taken as paths.
        typed: Vec<PathBuf>,
    },
}

impl Origin {
    fn of(source: &Source, choice: &Choice) -> Self {
        let typed = choice.settings.iter().flat_map(|setting| setting.value.split(['[', ',', ']']));
        let typed = typed.filter(|part| part.contains('/')).map(|part| part.trim().into()).collect();
        source.path().map_or(Self::BuiltIn, |path| Self::File { path: path.to_owned(), typed })
    }
}

impl Job {
    pub fn load(source: &Source, choice: &Choice) -> Result<Self, Mistakes> {
        let scenario = rollproof_scenario::load(source, choice)?;
        if has_placeholder(
            &serde_json::json!([scenario.cluster, scenario.steps, scenario.faults, scenario.invariants]).to_string(),
        ) {
            let help =
                "put it back where the file has <hidden-N>, or `replay` the run in the folder of the original scenario";
            return Err(Mistakes::one(format!("{} has a value that was hidden\n  help: {help}", source.label)));
        }
        Ok(Self {
            scenario,
            variant: choice.variant.clone(),
            settings: choice.settings.iter().map(|setting| (setting.param.clone(), setting.value.clone())).collect(),
            seed: choice.seed,
            origin: Origin::of(source, choice),
            original_file: source.path().map(Path::to_owned),
            confirms: None,
            parent: None,
            source: source.clone(),
            choice: choice.clone(),
            is_repeat: false,
        })
    }

    /// Another scenario, which counts as coming from the same place, and has the same versions.
    pub fn with_text(&self, text: String, seed: u64) -> Result<Self, Mistakes> {
        let other = Self::load(&self.source.with_text(text), &Choice { seed, ..Choice::default() })?;
        let Self { variant, settings, origin, original_file, .. } = self.clone();
        Ok(Self {
            variant,
            settings,
            origin,
            original_file,
            parent: Some(self.clone().into()),
            is_repeat: true,
            ..other
        })
    }

    pub fn at_real_speed(&self) -> anyhow::Result<Self> {
        let mut scenario = self.scenario.clone();
        scenario.cluster.value.speed.value = 1;
        scenario.params.shift_remove("speed");
        let mut job = self.with_text(scenario.to_yaml()?, self.seed)?;
        job.parent = None;
        job.settings.shift_remove("speed");
        job.scenario.draws = scenario.draws;
        Ok(job)
    }

    pub fn confirming(&self, confirms: Option<SharedFailure>) -> Self {
        Self { confirms, ..self.clone() }
    }

    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(super) fn with(&self, upstream: &Upstream) -> Result<Self, Mistakes> {
        if *upstream == self.choice.upstream {
            return Ok(self.clone());
        }
        let choice = Choice { upstream: upstream.clone(), ..self.choice.clone() };
        let mut scenario = rollproof_scenario::load(&self.source, &choice)?;
        // A repeat has those of its original.
        if scenario.draws.is_empty() {
            scenario.draws = self.scenario.draws.clone();
        }
        Ok(Self { scenario, choice, ..self.clone() })
    }

    /// The run of `earlier` again, from a `source` in which its params and draws are filled in.
    pub fn repeating(earlier: &RunRecord, source: &Source) -> Result<Self, Mistakes> {
        let mut job = Self::load(source, &Choice::default())?;
        let draws = earlier.records.events.iter().filter_map(|record| match &record.event {
            Event::Drawn(drawn) => Some(drawn.clone()),
            _ => None,
        });
        job.scenario.draws = draws.collect();
        let run = earlier.run.clone();
        Ok(Self { variant: run.variant, settings: run.settings, seed: run.seed, is_repeat: true, ..job })
    }

    pub fn needs(&self) -> Needs {
        rollproof_scenario::validate(&self.scenario, &Default::default()).needs
    }

    pub fn needs_engine(&self) -> bool {
        self.scenario.cluster.driver.has(Capability::Nodes)
    }

    /// The scenario's name and the variant's, with `joint` between them.
    pub fn name(&self, joint: &str) -> String {
        self.variant.iter().fold(self.scenario.name.to_string(), |name, variant| format!("{name}{joint}{variant}"))
    }
}
