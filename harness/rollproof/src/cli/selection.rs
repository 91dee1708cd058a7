//! Which scenarios a command means, and with which params.

use std::path::PathBuf;

use clap::Args;

use rollproof_core::value::Name;
use rollproof_scenario::{Choice, Mistakes, Setting, Source};

#[derive(Args)]
pub struct Selection {
    /// A file, a folder of them, or the name of a built-in scenario
    #[arg(value_name = "SCENARIO", required = true)]
    pub scenarios: Vec<PathBuf>,
    /// Take this variant's params
    #[arg(long)]
    variant: Option<Name>,
    /// Set a param; it wins over the variant's
    #[arg(long = "set", value_name = "PARAM=VALUE")]
    settings: Vec<Setting>,
}

impl Selection {
    pub fn sources(&self) -> Vec<Result<(Source, Choice), Mistakes>> {
        self.sources_with(&[])
    }

    /// Each scenario with the settings that it has params for. A setting that none has is left to fail in all.
    pub fn sources_with(&self, more: &[Setting]) -> Vec<Result<(Source, Choice), Mistakes>> {
        let sources: Vec<_> = self.scenarios.iter().flat_map(|argument| crate::library::find(argument)).collect();
        let known: Vec<_> = sources.iter().flatten().flat_map(|source| source.keys_of("params")).collect();
        let choose = |source: Source| {
            let params = source.keys_of("params");
            let applies = |setting: &&Setting| params.contains(&setting.param) || !known.contains(&setting.param);
            let settings = self.settings.iter().chain(more).filter(applies).cloned().collect();
            (source, Choice { variant: self.variant.clone(), settings, ..Choice::default() })
        };
        sources.into_iter().map(|source| source.map(choose)).collect()
    }
}
