//! What a gate compares.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use rollproof_judge::gate::{Scope, Scorecard, Sides};
use rollproof_scenario::{Choice, Expectation, Mistakes, Scenario, Setting, Source};

use super::GateArgs;
use super::tree::{Tree, as_written};
use crate::campaign::fingerprint::Fingerprint;
use crate::cli::Failure;
use crate::cli::output::note;
use crate::run::{Environment, Job};

/// One scenario, on both sides.
pub struct Comparison {
    pub name: String,
    sides: Sides<(Source, Choice)>,
    /// The checkout that has the baseline.
    tree: Option<PathBuf>,
    /// Of the stored runs.
    pub shortest_run: Duration,
    /// How long a run took the last time.
    pub pace: Duration,
    /// Whether the environment failed that time.
    pub environment_failed: bool,
}

impl Comparison {
    /// With the names of those that are left out.
    pub fn all(arguments: &GateArgs, seeds: &[u64]) -> Result<(Vec<Self>, Scope), Failure> {
        let baselines = Mistakes::gather(arguments.selection.sources_with(&arguments.baseline))?;
        let candidates = Mistakes::gather(arguments.selection.sources_with(&arguments.candidate))?;
        let tree = arguments
            .baseline_tree
            .as_ref()
            .map(|tree| Tree::open(tree, &arguments.selection.scenarios))
            .transpose()?;
        let is_gated = |setting: &Setting| {
            arguments.baseline.iter().chain(&arguments.candidate).any(|side| side.param == setting.param)
        };
        let (mut all, mut scope) = (Vec::new(), Scope::default());
        let mut gone: Vec<_> = tree.iter().flat_map(Tree::scenarios).map(|scenario| &scenario.name).collect();
        for (baseline, candidate) in baselines.into_iter().zip(candidates) {
            let is_set_apart = baseline.1.settings.iter().chain(&candidate.1.settings).any(is_gated);
            let (source, label) = (candidate.0.clone(), candidate.0.label.clone());
            let sides = Sides { baseline, candidate };
            match (&tree, source.path()) {
                (Some(tree), Some(path)) => {
                    let scenario = as_written(&source)?;
                    let earlier = tree.counterpart(path, &scenario)?;
                    gone.retain(|name| earlier.is_none_or(|(_, earlier)| earlier.name != **name));
                    for this in Self::of_cases(&sides, &scenario, earlier, tree, &mut scope)? {
                        match !is_set_apart && this.is_same_on(seeds, tree)? {
                            true => scope.unchanged.push(this.name),
                            false => all.push(this),
                        }
                    }
                }
                _ if is_set_apart => all.push(Self::new(sides, None)?),
                (Some(_), None) => {
                    return Err(Mistakes::one(format!("{label} is built in, and so the same in both trees")).into());
                }
                (None, _) => {
                    let message = format!("{label} has no param that the sides set, so both would be the same");
                    return Err(Mistakes::one(message).into());
                }
            }
        }
        scope.gone = gone.iter().map(ToString::to_string).collect();
        Ok((all, scope))
    }

    fn new(sides: Sides<(Source, Choice)>, tree: Option<&Tree>) -> Result<Self, Mistakes> {
        let name = Job::load(&sides.candidate.0, &sides.candidate.1)?.name("/");
        let (tree, (shortest_run, pace, environment_failed)) = (tree.map(|tree| tree.root.clone()), Default::default());
        Ok(Self { name, sides, tree, shortest_run, pace, environment_failed })
    }

