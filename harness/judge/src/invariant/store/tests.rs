//! A simulated etcd makes legal histories from a seed. Each checker must accept them, and reject them once one event is
//! lost, doubled, reordered or made stale.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use rollproof_core::history::*;

use crate::invariant::Verdict::*;
use crate::invariant::fixture::*;
use crate::snapshot;

const SEEDS: std::ops::Range<u64> = 0..60;
const KEYS: [&str; 2] = ["a", "b"];
const LENGTH: f64 = 30.0;

struct Operation {
    asked: f64,
    answered: f64,
    transaction: Transaction,
    committed: Option<Committed>,
}

/// Operations take effect 0.2 s apart, and overlap their neighbours. Some get no answer, and of those some are not done.
struct World {
    random: StdRng,
    store: BTreeMap<String, Entry>,
    revision: i64,
    operations: Vec<Operation>,
    /// With the time, and whether the write was acknowledged.
    changes: Vec<(f64, Change, bool)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed);
        let mut world = Self { random, store: BTreeMap::new(), revision: 1, operations: vec![], changes: vec![] };
        world.apply(0.5, KvOp::Get(Keys::under("")).into(), 0.01, true);
        for number in 0..100 {
            let (at, transaction) = (2.0 + f64::from(number) * 0.2, world.invent(number));
            match world.random.random_range(0..10) {
                0 => world.operations.push(Operation { asked: at, answered: at + 1.0, transaction, committed: None }),
                luck => world.apply(at, transaction, 0.7, luck > 1),
            }
        }
        world.apply(LENGTH + 1.0, KvOp::Get(Keys::under("")).into(), 0.01, true);
        world
    }

    fn invent(&mut self, number: u32) -> Transaction {
        let key = KEYS.choose(&mut self.random).unwrap().to_string();
        let put = |key: &str| KvOp::Put { key: key.into(), value: number.to_string(), lease: None };
        match self.random.random_range(0..8) {
            0..3 => KvOp::Get(Keys::one(key)).into(),
            3 | 4 => put(&key).into(),
            5 => KvOp::Delete(Keys::one(key)).into(),
            6 => Transaction { success: KEYS.map(put).into(), ..Transaction::default() },
            _ => {
                let known = self.store.get(&key).map_or(0, |entry| entry.modified);
                let claim = Claim::Modified(known + self.random.random_range(0..2));
                let (success, failure) = (vec![put(&key)], vec![KvOp::Get(Keys::one(&key))]);
                Transaction { compare: vec![Comparison { key, claim }], success, failure }
            }
        }
    }

    fn apply(&mut self, at: f64, transaction: Transaction, slack: f64, is_answered: bool) {
        let modified = |key| self.store.get(key).map_or(0, |entry: &Entry| entry.modified);
        let succeeded = transaction.compare.iter().all(|own| own.claim == Claim::Modified(modified(&own.key)));
        let (revision, mut found, mut changed) = (self.revision + 1, Vec::new(), Vec::new());
        for operation in if succeeded { &transaction.success } else { &transaction.failure } {
            found.push(match operation {
                KvOp::Put { key, value, .. } => {
                    self.store
                        .insert(key.clone(), Entry { key: key.clone(), value: value.clone(), modified: revision });
                    changed.push(Change { revision, key: key.clone(), value: Some(value.clone()) });
                    Vec::new()
                }
                KvOp::Delete(Keys { key, .. }) => {
                    let gone = Vec::from_iter(self.store.remove(key));
                    changed.extend(gone.iter().map(|_| Change { revision, key: key.clone(), value: None }));
                    gone
                }
                KvOp::Get(keys) | KvOp::Peek { keys, .. } => {
                    self.store.values().filter(|own| keys.cover(&own.key)).cloned().collect()
                }
            });
        }
        self.revision += i64::from(!changed.is_empty());
        self.changes.extend(changed.into_iter().map(|change| (at, change, is_answered)));
        let committed = is_answered.then_some(Committed { revision: self.revision, succeeded, found });
        let [before, after] = [(); 2].map(|()| self.random.random_range(0.001..slack));
        self.operations.push(Operation { asked: at - before, answered: at + after, transaction, committed });
    }

    fn history(&self) -> History {
        (0..).zip(&self.operations).fold(History::lasting(LENGTH), |history, (id, own)| {
            let answer = own.committed.clone().map_or(Answer::Error("timed out".into()), Answer::Ok);
            history
                .with(own.asked, Event::EtcdAsked(EtcdAsked { id, node: CP1, transaction: own.transaction.clone() }))
                .with(own.answered, Event::EtcdAnswered(EtcdAnswered { id, answer }))
        })
    }

    fn pick(&mut self, test: impl Fn(&Self, &Operation) -> bool) -> usize {
        let fitting: Vec<_> = (0..self.operations.len()).filter(|index| test(self, &self.operations[*index])).collect();
        *fitting.choose(&mut self.random).unwrap()
    }

    /// An acknowledged put whose value somebody has read.
    fn pick_seen_put(&mut self) -> usize {
        self.pick(|world, own| {
            let mut read =
                world.operations.iter().flat_map(|other| &other.committed).flat_map(|own| own.found.concat());
            let is_put = own.transaction.operations().any(|own| matches!(own, KvOp::Put { .. }));
            own.committed
                .as_ref()
                .is_some_and(|own| is_put && own.succeeded && read.any(|read| read.modified == own.revision))
        })
    }

    /// What a watch of all keys hears: each revision, and now and then a mark.
    fn news(&self) -> Vec<(f64, EtcdNews)> {
        let revisions = self.changes.chunk_by(|a, b| a.1.revision == b.1.revision).flat_map(|own| {
            let (at, revision) = (own[0].0 + 0.05, own[0].1.revision);
            let mark = (revision % 5 == 0).then_some((at + 0.01, EtcdNews::Progress(revision)));
            [(at, EtcdNews::Delivered(own.iter().map(|own| own.1.clone()).collect()))].into_iter().chain(mark)
        });
        [(1.0, EtcdNews::Opened { node: CP1, keys: Keys::under(""), from: 2, asked: None })]
            .into_iter()
            .chain(revisions)
            .collect()
    }

    fn watched(&self, news: Vec<(f64, EtcdNews)>) -> History {
        news.into_iter().fold(self.history(), |history, (at, news)| {
            history.with(at, Event::EtcdWatched(EtcdWatched { id: 0, news }))
        })
    }
}

