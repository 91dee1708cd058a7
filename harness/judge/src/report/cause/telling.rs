//! Puts a trouble, its diagnosis, the quotes and the actions into a few sentences.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{brief, list};

use super::diagnosis::{Diagnosis, blind_balancer, roles};
use super::facts::Facts;
use super::quotes::{self, Quote, Search};
use super::trouble::{Nature, SLACK, Trouble};
use super::{Cause, actions, symptoms};
use crate::invariant::HostContention;

/// Further effects are only named.
const EFFECTS_TOLD: usize = 2;
/// How long before a trouble the line that explains it may have been printed.
const LEAD: Duration = Duration::from_secs(10);

pub fn tell(facts: &Facts, trouble: &Trouble, diagnosis: Option<Diagnosis>, later: &[Trouble]) -> Cause {
    let mut cause = match &diagnosis {
        _ if trouble.nature == Nature::Outside => {
            Cause { lines: vec![brief(&trouble.what, 600)], kind: trouble.name.clone(), ..Cause::default() }
        }
        Some(diagnosis) if !matches!(trouble.nature, Nature::OwnCheck | Nature::Undecided) => {
            diagnosed(facts, trouble, diagnosis, later)
        }
        beside => undiagnosed(facts, trouble, beside.as_ref(), later),
    };
    let advice = symptoms::advice(&cause.to_string());
    cause.lines.extend(separate_trouble(facts, trouble, diagnosis.as_ref(), later));
    cause.lines.extend(advice.map(|advice| format!("Advice: {advice}")));
    let end = trouble.span.to.min(trouble.moment + 3 * LEAD);
    let starvation = HostContention::starvation_before(end, &facts.records.events);
    cause.lines.extend(
        starvation
            .filter(|it| !trouble.what.contains(it))
            .map(|starvation| format!("The host was busy, which can make things late but not wrong: {starvation}")),
    );
    cause.lines = cause.lines.iter().map(|line| sentence(line)).collect();
    cause
}

fn diagnosed(facts: &Facts, trouble: &Trouble, diagnosis: &Diagnosis, later: &[Trouble]) -> Cause {
    let Diagnosis { lines, kind, span, slots, log, is_complete } = diagnosis;
    let (mut lines, onset) = (lines.clone(), span.from);
    let search = Search {
        span: Span::new(
            onset - if *is_complete { Duration::ZERO } else { LEAD },
            span.to.min(trouble.span.to.max(onset + LEAD)),
        ),
        suspects: if *is_complete { &[] } else { slots },
        about: "",
        told: &lines.join(" "),
    };
    let quotes = if log.is_none() { search.quotes(facts) } else { Vec::new() };
    lines.extend(quoted(facts, &quotes));
    if !is_complete {
        let own = slots.first().or(trouble.culprit.as_ref()).and_then(|slot| facts.peculiarities(*slot, onset + SLACK));
        lines.extend(background(actions::around(facts, Span::instant(onset), slots), own));
    }
    lines.extend(effects("What followed", [trouble].into_iter().chain(later)));
    let span = Span::new(onset, span.to.min(trouble.span.to).max(trouble.moment));
    let log = log.or(quotes.first().map(|quote| (quote.slot, quote.at))).or(slots.first().map(|slot| (*slot, onset)));
    Cause { lines, kind: with_reason(kind, &quotes), span: Some(span), slots: slots.clone(), log }
}

