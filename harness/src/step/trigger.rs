//! Faults that start at a rollout's phase, on a condition, or after a delay, beside the other steps.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Cue, Step};
use crate::condition::Condition;
use crate::history::Phase;
use crate::node::NodeName;
use crate::plan::Walk;
use crate::scenario::{Strategy, Upgrade};
use crate::text::list;
use crate::value::{Period, Target};
use crate::yaml::{At, Position};

/// It waits for `at`, then for `when`, then for `after`, and strikes once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    #[serde(rename = "at")]
    moment: Option<At<AtPhase>>,
    when: Option<At<Condition>>,
    after: Option<Period>,
    /// Keep the rollout still even while the steps wait.
    #[serde(default)]
    hold: bool,
    #[serde(rename = "do")]
    pub steps: Vec<At<Step>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "AtPhase", extend("x-short" = true))]
struct AtPhase {
    phase: Phase,
    /// By default, the first node to get there.
    node: Option<At<Target>>,
}

/// A rollout has finished a phase. It goes on when this is dropped.
pub struct Arrival {
    node: NodeName,
    phase: Phase,
    _release: oneshot::Sender<()>,
}

/// Where rollouts announce their phases.
#[derive(Default)]
pub struct Phases {
    listeners: RefCell<Vec<mpsc::UnboundedSender<Arrival>>>,
    latest: Cell<Option<NodeName>>,
    held: RefCell<Option<Arrival>>,
}

impl Phases {
    pub fn latest(&self) -> Option<NodeName> {
        self.latest.get()
    }

    fn listen(&self) -> mpsc::UnboundedReceiver<Arrival> {
        let (listener, arrivals) = mpsc::unbounded_channel();
        self.listeners.borrow_mut().push(listener);
        arrivals
    }

    /// Returns the node that has got there. Its rollout never goes on.
    pub async fn hold_at(&self, node: Option<NodeName>, phase: Phase) -> NodeName {
        let mut arrivals = self.listen();
        while let Some(arrival) = arrivals.recv().await {
            if arrival.phase == phase && node.is_none_or(|node| node == arrival.node) {
                return self.held.borrow_mut().insert(arrival).node;
            }
        }
        std::future::pending().await
    }

