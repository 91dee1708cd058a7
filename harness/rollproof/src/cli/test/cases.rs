//! The cases that `test` runs.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use clap::Args;
use libtest_mimic::{Arguments, Trial};
use sha2::{Digest, Sha256};

use rollproof_cluster::secret::Secrets;
use rollproof_core::text::{printable, suggestion};
use rollproof_core::value::Name;
use rollproof_scenario::{Choice, Mistakes, Scenario, Setting, Source};

use crate::campaign::matrix::{Axis, combinations};
use crate::campaign::suite::Shard;
use crate::run::{Job, Stored};

/// Cases with this tag run only when they are asked for.
const NIGHTLY: &str = "nightly";

#[derive(Args)]
pub struct Scope {
    /// Test this file or folder instead of the built-in scenarios
    #[arg(long, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Only the cases that have one of these tags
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

    pub fn is_due(&self, libtest: &Arguments) -> bool {
        is_due(&self.name, self.is_ignored, libtest)
    }
}

fn is_due(name: &str, is_ignored: bool, libtest: &Arguments) -> bool {
    let trial = Trial::test(name, || Ok(())).with_ignored_flag(is_ignored);
    !libtest.is_filtered_out(&trial) && !libtest.is_ignored(&trial)
}

impl Scope {
    pub fn is_built_in(&self) -> bool {
        self.scenarios.is_empty()
    }

    /// Those of all shards.
    pub fn cases(&self, seed: u64, libtest: &Arguments) -> Result<Vec<Case>, Mistakes> {
        let sources = crate::library::named_or_built_in(&self.scenarios)?;
        let written =
            Mistakes::gather(sources.iter().map(|source| rollproof_scenario::load(source, &Choice::default())))?;
        self.check_names(&written)?;
        let each = sources
            .iter()
            .zip(&written)
            .flat_map(|(source, as_written)| self.cases_of(source, as_written, seed, libtest));
        let (cases, mut folders) = (Mistakes::gather(each)?, HashSet::new());
        match cases.iter().find(|case| !folders.insert(case.folder())) {
            Some(twin) => Err(Mistakes::one(format!("two cases are named {}\n  help: rename one", twin.folder()))),
            None => Ok(cases),
        }
    }

    /// A slip in a name would silently test something else.
    fn check_names(&self, scenarios: &[Scenario]) -> Result<(), Mistakes> {
        let all_tags = scenarios
            .iter()
            .flat_map(|scenario| scenario.tags.iter().chain(scenario.variants.values().flat_map(|one| &one.tags)));
        let tags = Vec::from_iter(BTreeSet::from_iter(all_tags.map(Name::as_str)));
        let unknown = self.tags.iter().chain(&self.skipped_tags).filter(|tag| !tags.contains(&tag.as_str()));
        let unknown =
            unknown.map(|tag| format!("no case has the tag `{tag}`\n  help: {}", suggestion(tag.as_str(), &tags)));
        let is_used = |axis: &&Axis| {
            scenarios.iter().any(|scenario| axis.params.iter().all(|name| scenario.params.contains_key(name)))
        };
        let unused = self.matrix.iter().filter(|axis| !is_used(axis));
        let unused =
            unused.map(|axis| format!("--matrix: no scenario has the param `{}`", axis.params.join("` with `")));
        let mut seen = HashSet::new();
        let twice = self.matrix.iter().flat_map(|axis| &axis.params).filter(|param| !seen.insert(*param));
        let twice = twice.map(|param| format!("--matrix: `{param}` is given twice\n  help: list its values in one"));
        Mistakes::gather(unknown.chain(unused).chain(twice).map(|message| Err::<(), _>(Mistakes::one(message))))
            .map(drop)
    }

    fn cases_of(
        &self,
        source: &Source,
        as_written: &Scenario,
        seed: u64,
        libtest: &Arguments,
    ) -> Vec<Result<Case, Mistakes>> {
        let (mut cases, secrets) = (Vec::new(), Secrets::default().with_environment());
        for variant in as_written.cases() {
            let has = |tag: &Name| as_written.has_tag(variant, tag.as_str());
            if self.skipped_tags.iter().any(has) || !(self.tags.is_empty() || self.tags.iter().any(has)) {
                continue;
            }
            let is_ignored =
                as_written.has_tag(variant, NIGHTLY) && !self.tags.iter().any(|tag| tag.as_str() == NIGHTLY);
            // What a variant expects rests on the params that it sets.
            let pinned = variant.and_then(|name| as_written.variants.get(name)).map(|variant| &variant.params);
            let is_open = |param: &str| {
                as_written.params.contains_key(param) && pinned.is_none_or(|pinned| !pinned.contains_key(param))
            };
            for settings in combinations(&self.matrix, is_open) {
                let job = Job::load(
                    source,
                    &Choice { variant: variant.cloned(), settings: settings.clone(), seed, ..Choice::default() },
                );
                let stored = job.as_ref().ok().filter(|_| !settings.is_empty()).and_then(|job| Stored::of(job).ok());
                // With one numbering for all cases, so that their names differ.
                let shown =
                    |Setting { param, value }: &Setting| match stored.as_ref().and_then(|it| it.settings.get(param)) {
                        Some(shown) if shown != value => format!("{param}={}", secrets.placeholder(value)),
                        _ => format!("{param}={}", secrets.hide(value)),
                    };
                let parts = variant.iter().map(ToString::to_string).chain(settings.iter().map(shown));
                let name = printable(&parts.fold(as_written.name.to_string(), |name, part| format!("{name}::{part}")));
                // A case that is left out need not suit the matrix.
                if job.is_ok() || self.matrix.is_empty() || is_due(&name, is_ignored, libtest) {
                    cases.push(job.map(|job| Case { name, job, is_ignored }));
                }
            }
        }
        cases
    }
}