/// The trouble is the first thing that is known to have gone wrong.
fn undiagnosed(facts: &Facts, trouble: &Trouble, beside: Option<&Diagnosis>, later: &[Trouble]) -> Cause {
    let Trouble { name, nature, what, span, moment, culprit } = trouble;
    let suspects = culprit.map_or_else(|| actions::last_struck(facts, *moment), |culprit| vec![culprit]);
    let complains = matches!(nature, Nature::Outage | Nature::GaveUp | Nature::OwnCheck) && beside.is_none();
    let search = Search {
        span: Span::new(span.from - LEAD, span.to + SLACK / 3),
        suspects: if complains { &suspects } else { &[] },
        about: what,
        told: what,
    };
    // Whoever gives a wrong answer does not log that.
    let quotes = if matches!(nature, Nature::WrongData | Nature::Harm) { Vec::new() } else { search.quotes(facts) };
    let mentioned = quotes.iter().find(|quote| quote.is_mention()).map(|quote| quote.slot);
    // Of a harmed object, the rule only knows whose log is likeliest.
    let culprit = mentioned.or(culprit.filter(|_| *nature != Nature::Harm));
    let slots = match culprit.or(quotes.iter().find(|quote| quote.reason.is_some()).map(|quote| quote.slot)) {
        Some(slot) => vec![slot],
        None if *nature == Nature::Harm => Vec::new(),
        None => suspects.clone(),
    };

    // These two only report what others do.
    let subject =
        culprit.filter(|it| mentioned.is_none() && ![Component::NodeAgent, Component::Haproxy].contains(&it.component));
    let mut lines = vec![headline(trouble, subject.map(|slot| facts.name(slot, *moment)))];
    lines.extend(
        beside.iter().flat_map(|diagnosis| diagnosis.lines.first()).map(|line| format!("At that time, {line}")),
    );
    lines.extend(blind_balancer(facts, trouble));
    lines.extend(quoted(facts, &quotes));
    if let ([quote], Some(line)) = (&quotes[..], lines.last_mut())
        && quote.is_only_mention()
    {
        *line += ", and the history has no later line about it";
    }
    let is_explained = lines.len() > 1 || symptoms::reason_in(what).is_some() || *nature == Nature::Undecided;
    if culprit.is_some_and(|culprit| culprit.component == Component::Etcd) {
        lines.extend(if *nature == Nature::GaveUp {
            roles(facts, *moment)
        } else {
            quotes::awaited(facts, span.to + SLACK)
        });
    }
    let onset = if *nature == Nature::Undecided { span.to } else { span.from + SLACK / 10 };
    let onset = quotes.iter().map(|quote| quote.at).filter(|at| *at < span.from + LEAD).fold(onset, Ord::max);
    let own = slots.first().and_then(|slot| {
        let unnamed = (culprit.is_none() && suspects.contains(slot))
            .then(|| format!("the last fault acted on {}", facts.name(*slot, *moment)));
        facts.peculiarities(*slot, *moment).or(unnamed)
    });
    let own = own.or_else(|| facts.api_versions(*moment).filter(|_| *nature == Nature::OwnCheck && slots.is_empty()));
    lines.extend(background(actions::around(facts, Span::new(onset, span.to), &slots), own));
    lines.extend(effects("Also", later.iter()));
    if !is_explained {
        lines.push(ignorance(facts, *nature, subject.filter(|_| *nature == Nature::Outage)));
    }
    let log = quotes.first().map(|quote| (quote.slot, quote.at)).or(slots.first().map(|slot| (*slot, span.from)));
    let kind = culprit.map_or(name.clone(), |culprit| format!("{name}, of {}", culprit.component));
    Cause { lines, kind: with_reason(&kind, &quotes), span: Some(*span), slots, log }
}

fn headline(trouble: &Trouble, subject: Option<String>) -> String {
    let Trouble { name, nature, what, span, moment, .. } = trouble;
    match (nature, subject) {
        (Nature::Undecided, _) => what.clone(),
        (Nature::GaveUp, None) => format!("{} (at {moment})", effect(trouble, 400)),
        (Nature::GaveUp, Some(subject)) => format!("{} (at {moment}, waiting for {subject})", effect(trouble, 400)),
        (_, None) => format!("{} ({name}, {span})", brief(what, 500)),
        (_, Some(subject)) => format!("{subject}: {} ({name}, {span})", brief(what, 500)),
    }
}

fn with_reason(kind: &str, quotes: &[Quote]) -> String {
    let reason = quotes.iter().find_map(|quote| quote.reason.as_deref()).filter(|reason| !kind.contains(reason));
    reason.map_or(kind.to_owned(), |reason| format!("{kind}: {reason}"))
}