    /// Triggers hear of it in the order in which they are written, each when the one before has let go.
    pub async fn announce(&self, node: NodeName, phase: Phase) {
        self.latest.set(Some(node));
        self.listeners.borrow_mut().retain(|listener| !listener.is_closed());
        let listeners = self.listeners.borrow().clone();
        for listener in listeners {
            let (_release, released) = oneshot::channel();
            drop(listener.send(Arrival { node, phase, _release }));
            let _ = released.await;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A delay that outlasts the steps is waited out.
    Run,
    /// A fault that comes after the rollout has missed it.
    Rollout,
}

/// Does `work` with `triggers` armed, and then waits for those that have struck.
pub async fn beside<T>(
    triggers: &[At<Trigger>],
    cue: &Cue,
    scope: Scope,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let over = CancellationToken::new();
    let armed = (1..).zip(triggers).map(|(number, trigger)| {
        let mut cue = cue.part(format!("fault-{number}"));
        cue.logs_since = cue.cluster.logs.ends().borrow().clone();
        let arrivals = trigger.moment.as_ref().map(|_| cue.director.phases.listen());
        trigger.strike(cue, arrivals, scope, &over)
    });
    let (struck, result) = tokio::join!(biased; join_all(armed), async { (work.await, over.cancel()).0 });
    struck.into_iter().collect::<Result<()>>().and(result)
}

impl Trigger {
    async fn strike(
        &self,
        mut cue: Cue,
        arrivals: Option<mpsc::UnboundedReceiver<Arrival>>,
        scope: Scope,
        over: &CancellationToken,
    ) -> Result<()> {
        let mut arrival = None;
        if let (Some(moment), Some(arrivals)) = (&self.moment, arrivals) {
            arrival = over.run_until_cancelled(moment.comes(&cue, arrivals)).await.flatten();
            let Some(Arrival { node, .. }) = arrival else {
                let who = moment.node.as_ref().map_or("no node".to_owned(), |node| format!("{} never", node.value));
                return self.missed(&cue, &format!("{who} reached the phase `{}`", moment.phase));
            };
            cue.upgrading = Some(node);
            cue.logs_since = cue.cluster.logs.ends().borrow().clone();
        }
        let _held = arrival.take_if(|_| self.hold);
        cue.arrival = Rc::new(RefCell::new(arrival.filter(|_| self.when.is_none() && self.after.is_none())));
        if let Some(condition) = &self.when
            && !matches!(over.run_until_cancelled(condition.comes(&cue, FOREVER)).await, Some(Ok(())))
        {
            return self.missed(&cue, "its condition was never met");
        }
        if let Some(Period(delay)) = self.after {
            let delay = tokio::time::sleep(delay);
            if scope == Scope::Run {
                delay.await;
            } else if over.run_until_cancelled(delay).await.is_none() {
                return self.missed(&cue, "the rollout ended before its delay did");
            }
        }
        (cue.sequence(&self.steps).await, cue.arrival.take()).0
    }

    fn missed(&self, cue: &Cue, why: &str) -> Result<()> {
        let faults: Vec<_> = self.steps.iter().flat_map(|step| step.faults()).collect();
        let first = self.steps.iter().find(|step| step.is_wanted()).map(|step| step.name());
        cue.miss(if faults.is_empty() { first.into_iter().collect() } else { faults }, why);
        Ok(())
    }

    /// `upgrade` is the step that it belongs to, if any.
    pub fn review(&self, at: Position, upgrade: Option<&Upgrade>, walk: &mut Walk) {
        walk.here = at;
        if self.steps.is_empty() {
            walk.miss(at, "`do` has no step", "write a fault, like `do: {kill: cp-1}`");
        }
        if self.hold && (self.moment.is_none() || self.when.is_some()) {
            walk.miss(
                at,
                "`hold` needs `at`, and cannot go with `when`",
                "put a `wait` step in `do` instead of `when`",
            );
        }
        if let Some(moment) = &self.moment {
            moment.node.iter().for_each(|node| walk.target(node));
            match upgrade.map(|upgrade| phases_of(upgrade.strategy)) {
                Some(phases) if !phases.contains(&moment.phase) => {
                    let message = format!("this strategy has no phase `{}`", moment.phase);
                    walk.miss(moment.at, message, format!("use one of: {}", list(phases)));
                }
                None if walk.rollouts == 0 => walk.miss(moment.at, "no step has phases", "use `after` or `when`"),
                _ => {}
            }
        }
        self.when.iter().for_each(|condition| condition.review(walk));
        walk.steps(&self.steps);
    }
}

/// A trigger's wait ends with its scope.
const FOREVER: Duration = Duration::from_secs(100 * 366 * 86_400);

fn phases_of(strategy: Strategy) -> &'static [Phase] {
    use Phase::*;
    match strategy {
        Strategy::InPlace => &[Preflight, Drained, LeadershipMoved, Stopped, Started, Ready, RolledBack],
        Strategy::Replace => &[
            Preflight,
            Provisioned,
            Joined,
            Promoted,
            Started,
            Ready,
            LeadershipMoved,
            Drained,
            MemberRemoved,
            Stopped,
            Deleted,
        ],
    }
}

impl AtPhase {
    async fn comes(&self, cue: &Cue, mut arrivals: mpsc::UnboundedReceiver<Arrival>) -> Option<Arrival> {
        loop {
            let arrival = arrivals.recv().await?;
            let is_meant = || async {
                self.node.is_none()
                    || cue.resolve(self.node.as_slice()).await.is_ok_and(|nodes| nodes.contains(&arrival.node))
            };
            if arrival.phase == self.phase && is_meant().await {
                return Some(arrival);
            }
        }
    }
}
