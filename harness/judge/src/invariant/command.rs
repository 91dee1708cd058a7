//! Judges `command`: a command in a node keeps ending as expected.

use rollproof_core::history::Event;
use rollproof_scenario::invariant::CommandHolds;

use super::series::{RESTART, Series, State};
use super::{Evidence, Rule, View};

impl Rule for CommandHolds {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| match event {
            Event::Ran(ran) if ran.watch == view.invariant_name => {
                let state = match ran.answer.ok().map(|output| self.command.check_recorded(output, ran.matched)) {
                    None => State::Unknown,
                    Some(Ok(())) => State::Good,
                    Some(Err(error)) => State::Bad(format!("on {}, {error}", ran.node), None),
                };
                Some((ran.sent, (ran.node, state)))
            }
            _ => None,
        });
        let (runs, failed) =
            (samples.len(), samples.iter().filter(|(_, (_, state))| matches!(state, State::Bad(..))).count());
        let series = Series { noun: "time failing", allowed: self.within.0, pace: self.every.0, grace: RESTART };
        let evidence = series.assess(view, samples);
        Evidence { summary: format!("{}; {failed} of {runs} runs failed", evidence.summary), ..evidence }
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Output, Ran};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "command: {node: cp-1, run: x, matches: ^ok$}";

    fn history(odd: Option<(Option<i32>, &str)>) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let ended = if (10.0..40.0).contains(&at) { odd } else { Some((Some(0), "ok\n")) };
            let answer = ended
                .map_or(Answer::Error("down".into()), |(code, text)| Answer::Ok(Output { code, text: text.into() }));
            Some(Event::Ran(Box::new(Ran { sent, watch: "command".into(), node: CP1, answer, matched: None })))
        })
    }

    #[test]
    fn its_code_and_its_output_both_count() {
        history(Some((Some(0), "ok"))).judge(RULE, Held);
        history(Some((Some(0), "not ok"))).judge(RULE, Violated);
        history(Some((Some(1), "ok"))).judge(RULE, Violated);
        history(Some((None, "ok"))).judge(RULE, Violated);
        history(None).judge(RULE, Inconclusive);
    }
}