fn ignorance(facts: &Facts, nature: Nature, silent: Option<Slot>) -> String {
    let has_logs = facts.events().any(|(_, event)| matches!(event, Event::Launched(_) | Event::Printed(_)));
    match silent.filter(|slot| has_logs && facts.life_at(*slot, facts.end).is_some()) {
        _ if nature == Nature::Harm => "The history does not show who did it".to_owned(),
        Some(slot) => format!("{slot} logged no error that was new, and the history shows no more of why"),
        None => "The history shows no more of why".to_owned(),
    }
}

/// Two of one log go on one line.
fn quoted(facts: &Facts, quotes: &[Quote]) -> Vec<String> {
    match quotes {
        [first, second] if first.slot == second.slot => {
            vec![format!("{}, and `{}`", first.sentence(facts), second.text)]
        }
        _ => quotes.iter().map(|quote| quote.sentence(facts)).collect(),
    }
}

fn background([before, meanwhile]: [Vec<String>; 2], own: Option<String>) -> Option<String> {
    let part = |title, actions: Vec<String>| (!actions.is_empty()).then(|| format!("{title}: {}", actions.join("; ")));
    let parts = [own, part("Before that", before), part("Meanwhile", meanwhile)];
    let parts: Vec<_> = parts.iter().flatten().map(|part| sentence(part)).collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn effect(trouble: &Trouble, length: usize) -> String {
    let what = brief(&trouble.what, length);
    match trouble.nature {
        Nature::GaveUp if what.starts_with("step ") || what.starts_with(&trouble.name) => what,
        Nature::GaveUp => format!("the rollout stalled: {what}"),
        _ => format!("{what} ({})", trouble.name),
    }
}

fn effects<'a>(title: &str, troubles: impl Iterator<Item = &'a Trouble>) -> Option<String> {
    let troubles: Vec<_> = troubles.collect();
    let (told, named) = troubles.split_at(troubles.len().min(EFFECTS_TOLD));
    // The body of the last answer has been quoted, if it says anything.
    let without_body = |trouble: &&Trouble| {
        let text = effect(trouble, 170);
        let body = [" (status ", ": status "].iter().filter_map(|start| text.find(start)).min();
        body.filter(|_| trouble.nature == Nature::GaveUp).map_or(text.clone(), |start| text[..start].to_owned())
    };
    let mut parts: Vec<_> = told.iter().map(without_body).collect();
    parts.extend((!named.is_empty()).then(|| format!("and {}", list(named.iter().map(|trouble| &trouble.name)))));
    (!parts.is_empty()).then(|| format!("{title}: {}", parts.join("; ")))
}

/// A later trouble with a cause of its own, which began when the first one's was over.
fn separate_trouble(
    facts: &Facts,
    first: &Trouble,
    diagnosis: Option<&Diagnosis>,
    later: &[Trouble],
) -> Option<String> {
    let over = diagnosis.map_or(first.span.to, |diagnosis| diagnosis.span.to);
    let is_other =
        |other: &Diagnosis| diagnosis.is_none_or(|it| it.kind != other.kind) && other.span.to > over + 2 * LEAD;
    let mut others = later.iter().filter_map(|trouble| Diagnosis::of(facts, trouble)).filter(is_other);
    others.find(|other| other.span.from > over).and_then(|other| Some(format!("Later, {}", other.lines.first()?)))
}

/// Names such as `etcd` and `cp-1` keep their spelling at the start.
fn sentence(text: &str) -> String {
    let first = text.split(' ').next().unwrap_or_default();
    let is_word =
        ["the", "that", "it", "a", "an", "no", "step", "reads", "writes", "on", "at", "lease"].contains(&first);
    let mut text = brief(text, usize::MAX);
    if let Some(letter) = text.get_mut(..1).filter(|_| is_word) {
        letter.make_ascii_uppercase();
    }
    if text.ends_with(['.', '…']) { text } else { text + "." }
}
