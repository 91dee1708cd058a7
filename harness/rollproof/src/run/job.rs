//! What to run.

use indexmap::IndexMap;

use rollproof_core::history::Event;
use rollproof_core::value::Name;
use rollproof_judge::report::RunRecord;
use rollproof_scenario::driver::Capability;
use rollproof_scenario::{Choice, Mistakes, Scenario, Source};

#[derive(Clone)]
pub struct Job {
    pub scenario: Scenario,
    pub variant: Option<Name>,
    pub settings: IndexMap<String, String>,
    pub seed: u64,
}

impl Job {
    pub fn load(source: &Source, choice: &Choice) -> Result<Self, Mistakes> {
        let settings = choice.settings.iter().map(|setting| (setting.param.clone(), setting.value.clone())).collect();
        Ok(Self {
            scenario: rollproof_scenario::load(source, choice)?,
            variant: choice.variant.clone(),
            settings,
            seed: choice.seed,
        })
    }

    /// The run of `earlier` again, from a `source` in which its params and draws are filled in.
    pub fn repeating(earlier: &RunRecord, source: &Source) -> Result<Self, Mistakes> {
        let mut scenario = rollproof_scenario::load(source, &Choice::default())?;
        let draws = earlier.records.events.iter().filter_map(|record| match &record.event {
            Event::Drawn(drawn) => Some(drawn.clone()),
            _ => None,
        });
        scenario.draws = draws.collect();
        let run = earlier.run.clone();
        Ok(Self { scenario, variant: run.variant, settings: run.settings, seed: run.seed })
    }

    pub fn needs_engine(&self) -> bool {
        self.scenario.cluster.driver.has(Capability::Nodes)
    }

    /// The scenario's name and the variant's, with `joint` between them.
    pub fn name(&self, joint: &str) -> String {
        self.variant.iter().fold(self.scenario.name.to_string(), |name, variant| format!("{name}{joint}{variant}"))
    }
}
