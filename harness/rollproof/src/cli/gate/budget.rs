//! Refuses a gate whose budget could give no answer, whatever its runs showed.

use std::time::Duration;

use rollproof_core::text::seconds;
use rollproof_judge::gate::Scorecard;
use rollproof_scenario::Mistakes;

use super::GateArgs;
use super::comparison::Comparison;
use crate::cli::output::note;

/// No cluster is made, observed and removed in less.
const SHORTEST_RUN: Duration = Duration::from_secs(1);

pub fn check(
    arguments: &GateArgs,
    jobs: usize,
    cards: &[Scorecard],
    comparisons: &[Comparison],
) -> Result<(), Mistakes> {
    let to_block = cards.iter().map(Scorecard::fewest_to_block).min();
    let Some((to_block, to_pass)) = to_block.zip(cards.iter().map(Scorecard::fewest_to_pass).max()) else {
        return Ok(());
    };
    let (runs, needs) =
        (arguments.runs, format!("it takes at least {to_block} seeds to block a candidate, and {to_pass} to pass one"));
    match (runs >= to_block, runs >= to_pass) {
        (false, false) => {
            let help = "raise --runs or --margin, or --reuse stored runs of the baseline";
            return Err(Mistakes::one(format!("--runs {runs} can never decide: {needs}\n  help: {help}")));
        }
        (true, false) => note(format!("--runs {runs} can never pass: {needs}")),
        (false, true) => note(format!("--runs {runs} can never block: {needs}")),
        (true, true) => {}
    }
    let of_seed = |pair| of_seed(pair, |comparison| comparison.shortest_run.max(SHORTEST_RUN));
    // The last round needs only to begin in time.
    let rounds = u32::try_from(to_block.min(to_pass).div_ceil(at_once(arguments, jobs).into())).unwrap_or(u32::MAX);
    let least = cards.iter().zip(comparisons).map(of_seed).sum::<Duration>() * rounds.saturating_sub(1);
    // A resumed gate may have most of its runs already.
    if least > arguments.time.0 && !arguments.resume {
        let message =
            format!("--time {} can never decide: {needs}, which is more than {}", arguments.time, seconds(least));
        return Err(Mistakes::one(message));
    }
    Ok(())
}

/// How long a run takes is known only once one has been made.
pub fn too_slow(arguments: &GateArgs, jobs: usize, cards: &[Scorecard], comparisons: &[Comparison]) -> Option<String> {
    let to_pass = |pair: (&Scorecard, &Comparison)| {
        of_seed(pair, |comparison| comparison.pace).mul_f64(pair.0.fewest_to_pass() as f64)
    };
    let needed = cards.iter().zip(comparisons).map(to_pass).sum::<Duration>() / at_once(arguments, jobs);
    let help = "raise it, or use --reuse, --jobs or --shard";
    (needed > arguments.time.0).then(|| {
        format!(
            "at this pace it takes {} to pass a candidate, and --time is {}: {help}",
            seconds(needed),
            arguments.time
        )
    })
}

fn of_seed((card, comparison): (&Scorecard, &Comparison), of_run: fn(&Comparison) -> Duration) -> Duration {
    of_run(comparison) * if card.is_on_stored() { 1 } else { 2 }
}

fn at_once(arguments: &GateArgs, jobs: usize) -> u32 {
    u32::try_from(
        jobs.saturating_mul(arguments.episodes.count().get())
            .saturating_mul(arguments.shard.map_or(1, |shard| shard.of)),
    )
    .unwrap_or(u32::MAX)
}
