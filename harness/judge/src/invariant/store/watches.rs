//! Judges `etcd-watch-complete`: a watch gives each event from its start once and in order, with correct progress marks,
//! or is cancelled as compacted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use rollproof_core::history::{Change, EtcdNews, EtcdWatched, Event, Keys, Moment, Span};
use rollproof_core::node::NodeName;
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::EtcdWatchComplete;

use super::calls::calls;
use super::{MOST_FINDINGS, blame};
use crate::invariant::{Evidence, Finding, InconclusiveReason, Limit, Rule, Timeline, View};

/// Any event is on its way for a moment.
const TRANSIT: Duration = Duration::from_secs(1);

/// What is known to have happened.
#[derive(Default)]
struct EtcdHistory {
    /// By revision: what an acknowledged write did, or else what some watch delivered.
    changes: BTreeMap<i64, Vec<Change>>,
    acknowledged: HashMap<i64, Moment>,
    /// When each member first said that it had each revision, ascending.
    reached: HashMap<NodeName, Vec<(i64, Moment)>>,
}

impl EtcdHistory {
    fn of(view: &View) -> Self {
        let mut history = Self::default();
        for call in calls(view) {
            for change in call.changes() {
                history.acknowledged.insert(change.revision, call.span.to);
                history.changes.entry(change.revision).or_default().push(change);
            }
        }
        for (at, event) in view.events() {
            match event {
                Event::EtcdWatched(EtcdWatched { news: EtcdNews::Delivered(changes), .. }) => {
                    for change in changes.iter().filter(|change| !history.acknowledged.contains_key(&change.revision)) {
                        let known = history.changes.entry(change.revision).or_default();
                        if known.iter().all(|other| other.key != change.key) {
                            known.push(change.clone());
                        }
                    }
                }
                Event::EtcdStatus(status) => {
                    let (revisions, Some(answer)) =
                        (history.reached.entry(status.node).or_default(), status.answer.ok())
                    else {
                        continue;
                    };
                    // A member that has lost its data owes nothing until it has it again.
                    revisions.truncate(revisions.partition_point(|(revision, _)| *revision <= answer.revision));
                    if revisions.last().is_none_or(|(revision, _)| *revision < answer.revision) {
                        revisions.push((answer.revision, at));
                    }
                }
                _ => {}
            }
        }
        history
    }

    fn had_since(&self, node: NodeName, revision: i64) -> Option<Moment> {
        let revisions = self.reached.get(&node)?;
        revisions.get(revisions.partition_point(|(reached, _)| *reached < revision)).map(|(_, at)| *at)
    }
}

struct WatchState<'a> {
    history: &'a EtcdHistory,
    node: NodeName,
    keys: &'a Keys,
    from: i64,
    /// Everything up to this revision has been delivered, as the watch itself claims.
    through: i64,
    mark: Option<i64>,
    /// The highest revision that it has named, in an event or a mark.
    named: Option<i64>,
    asked: Option<Moment>,
    /// `None` while it is not being read, and when it has ended.
    read_since: Option<Moment>,
    is_broken: bool,
}

impl<'a> WatchState<'a> {
    fn name(&self) -> String {
        format!("the watch of {} on {}", self.keys, self.node)
    }

    /// The known changes that it has yet to deliver.
    fn undelivered(&self) -> impl Iterator<Item = &'a Change> + use<'a> {
        let (later, keys) = (self.history.changes.range(self.through.saturating_add(1)..), self.keys);
        later.flat_map(|(_, changes)| changes).filter(move |change| keys.cover(&change.key))
    }

    /// How long the next event has been kept back at `at`.
    fn delay(&self, at: Moment) -> Option<Finding> {
        let (next, read_since) = (self.undelivered().next()?, self.read_since?);
        let span = Span::new(self.history.had_since(self.node, next.revision)?.max(read_since), at);
        let what = format!("{} kept `{next}` back for {}", self.name(), seconds(span.length()));
        (span.length() > TRANSIT).then(|| blame(self.node, span, what))
    }

    /// etcd never parts the events of one revision.
    fn deliver(&mut self, changes: &[Change]) -> Result<(), String> {
        for together in changes.chunk_by(|a, b| a.revision == b.revision) {
            let Some(first @ Change { revision, .. }) = together.first() else { continue };
            let is_recent = |asked| self.history.acknowledged.get(revision).is_none_or(|at| *at > asked);
            if self.named.is_none() && *revision < self.from && self.asked.is_some_and(is_recent) {
                (self.from, self.through) = (*revision, revision.saturating_sub(1));
            }
            match self.mark.filter(|mark| mark >= revision) {
                _ if *revision < self.from => {
                    return Err(format!("delivered `{first}`, before its start at {}", self.from));
                }
                Some(mark) => return Err(format!("delivered `{first}` after a progress mark of {mark}")),
                None if *revision <= self.through => {
                    return Err(format!("delivered `{first}` again or out of order, after revision {}", self.through));
                }
                None => {}
            }
            let (known, mut keys) = (self.history.changes.get(revision), HashSet::new());
            let is_false =
                |change: &&Change| !self.keys.cover(&change.key) || known.is_some_and(|known| !known.contains(change));
            if let Some(change) = together.iter().find(is_false) {
                return Err(format!("delivered `{change}`, which is not what happened to its keys at that revision"));
            }
            if let Some(change) = together.iter().find(|change| !keys.insert(&change.key)) {
                return Err(format!("delivered `{change}` twice"));
            }
            if let Some(missed) = self
                .undelivered()
                .take_while(|change| change.revision <= *revision)
                .find(|change| !keys.contains(&change.key) || change.revision < *revision)
            {
                return Err(format!("left out `{missed}`, and went on to `{first}`"));
            }
            (self.through, self.named) = (*revision, Some(*revision));
        }
        Ok(())
    }