fn status(sent: Moment, term: u64, revision: i64) -> Option<Event> {
    let status = MemberStatus { role: MemberRole::Leader, term, index: 0, revision, version: "".into() };
    Some(Event::EtcdStatus(EtcdStatus { sent, node: CP1, answer: Answer::Ok(status) }))
}

type Damage = fn(&mut World);

const LOST: Damage = |world| {
    let index = world.pick_seen_put();
    world.operations.remove(index);
};
const DOUBLED: Damage = |world| {
    let index = world.pick_seen_put();
    let Operation { asked, answered, ref transaction, ref committed } = world.operations[index];
    world.operations.push(Operation {
        asked,
        answered,
        transaction: transaction.clone(),
        committed: committed.clone(),
    });
};
const REORDERED: Damage = |world| {
    let index = world.pick(|_, own| own.asked < 10.0 && own.committed.is_some());
    (world.operations[index].asked, world.operations[index].answered) = (25.0, 25.1);
};
const STALE: Damage = |world| {
    let older = |world: &World, read: &Entry| {
        let mut earlier = world
            .changes
            .iter()
            .filter(|(_, own, known)| *known && own.key == read.key && own.revision < read.modified);
        let (_, change, _) = earlier.rfind(|(_, own, _)| own.value.is_some())?;
        Some(Entry { key: read.key.clone(), value: change.value.clone()?, modified: change.revision })
    };
    let first = |own: &Operation| own.committed.as_ref()?.found.first()?.first().cloned();
    // A write that was never acknowledged might not have happened, so a read may rightly pass it by.
    let is_sure = |world: &World, read: &Entry| {
        world.changes.iter().any(|(_, own, known)| *known && own.revision == read.modified)
    };
    let index =
        world.pick(|world, own| first(own).is_some_and(|read| is_sure(world, &read) && older(world, &read).is_some()));
    let stale = older(world, &first(&world.operations[index]).unwrap()).unwrap();
    world.operations[index].committed.as_mut().unwrap().found[0][0] = stale;
};

