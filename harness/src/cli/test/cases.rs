//! The cases that `test` runs.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use libtest_mimic::{Arguments, Trial};
use sha2::{Digest, Sha256};

use crate::campaign::matrix::{Axis, combinations};
use crate::campaign::suite::Shard;
use crate::plan;
use crate::run::Job;
use crate::scenario::{self, Choice, Mistakes, Scenario, Setting, Source};
use crate::text::suggestion;
use crate::value::Name;

/// Cases with this tag run only when they are asked for.
const NIGHTLY: &str = "nightly";

#[derive(Args)]
pub struct Scope {
    /// Test this file or folder instead of the built-in scenarios
    #[arg(long, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Only the cases that have this tag, or another that is given
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<Name>,
    /// Leave out the cases that have this tag
    #[arg(long = "skip-tag", value_name = "TAG")]
    skipped_tags: Vec<Name>,
    /// Run each case with each value, like to=1.33,1.34 or from:to=1.32:1.33,1.33:1.34
    #[arg(long, value_name = "PARAM=VALUES")]
    matrix: Vec<Axis>,
    /// Only every Nth case, from the Ith on
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
}

pub struct Case {
    /// `SCENARIO`, then `::VARIANT`, then `::PARAM=VALUE` for each of the matrix.
    pub name: String,
    pub job: Job,
    pub is_ignored: bool,
}

impl Case {
    pub fn folder(&self) -> String {
        let plain = self.name.replace("::", "-");
        let is_safe = |c: &char| c.is_ascii_alphanumeric() || "-.=".contains(*c);
        let safe: String = plain.chars().filter(is_safe).take(160).collect();
        if safe == plain { plain } else { format!("{safe}-{:.8}", hex::encode(Sha256::digest(&plain))) }
    }

    fn stand_in(&self) -> Trial {
        Trial::test(&self.name, || Ok(())).with_ignored_flag(self.is_ignored)
    }

    pub fn is_due(&self, libtest: &Arguments) -> bool {
        !libtest.is_filtered_out(&self.stand_in()) && !libtest.is_ignored(&self.stand_in())
    }
}

impl Scope {
    /// Those of all shards.
    pub fn cases(&self, seed: u64) -> Result<Vec<Case>, Mistakes> {
        let sources = Mistakes::gather(match &self.scenarios[..] {
            [] => scenario::built_in().into_iter().map(Ok).collect(),
            named => named.iter().flat_map(|argument| scenario::find(argument)).collect::<Vec<_>>(),
        })?;
        let written = Mistakes::gather(sources.iter().map(|source| plan::load(source, &Choice::default())))?;
        self.check_names(&written)?;
        let each =
            sources.iter().zip(&written).flat_map(|(source, as_written)| self.cases_of(source, as_written, seed));
        let (cases, mut folders) = (Mistakes::gather(each)?, HashSet::new());
        match cases.iter().find(|case| !folders.insert(case.folder())) {
            Some(twin) => Err(Mistakes::one(format!("two cases are named {}\n  help: rename one", twin.folder()))),
            None => Ok(cases),
        }
    }

    /// A slip in a name would silently test something else.
    fn check_names(&self, scenarios: &[Scenario]) -> Result<(), Mistakes> {
        let own =
            scenarios.iter().flat_map(|own| own.tags.iter().chain(own.variants.values().flat_map(|one| &one.tags)));
        let tags = Vec::from_iter(std::collections::BTreeSet::from_iter(own.map(Name::as_str)));
        let unknown = self.tags.iter().chain(&self.skipped_tags).filter(|tag| !tags.contains(&tag.as_str()));
        let unknown =
            unknown.map(|tag| format!("no case has the tag `{tag}`\n  help: {}", suggestion(tag.as_str(), &tags)));
        let is_used =
            |axis: &&Axis| scenarios.iter().any(|own| axis.params.iter().all(|name| own.params.contains_key(name)));
        let unused = self.matrix.iter().filter(|axis| !is_used(axis));
        let unused =
            unused.map(|axis| format!("--matrix: no scenario has the param `{}`", axis.params.join("` with `")));
        Mistakes::gather(unknown.chain(unused).map(|message| Err::<(), _>(Mistakes::one(message)))).map(drop)
    }

    fn cases_of(&self, source: &Source, as_written: &Scenario, seed: u64) -> Vec<Result<Case, Mistakes>> {
        let mut cases = Vec::new();
        for variant in as_written.cases() {
            let has = |tag: &Name| as_written.has_tag(variant, tag.as_str());
            if self.skipped_tags.iter().any(has) || !(self.tags.is_empty() || self.tags.iter().any(has)) {
                continue;
            }
            let is_ignored =
                as_written.has_tag(variant, NIGHTLY) && !self.tags.iter().any(|tag| tag.as_str() == NIGHTLY);
            // What a variant expects rests on the params that it sets.
            let pinned = variant.and_then(|name| as_written.variants.get(name)).map(|own| &own.params);
            let is_open = |param: &str| {
                as_written.params.contains_key(param) && pinned.is_none_or(|own| !own.contains_key(param))
            };
            cases.extend(combinations(&self.matrix, is_open).into_iter().map(|settings: Vec<Setting>| {
                let suffix: String = settings.iter().map(|setting| format!("::{setting}")).collect();
                let job = Job::load(source, &Choice { variant: variant.cloned(), settings, seed })?;
                Ok(Case { name: crate::text::printable(&(job.name("::") + &suffix)), job, is_ignored })
            }));
        }
        cases
    }
}