    /// One for each case of `scenario` that the `earlier` one has too.
    fn of_cases(
        sides: &Sides<(Source, Choice)>,
        scenario: &Scenario,
        earlier: Option<&(Source, Scenario)>,
        tree: &Tree,
        scope: &mut Scope,
    ) -> Result<Vec<Self>, Mistakes> {
        let (mut all, asked) = (Vec::new(), sides.candidate.1.variant.as_ref());
        for variant in asked.map_or_else(|| scenario.cases(), |asked| vec![Some(asked)]) {
            let sides =
                sides.map(|(source, choice)| (source.clone(), Choice { variant: variant.cloned(), ..choice.clone() }));
            let mut this = Self::new(sides, Some(tree))?;
            let expect = variant.and_then(|name| scenario.variants.get(name)).map_or(&scenario.expect, |it| &it.expect);
            match earlier.filter(|(_, earlier)| variant.is_none_or(|name| earlier.variants.contains_key(name))) {
                None => scope.new.push(this.name),
                Some(_)
                    if asked.is_none() && matches!(expect, Expectation::Violated(_) | Expectation::Inconclusive) =>
                {
                    scope.not_expected_to_hold.push(this.name);
                }
                Some((source, _)) => {
                    this.sides.baseline.0 = source.clone();
                    all.push(this);
                }
            }
        }
        Ok(all)
    }

    pub fn jobs(&self, seed: u64) -> Result<Sides<Job>, Mistakes> {
        let jobs = self.sides.map(|(source, choice)| Job::load(source, &Choice { seed, ..choice.clone() }));
        let (mut baseline, candidate) = (jobs.baseline?, jobs.candidate?);
        baseline.scenario.cluster.value.external.iter_mut().for_each(|spec| spec.value.tree.clone_from(&self.tree));
        Ok(Sides { baseline, candidate })
    }

    /// If only one side's etcd could follow kubeadm, neither does. Or that side alone would bear etcd's restarts, which could
    /// hide the other's regression.
    pub async fn align_etcd(&mut self, seed: u64, environment: &Environment) -> Result<()> {
        let (jobs, mut follows, mut is_kept_from_it) = (self.jobs(seed)?, false, false);
        for job in [&jobs.baseline, &jobs.candidate] {
            let (written, run) = (&job.scenario.cluster, environment.look_up(job).await?.0.scenario.cluster);
            let starts_from_own_build = written.kubernetes.as_ref().is_some_and(|build| build.release().is_none());
            follows |= run.follows_kubeadm();
            is_kept_from_it |= !run.follows_kubeadm() && (written.follows_kubeadm() || starts_from_own_build);
        }
        if follows && is_kept_from_it {
            note(format!("{}: one side's etcd cannot follow kubeadm, so neither does", self.name));
            self.sides.baseline.1.upstream.lacks_kubeadms_etcd = true;
            self.sides.candidate.1.upstream.lacks_kubeadms_etcd = true;
        }
        Ok(())
    }

    /// Each seed may draw other values, and other files.
    fn is_same_on(&self, seeds: &[u64], tree: &Tree) -> Result<bool> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        for seed in seeds {
            let jobs = self.jobs(*seed)?;
            let prints = jobs.map(|job| runtime.block_on(Fingerprint::of_job(job, None)));
            let external = &jobs.candidate.scenario.cluster.external;
            if prints.baseline? != prints.candidate? || !external.iter().all(|spec| tree.has_same_files_for(spec)) {
                return Ok(false);
            }
            if jobs.baseline.scenario.draws.is_empty() && jobs.candidate.scenario.draws.is_empty() {
                break;
            }
        }
        Ok(true)
    }
}

pub fn scorecards(arguments: &GateArgs, jobs: &[Sides<Job>]) -> Result<Vec<Scorecard>, Mistakes> {
    let (margin, mut titles) = (arguments.margin()?, BTreeSet::new());
    Mistakes::gather(jobs.iter().map(|pair| {
        let names = pair.map(|job| Vec::from_iter(job.scenario.invariants.iter().map(|one| one.name().to_owned())));
        let shared: Vec<_> = names.candidate.iter().filter(|name| names.baseline.contains(name)).cloned().collect();
        match pair.candidate.name("/") {
            title if !titles.insert(title.clone()) => Err(Mistakes::one(format!("two scenarios are named {title}"))),
            // A change to a scenario may add an invariant, which then counts in the run's verdict alone.
            title if names.baseline != names.candidate && arguments.baseline_tree.is_none() => {
                Err(Mistakes::one(format!("{title} has other invariants on one side than on the other")))
            }
            title => Ok(Scorecard::new(title, &shared, margin, arguments.tolerance.0)),
        }
    }))
}