#[test]
fn linearizable_accepts_what_is_legal_and_no_damage_to_it() {
    for seed in SEEDS {
        let _paused = (seed > 0).then(snapshot::pause);
        World::new(seed).history().judge("linearizable", Held);
        for damage in [LOST, DOUBLED, REORDERED, STALE] {
            let mut world = World::new(seed);
            damage(&mut world);
            world.history().judge("linearizable", Violated);
        }
    }
}

#[test]
fn linearizable_needs_the_last_read_and_lets_only_a_leased_key_vanish() {
    World::new(0).history().without(LENGTH + 0.5, LENGTH + 2.0).judge("linearizable", Inconclusive);
    for (lease, verdict) in [(Some(7), Held), (None, Violated)] {
        let mut world = World { operations: Vec::new(), ..World::new(0) };
        world.apply(5.0, KvOp::Put { key: "c".into(), value: "1".into(), lease }.into(), 0.1, true);
        world.store.clear();
        world.apply(LENGTH + 1.0, KvOp::Get(Keys::one("c")).into(), 0.1, true);
        world.history().judge("linearizable", verdict);
    }
}

#[test]
fn an_unanswered_put_excuses_neither_a_lost_update_nor_a_lost_key() {
    let put = |value: &str| KvOp::Put { key: "c".into(), value: value.into(), lease: None };
    for (second, verdict) in [(1, Held), (0, Violated)] {
        let mut world = World { operations: Vec::new(), ..World::new(0) };
        world.apply(2.0, put("first").into(), 0.1, true);
        let first = world.revision;
        world.operations.push(Operation { asked: 3.0, answered: 4.0, transaction: put("x").into(), committed: None });
        for (at, known) in [(5.0, first), (6.0, first + second)] {
            world.store.get_mut("c").unwrap().modified = known;
            let compare = vec![Comparison { key: "c".into(), claim: Claim::Modified(known) }];
            world.apply(at, Transaction { compare, success: vec![put(&at.to_string())], failure: vec![] }, 0.1, true);
        }
        world.apply(LENGTH + 1.0, KvOp::Get(Keys::one("c")).into(), 0.1, true);
        world.history().judge("linearizable", verdict);
    }
    for (stays, verdict) in [(true, Held), (false, Violated)] {
        let mut world = World { operations: Vec::new(), ..World::new(0) };
        world.apply(2.0, put("x").into(), 0.1, false);
        world.apply(3.0, KvOp::Get(Keys::one("c")).into(), 0.1, true);
        world.store.retain(|_, _| stays);
        world.apply(4.0, KvOp::Put { key: "d".into(), value: "1".into(), lease: None }.into(), 0.1, true);
        world.apply(LENGTH + 1.0, KvOp::Get(Keys::under("")).into(), 0.1, true);
        world.history().judge("linearizable", verdict);
    }
}

#[test]
fn a_watch_is_accepted_when_whole_and_not_after_any_damage() {
    const RULE: &str = "etcd-watch-complete";
    for seed in SEEDS {
        let _paused = (seed > 0).then(snapshot::pause);
        let mut world = World::new(seed);
        let news = world.news();
        world.watched(news.clone()).judge(RULE, Held);
        let is_sure = |own: &EtcdNews| matches!(own, EtcdNews::Delivered(own) if world.changes.iter().any(|(_, change, known)| *known && *change == own[0]));
        let sure: Vec<_> = (0..news.len() - 2).filter(|index| is_sure(&news[*index].1)).collect();
        let index = *sure.choose(&mut world.random).unwrap();
        type Damage = fn(&mut Vec<(f64, EtcdNews)>, usize);
        let damages: [Damage; 4] = [
            |news, index| drop(news.remove(index)),
            |news, index| news.push(news[index].clone()),
            |news, index| news[index].0 = news[index + 1].0 + 0.001,
            |news, index| {
                let EtcdNews::Delivered(changes) = &mut news[index].1 else { unreachable!() };
                changes[0].value = Some("older".into());
            },
        ];
        for damage in damages {
            let mut damaged = news.clone();
            damage(&mut damaged, index);
            world.watched(damaged).judge(RULE, Violated);
        }
    }
}