    fn receive(&mut self, at: Moment, news: &EtcdNews) -> Result<(), String> {
        match news {
            EtcdNews::Delivered(changes) => self.deliver(changes)?,
            EtcdNews::Progress(mark) => {
                // A client that resumed from such a mark would get events from before its start.
                if self.asked.is_none() && *mark < self.from.saturating_sub(1) {
                    return Err(format!("gave a progress mark of {mark}, before its start at {}", self.from));
                }
                if let Some(named) = self.named.replace(*mark).filter(|named| named > mark) {
                    return Err(format!("gave a progress mark of {mark} after revision {named}"));
                }
                if let Some(missed) = self.undelivered().next().filter(|change| change.revision <= *mark) {
                    return Err(format!("gave a progress mark of {mark} before it had delivered `{missed}`"));
                }
                (self.through, self.mark) = (self.through.max(*mark), self.mark.max(Some(*mark)));
            }
            EtcdNews::Compacted(oldest) if *oldest <= self.from => {
                return Err(format!("was cancelled as compacted at {oldest}, though it starts at {}", self.from));
            }
            EtcdNews::Reading(true) => self.read_since = self.read_since.or(Some(at)),
            EtcdNews::Compacted(_) | EtcdNews::Ended(_) | EtcdNews::Reading(false) => self.read_since = None,
            EtcdNews::Opened { .. } => {}
        }
        Ok(())
    }
}

impl Rule for EtcdWatchComplete {
    fn assess(&self, view: &View) -> Evidence {
        let (history, mut watches) = (&EtcdHistory::of(view), BTreeMap::new());
        let (mut intervals, mut breaches, mut events, mut cancelled) = (Vec::new(), Vec::new(), 0, 0);
        for record in view.records.iter().take_while(|record| record.at <= view.window.to) {
            let (at, Event::EtcdWatched(watched)) = (record.at, &record.event) else { continue };
            if let EtcdNews::Opened { node, keys, from, asked } = &watched.news {
                let (node, from, through, read_since) = (*node, *from, from.saturating_sub(1), Some(at));
                watches.insert(
                    watched.id,
                    WatchState {
                        history,
                        node,
                        keys,
                        from,
                        through,
                        mark: None,
                        named: None,
                        asked: *asked,
                        read_since,
                        is_broken: false,
                    },
                );
            }
            // After one error, all that follows would be out of step.
            let Some(watch) = watches.get_mut(&watched.id).filter(|watch| !watch.is_broken) else { continue };
            let is_judged = view.window.contains(at);
            match &watched.news {
                EtcdNews::Delivered(changes) if is_judged => events += changes.len(),
                EtcdNews::Compacted(_) if is_judged => cancelled += 1,
                _ => {}
            }
            if !matches!(watched.news, EtcdNews::Progress(_)) {
                intervals.extend(watch.delay(at).filter(|_| is_judged));
            }
            if let Err(error) = watch.receive(at, &watched.news) {
                watch.is_broken = true;
                breaches.extend(
                    is_judged.then(|| blame(watch.node, Span::instant(at), format!("{} {error}", watch.name()))),
                );
            }
        }
        breaches.truncate(MOST_FINDINGS);
        let open = || watches.values().filter(|watch| !watch.is_broken && watch.read_since.is_some());
        intervals.extend(open().filter_map(|watch| watch.delay(view.window.to)));
        let is_old =
            |change: &&Change| history.acknowledged.get(&change.revision).is_some_and(|at| *at < view.steps_ended);
        let behind = open().find_map(|watch| Some((watch, watch.undelivered().next().filter(is_old)?)));
        let inconclusive = behind.map(|(watch, change)| InconclusiveReason {
            why: format!("{} has yet to deliver `{change}`", watch.name()),
            until: Some(view.steps_ended + self.within.0),
        });
        // A watch from a revision that its member has not reached is right to say nothing.
        let is_early = |watch: &WatchState| {
            let reached = history.reached.get(&watch.node).and_then(|revisions| revisions.last());
            reached.is_some_and(|(revision, _)| revision.saturating_add(1) < watch.from)
        };
        let idle = (events + cancelled == 0 && !open().any(is_early))
            .then(|| view.inconclusive_for_now("no watch delivered an event".to_owned()));
        // What a watch owes is known from the writes, whenever it is looked at.
        let delays = Timeline::complete("the watches", Limit::Each(self.within.0), view, Some(view.window.to));
        let delays = delays.late(intervals).unless(inconclusive.or(idle));
        let (events, plural) = (count(events, "event"), if watches.len() == 1 { "" } else { "es" });
        Evidence::of_longest("delay", vec![delays, Timeline::of_breaches("the watches", view, breaches)], self.within.0)
            .and(format!("{events} on {} watch{plural}, {cancelled} cancelled as compacted", watches.len()))
    }
}
