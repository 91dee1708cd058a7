//! The lines and answers that show a trouble: those that are new since the cluster was well.

use std::collections::HashSet;

use indexmap::IndexMap;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Moment, Span};
use rollproof_core::log_line::{LogLine, Severity, shape};
use rollproof_core::node::{NodeName, Slot};

use super::facts::Facts;
use super::message::{readable, shortened};
use super::symptoms;

const MOST: usize = 2;

pub struct Quote {
    pub slot: Slot,
    pub at: Moment,
    /// Of an answer.
    status: Option<u16>,
    pub text: String,
    records: usize,
    weight: Weight,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Remark,
    Warning,
    Error,
    Answer,
    Fatal,
    KnownReason,
    /// It names the very object that the trouble is about.
    Mention,
}

pub struct Search<'a> {
    pub span: Span,
    /// Whose every complaint counts. Of the others, only a known reason or a mention does.
    pub suspects: &'a [Slot],
    /// The words of the trouble.
    pub about: &'a str,
    /// What has been said already.
    pub told: &'a str,
}

impl Quote {
    pub fn is_mention(&self) -> bool {
        self.weight == Weight::Mention
    }

    pub fn reason(&self) -> Option<&str> {
        symptoms::reason_in(&self.text)
    }

    pub fn sentence(&self, facts: &Facts) -> String {
        let verb = self.status.map_or("logged".to_owned(), |status| format!("answered {status}"));
        let when = if self.records > 2 { format!("from {} on", self.at) } else { format!("at {}", self.at) };
        format!("{} {verb} {when}: `{}`", facts.name(self.slot, self.at), self.text)
    }
}

impl Search<'_> {
    /// The weightiest few, in the order of their times.
    pub fn quotes(&self, facts: &Facts) -> Vec<Quote> {
        let mut found: Vec<_> = self.candidates(facts).into_values().collect();
        let place = |slot: Slot| self.suspects.iter().position(|suspect| *suspect == slot).unwrap_or(usize::MAX);
        found.sort_by_key(|it| (std::cmp::Reverse(it.weight), place(it.slot), it.records == 1, it.at));
        let mut chosen: Vec<Quote> = Vec::new();
        for quote in found {
            let is_told = |text: &str| repeats(&quote.text, text);
            // Beside a reason, a lesser line must be of the same log and the same instant, or else it is an effect.
            let adds = chosen.first().is_none_or(|best| {
                quote.weight >= Weight::Fatal
                    || (best.slot == quote.slot && (quote.at.secs() - best.at.secs()).abs() < 1.0)
            });
            let is_echo = quote.reason().is_some() && chosen.iter().any(|other| other.reason() == quote.reason());
            if adds && !is_echo && !is_told(self.told) && !chosen.iter().any(|other| is_told(&other.text)) {
                chosen.push(quote);
            }
            if chosen.len() == MOST {
                break;
            }
        }
        chosen.sort_by_key(|quote| quote.at);
        chosen
    }

    fn candidates(&self, facts: &Facts) -> IndexMap<(Slot, u64), Quote> {
        let (usual, names) = (usual_shapes(facts), names_in(self.about));
        let mut found = IndexMap::<(Slot, u64), Option<Quote>>::new();
        for (at, event) in facts.events_in(self.span) {
            let (slot, status, line) = match event {
                Event::Printed(printed) => (printed.slot, None, &printed.line),
                Event::ErrorBody(body) => {
                    (Slot::new(body.node, Component::Apiserver), Some(body.status), &body.message)
                }
                _ => continue,
            };
            if facts.life_at(slot, at).and_then(|life| life.told_to_stop).is_some_and(|told| told <= at) {
                continue;
            }
            let parsed = LogLine::parse(line);
            let key = (slot, shape(parsed.message));
            let weigh = || {
                let is_suspect =
                    self.suspects.iter().any(|it| it.node == slot.node && slot.component.contains(it.component));
                let weight = match (status, parsed.severity) {
                    _ if names.iter().any(|name| has_word(line, name)) && !symptoms::is_noise(line) => Weight::Mention,
                    _ if usual.contains(&(slot.component, key.1)) => return None,
                    _ if symptoms::reason_in(parsed.message).is_some() => Weight::KnownReason,
                    _ if !is_suspect || symptoms::is_noise(line) => return None,
                    (Some(_), _) => Weight::Answer,
                    (_, Severity::Fatal) => Weight::Fatal,
                    (_, Severity::Error) => Weight::Error,
                    (_, Severity::Warning) => Weight::Warning,
                    _ => Weight::Remark,
                };
                let text = if status.is_some() { shortened(line) } else { readable(line) };
                Some(Quote { slot, at, status, text, records: 0, weight })
            };
            found.entry(key).or_insert_with(weigh).iter_mut().for_each(|quote| quote.records += 1);
        }
        // An apiserver refuses a request or two as it starts, before it has read its roles.
        let is_passing = |quote: &Quote| quote.records == 1 && matches!(quote.status, Some(401..=404));
        found.into_iter().filter_map(|(key, quote)| Some((key, quote.filter(|quote| !is_passing(quote))?))).collect()
    }
}

/// What each component printed before the steps began.
fn usual_shapes(facts: &Facts) -> HashSet<(Component, u64)> {
    let well = facts.came_up.into_iter().flat_map(|came_up| facts.events_until(came_up));
    let shapes = well.filter_map(|(_, event)| match event {
        Event::Printed(printed) => Some((printed.slot.component, shape(LogLine::parse(&printed.line).message))),
        _ => None,
    });
    shapes.collect()
}

/// The names of objects that follow their kinds, as in `the CSR csr-x7f2k`.
fn names_in(text: &str) -> Vec<&str> {
    let words: Vec<_> = text.split(' ').map(|word| word.trim_end_matches([':', ','])).collect();
    let named = words.windows(2).filter(|pair| ["CSR", "pod"].contains(&pair[0])).map(|pair| pair[1]);
    named.filter(|name| name.contains(['-', '/']) && !name.parse().is_ok_and(NodeName::is_kubernetes_node)).collect()
}

fn has_word(text: &str, word: &str) -> bool {
    let goes_on = |c: char| c.is_alphanumeric() || c == '-';
    text.match_indices(word).any(|(start, _)| !text[start + word.len()..].starts_with(goes_on))
}

/// Errors are passed on from one component to the next, each adding to the front. So equal ends mean one error.
fn repeats(text: &str, earlier: &str) -> bool {
    let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<Vec<_>>();
    let (text, earlier) = (letters(text), String::from_iter(letters(earlier)));
    earlier.contains(&String::from_iter(&text[text.len().saturating_sub(24)..]))
}