#[test]
fn a_watch_may_fall_silent_only_with_a_reason() {
    let world = World::new(1);
    let cut = |last: Option<EtcdNews>, has: i64| {
        let news = world.news().into_iter().take(4).chain(last.map(|last| (6.0, last))).collect();
        world.watched(news).polls(|_, sent| status(sent, 2, has))
    };
    const RULE: &str = "etcd-watch-complete: {within: 10s}";
    assert!(cut(None, 999).judge(RULE, Violated).violations[0].what.contains("back for"));
    cut(None, 1).judge(RULE, Inconclusive);
    for reason in [EtcdNews::Compacted(40), EtcdNews::Ended("reset".into()), EtcdNews::Reading(false)] {
        cut(Some(reason), 999).judge(RULE, Held);
    }
    cut(Some(EtcdNews::Compacted(2)), 999).judge(RULE, Violated);
    cut(Some(EtcdNews::Progress(1)), 1).judge(RULE, Violated);
}

fn with_replicas(history: History, edit: impl Fn(f64, &mut Replica)) -> History {
    history.polls(|at, sent| {
        let revision = (at * 4.0) as i64;
        let contents = Some(Contents { revision, keys: 1, hash: revision.to_string() });
        let first = Replica {
            has_leader: true,
            revision,
            members: Some(vec![Member { name: "cp-1".into(), learner: false }]),
            contents,
        };
        let mut second = first.clone();
        edit(at, &mut second);
        Some(Event::Replicas(Replicas { sent, members: vec![(CP1, Answer::Ok(first)), (CP2, Answer::Ok(second))] }))
    })
}

#[test]
fn members_are_consistent_until_a_revision_or_a_member_is_damaged() {
    const RULE: &str = "etcd-consistent: {within: 10s}";
    for seed in SEEDS {
        let _paused = (seed > 0).then(snapshot::pause);
        with_replicas(World::new(seed).history(), |_, _| ()).judge(RULE, Held);
        for damage in [DOUBLED, REORDERED] {
            let mut world = World::new(seed);
            damage(&mut world);
            with_replicas(world.history(), |_, _| ()).judge(RULE, Violated);
        }
        let from = f64::from(StdRng::seed_from_u64(seed).random_range(1..15));
        let lost: fn(&mut Replica) = |own| own.contents.as_mut().unwrap().hash.clear();
        let stale: fn(&mut Replica) = |own| own.revision = 0;
        let stranger: fn(&mut Replica) = |own| own.members = Some(vec![]);
        for (damage, length, verdict) in [
            (lost, 0.2, Violated),
            (stale, 5.0, Held),
            (stale, 12.0, Violated),
            (stranger, 5.0, Held),
            (stranger, 12.0, Violated),
        ] {
            let edit = |at, own: &mut Replica| {
                if (from..from + length).contains(&at) {
                    damage(own);
                }
            };
            with_replicas(History::lasting(LENGTH), edit).judge(RULE, verdict);
        }
    }
    with_replicas(History::lasting(LENGTH), |_, own| (own.has_leader, own.revision) = (false, 0)).judge(RULE, Held);
    with_replicas(History::lasting(LENGTH), |_, own| own.contents = None).judge(RULE, Inconclusive);
}

#[test]
fn a_member_is_not_behind_while_it_is_down() {
    let behind = |at, own: &mut Replica| own.revision *= i64::from(!(4.0..22.0).contains(&at));
    let mut history = with_replicas(History::lasting(LENGTH), behind);
    for record in history.records.iter_mut().filter(|own| (6.0..20.0).contains(&own.at.secs())) {
        if let Event::Replicas(round) = &mut record.event {
            round.members.pop();
        }
    }
    history.judge("etcd-consistent: {within: 10s}", Held);
}

