//! Judges `command`: a command in a node keeps ending as expected.

use rollproof_core::history::{Event, Ran, Span};
use rollproof_scenario::invariant::CommandHolds;

use super::series::Series;
use super::timeline::STALL;
use super::{Evidence, Gap, Rule, State, View, targets};

impl Rule for CommandHolds {
    fn assess(&self, view: &View) -> Evidence {
        let runs = view.samples(|event| match event {
            Event::Ran(ran) if ran.watch == view.invariant_name => Some((ran.sent, &**ran)),
            _ => None,
        });
        let series = Series::within(self.within.0, self.every.0);
        let state = |span: Span, ran: &Ran| match ran.answer.ok().map(|it| self.command.check_recorded(it, ran.matched))
        {
            None => State::Unknown(Gap::NoAnswer),
            Some(Ok(())) => State::Good,
            Some(Err(error)) => {
                let what = format!("on {}, {error}", ran.node);
                match ran.answer.ok().and_then(|output| output.code) {
                    None => State::late(what, None),
                    // It may have given up on a wait of its own.
                    Some(_) if span.length() >= STALL => series.bad(what, None),
                    Some(_) => State::wrong(what, None),
                }
            }
        };
        let samples: Vec<_> = runs.iter().map(|(span, ran)| (*span, (ran.node, state(*span, ran)))).collect();
        let failed = samples.iter().filter(|(_, (_, state))| state.reason().is_some()).count();
        let timelines = targets::timelines(series, &self.command.node, None, samples, view);
        Evidence::of_longest("time failing", timelines, self.within.0)
            .and(format!("{failed} of {} runs failed", runs.len()))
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

    #[test]
    fn a_role_is_judged_on_whichever_node_has_it() {
        let moving = |code: i32| {
            History::lasting(60.0).polls(|at, sent| {
                let (node, code) = if (20.0..40.0).contains(&at) { (CP2, code) } else { (CP1, 0) };
                let answer = Answer::Ok(Output { code: Some(code), text: String::new() });
                Some(Event::Ran(Box::new(Ran { sent, watch: "command".into(), node, answer, matched: None })))
            })
        };
        moving(0).judge("command: {node: etcd-leader, run: x}", Held);
        moving(1).judge("command: {node: etcd-leader, run: x}", Violated);
        moving(0).judge("command: {node: control-planes, run: x}", Inconclusive);
    }

    #[test]
    fn another_command_was_not_observed() {
        let history = history(Some((Some(0), "ok"))).observed_for(RULE);
        history.judge(RULE, Held);
        history.judge(&RULE.replace("run: x", "run: y"), Inconclusive);
    }
}
