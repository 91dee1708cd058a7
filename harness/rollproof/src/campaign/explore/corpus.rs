//! The plans that showed something new, and the finds. Each shard saves a file, and a resumption reads them all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use rollproof_core::history::FORMAT;
use rollproof_scenario::explore::{Plan, Space, Tried};

use super::{Find, State};
use crate::campaign::suite::Shard;
use crate::run::files::set_aside;
use crate::run::write_json;

const FOLDER: &str = "corpus";
/// The rest are drawn afresh.
const OF_FIVE_WITH_PARENTS: u32 = 3;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Corpus {
    format: u32,
    pub first_seed: u64,
    /// By all shards, of which some may have left theirs out.
    seeds_used: u64,
    /// The search that saved it has reported its finds.
    pub is_finished: bool,
    pub finds: Vec<Find>,
    entries: Vec<Entry>,
    tried: Tried,
    features: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// With only the episodes that showed it.
    plan: Plan,
    /// How many features it was the first to show.
    new: usize,
    children: usize,
}

fn files_in(out: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(out.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    Vec::from_iter(BTreeSet::from_iter(paths.filter(|path| path.extension().is_some_and(|end| end == "json"))))
}

impl Corpus {
    pub fn new(first_seed: u64) -> Self {
        Self { format: FORMAT, first_seed, ..Self::default() }
    }

    /// `None` if `out` has none.
    pub fn read(out: &Path) -> Result<Option<Self>> {
        let read = |path: &PathBuf| {
            let parsed = || {
                let corpus: Self = serde_json::from_slice(&std::fs::read(path)?)?;
                ensure!(corpus.format <= FORMAT, "it has a newer format than this release reads; upgrade rollproof");
                Ok(corpus)
            };
            parsed().with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(files_in(out).iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().reduce(Self::merge))
    }

    pub fn set_aside(out: &Path) -> Result<()> {
        set_aside(out, &Vec::from_iter((!files_in(out).is_empty()).then_some(FOLDER)))
    }

    /// In place of the files that it was merged from, which would bring back what it has since dropped.
    pub fn save(&self, out: &Path, shard: Shard) -> Result<()> {
        let own = out.join(FOLDER).join(format!("{}.json", shard.to_string().replace('/', "-of-")));
        write_json(&own, self)?;
        Ok(files_in(out).into_iter().filter(|file| *file != own).try_for_each(std::fs::remove_file)?)
    }

    /// One that no earlier search has used, however that was sharded.
    pub fn take_seed(&mut self, shard: Shard) -> u64 {
        let round = self.seeds_used.div_ceil(shard.of as u64);
        self.seeds_used = round.saturating_add(1).saturating_mul(shard.of as u64);
        self.first_seed.wrapping_add(shard.position(round))
    }

    fn merge(mut self, other: Self) -> Self {
        self.seeds_used = self.seeds_used.max(other.seeds_used);
        self.is_finished &= other.is_finished;
        self.features.extend(other.features);
        self.tried.merge(other.tried);
        for entry in other.entries {
            if self.entries.iter().all(|own| own.plan != entry.plan) {
                self.entries.push(entry);
            }
        }
        for find in other.finds {
            match self.finds.iter_mut().find(|own| own.symptom() == find.symptom() && own.scenario == find.scenario) {
                Some(own) if own.progress() < find.progress() => *own = find,
                Some(_) => {}
                None => self.finds.push(find),
            }
        }
        self
    }

    /// What was found around another scenario, such as last night's versions, counts only if it comes again. So does what
    /// a finished search could not confirm.
    pub fn carry_over_to(&mut self, scenario: &str, space: &Space) {
        let is_finished = self.is_finished;
        let stands = |find: &Find| find.scenario == scenario && !(is_finished && find.state() == State::Unconfirmed);
        let (own, others): (Vec<_>, Vec<_>) = self.finds.drain(..).filter(|find| !find.is_gone()).partition(stands);
        self.finds = own;
        for find in others {
            if self.finds.iter().all(|own| own.symptom() != find.symptom()) {
                self.finds.push(find.carried_over(scenario, space));
            }
        }
    }

    pub fn size(&self) -> (usize, usize) {
        (self.entries.len(), self.features.len())
    }

    /// Parents are the likelier the more they showed, and the less they have been used.
    pub fn draw(&mut self, space: &Space, seed: u64) -> Plan {
        let (mut random, places) = (StdRng::seed_from_u64(!seed), Vec::from_iter(0..self.entries.len()));
        let weight = |entry: &Entry| (entry.new as f64).ln_1p() / (1 + entry.children) as f64;
        let count = if random.random_ratio(OF_FIVE_WITH_PARENTS, 5) { 2 } else { 0 };
        let chosen = places.sample_weighted(&mut random, count, |place| self.entries.get(*place).map_or(0.0, weight));
        let mut parents = Vec::new();
        for place in chosen.into_iter().flatten() {
            parents.extend(self.entries.get_mut(*place).map(|entry| {
                entry.children += 1;
                entry.plan.clone()
            }));
        }
        space.draw(seed, &Vec::from_iter(&parents), &mut self.tried)
    }

    /// Takes the features of a run, each with the place of its episode. Returns how many are new.
    pub fn learn(&mut self, plan: &Plan, features: Vec<(Option<usize>, String)>) -> usize {
        let new = features.into_iter().filter_map(|(episode, it)| self.features.insert(it).then_some(episode));
        let new: Vec<_> = new.collect();
        let plan = plan.keeping(|place| new.contains(&Some(place)));
        if !plan.episodes.is_empty() {
            self.entries.push(Entry { plan, new: new.len(), children: 0 });
        }
        new.len()
    }
}

#[cfg(test)]
mod tests {
    use rollproof_scenario::explore::{Activity, Episode, When};

    use super::*;

    fn plan() -> Plan {
        let episode = |activity| Episode { when: When::Before, activity };
        Plan { episodes: [Activity::Wipe, Activity::Learner].map(episode).into(), ..Plan::default() }
    }

    #[test]
    fn only_the_episodes_that_showed_something_new_are_kept_and_shards_add_up() {
        let (out, feature) = (tempfile::tempdir().unwrap(), |place, name: &str| (Some(place), name.to_owned()));
        let (mut one, mut other) = (Corpus::new(7), Corpus::new(7));
        assert_eq!(one.learn(&plan(), vec![feature(0, "a"), feature(1, "a")]), 1);
        assert_eq!(one.learn(&plan(), vec![feature(1, "a")]), 0);
        assert_eq!(one.entries[0].plan, plan().keeping(|place| place == 0));
        other.learn(&plan(), vec![feature(1, "b")]);
        let [first, second] = ["1/2", "2/2"].map(|shard| shard.parse().unwrap());
        assert_eq!([one.take_seed(first), other.take_seed(second), other.take_seed(second)], [7, 8, 10]);
        one.save(out.path(), first).unwrap();
        write_json(&out.path().join("corpus/2-of-2.json"), &other).unwrap();
        let mut merged = Corpus::read(out.path()).unwrap().unwrap();
        assert_eq!((merged.size(), merged.take_seed(Shard::WHOLE)), ((2, 2), 11));
        merged.save(out.path(), Shard::WHOLE).unwrap();
        assert_eq!(files_in(out.path()), [out.path().join("corpus/1-of-1.json")]);
        std::fs::write(out.path().join("corpus/2-of-2.json"), "{").unwrap();
        assert!(Corpus::read(out.path()).err().unwrap().to_string().ends_with("2-of-2.json"));
    }
}