/// A lease of 5 s is renewed every second until `abandoned`, and is there until `gone`.
fn lease(abandoned: f64, gone: f64, election: f64) -> History {
    let word = |sent, news| Some(Event::EtcdLease(EtcdLease { sent, node: CP1, lease: 1, news }));
    History::lasting(60.0).polls(|at, sent| status(sent, 2 + u64::from(at > election), 1)).polls(|at, sent| match at {
        _ if at >= gone => word(sent, LeaseNews::Gone),
        _ if at <= abandoned && at.fract() == 0.0 => word(sent, LeaseNews::Promised(5)),
        _ => word(sent, LeaseNews::Alive),
    })
}

#[test]
fn a_lease_ends_when_it_is_due_and_neither_before_nor_long_after() {
    const RULE: &str = "etcd-leases-honoured";
    for seed in SEEDS {
        let _paused = (seed > 0).then(snapshot::pause);
        let mut random = StdRng::seed_from_u64(seed);
        let last = f64::from(random.random_range(1..20));
        lease(last, last + random.random_range(5.0..15.0), 99.0).judge(RULE, Held);
        // A renewal that was lost, or overtaken by a stale expiry.
        let early = lease(last, last + random.random_range(0.1..4.7), 99.0);
        early.judge(RULE, Violated);
        let revoking = EtcdLease { sent: moment(last), node: CP1, lease: 1, news: LeaseNews::Revoking };
        early.with(last, Event::EtcdLease(revoking)).judge(RULE, Held);
        // An expiry that was lost, or a renewal that was applied again later.
        let late = last + random.random_range(16.0..22.0);
        lease(last, late, 99.0).judge(RULE, Violated);
        lease(last, late, last + 9.0).judge(RULE, Held);
    }
    lease(99.0, 99.0, 99.0).judge(RULE, Held);
    assert!(lease(54.0, 99.0, 99.0).judge(RULE, Inconclusive).pending.is_some());
    History::lasting(10.0).judge(RULE, Inconclusive);
}

#[test]
fn a_lease_overstays_between_its_turns_but_not_in_an_outage() {
    for (are_others_seen, verdict) in [(true, Violated), (false, Held)] {
        let mut history = lease(10.0, 50.0, 99.0);
        let is_turn = |at: f64| at % 5.0 < 1.0 || !(12.0..49.0).contains(&at);
        history.records.retain_mut(|record| match &mut record.event {
            Event::EtcdLease(own) if !is_turn(record.at.secs()) => {
                own.lease = 2;
                are_others_seen
            }
            _ => true,
        });
        history.judge("etcd-leases-honoured", verdict);
    }
}

#[test]
fn a_lease_stays_gone_and_takes_its_keys_along() {
    const RULE: &str = "etcd-leases-honoured";
    let back = EtcdLease { sent: moment(30.0), node: CP1, lease: 1, news: LeaseNews::Alive };
    lease(10.0, 16.0, 99.0).with(30.1, Event::EtcdLease(back)).judge(RULE, Violated);
    for (at, is_there, verdict) in
        [(8.0, true, Held), (8.0, false, Violated), (20.0, false, Held), (20.0, true, Violated)]
    {
        let mut world = World { operations: Vec::new(), ..World::new(0) };
        world.apply(2.0, KvOp::Put { key: "c".into(), value: "1".into(), lease: Some(1) }.into(), 0.1, true);
        world.store.retain(|_, _| is_there);
        world.apply(at, KvOp::Get(Keys::one("c")).into(), 0.1, true);
        let calls = world.history().records.into_iter().filter(|record| !matches!(record.event, Event::Stage(_)));
        calls.fold(lease(10.0, 16.0, 99.0), |history, own| history.with(own.at.secs(), own.event)).judge(RULE, verdict);
    }
}
