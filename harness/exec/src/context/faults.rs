//! The faults that are in force, and what is recorded of each.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;

use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::Event;
use rollproof_core::text::cause;
use rollproof_core::value::Name;
use rollproof_scenario::fault::Lifetime;
use rollproof_scenario::step::{Action, Step};

use super::effect::ProofCheck;
use super::{Effect, StepContext};

const CHECK_PAUSE: Duration = Duration::from_millis(300);

pub struct ActiveFaults {
    recorder: Recorder,
    count: Cell<u32>,
    active: RefCell<Vec<ActiveFault>>,
    /// The ids of those that are proved.
    fired: RefCell<HashSet<Name>>,
}

pub struct ActiveFault {
    step: String,
    name: String,
    pub id: Option<Name>,
    is_harmless: bool,
    effect: Effect,
}

impl ActiveFaults {
    pub fn new(recorder: Recorder) -> Self {
        Self { recorder, count: Cell::new(0), active: RefCell::default(), fired: RefCell::default() }
    }

    pub fn has_fired(&self, id: &Name) -> bool {
        self.fired.borrow().contains(id)
    }

    /// Leadership that was moved is no fault to recover from.
    pub fn are_all_undone(&self) -> bool {
        self.active.borrow().iter().all(|active| active.is_harmless)
    }

    fn prove(&self, step: String, id: Option<Name>, proof: String) {
        self.fired.borrow_mut().extend(id);
        self.recorder.record(Event::FaultProved { step, proof });
    }

    /// A fault that cannot be injected has missed, and the steps go on. Only a failure to undo one is an error.
    pub async fn inject(
        &self,
        step: &Step,
        lifetime: Lifetime,
        ctx: &StepContext,
        inject: impl AsyncFnOnce(&mut Effect) -> Result<()>,
    ) -> Result<()> {
        self.count.update(|count| count + 1);
        self.fired.borrow_mut().retain(|id| Some(id) != ctx.id.as_ref());
        let (name, length) = (step.name().to_owned(), step.length.map(|length| length.0));
        let (is_harmless, step) = (matches!(step.action, Action::EtcdMoveLeader(_)), ctx.path.clone());
        let mut effect = Effect::numbered(self.count.get());
        if let Err(error) = inject(&mut effect).await {
            self.recorder.record(Event::FaultMissed { step, name, why: cause(&error) });
            return effect.undo().await.context("cannot take back what it had done");
        }
        let (nodes, lasts) = (effect.nodes.clone(), lifetime != Lifetime::Irreversible);
        let components = effect.components.clone();
        self.recorder.record(Event::FaultBegan { step: step.clone(), name: name.clone(), nodes, components, lasts });
        if effect.proof_check.is_none() {
            self.settle(step.clone(), name.clone(), ctx.id.clone(), effect.proof());
        }
        if lasts {
            self.active.borrow_mut().push(ActiveFault {
                step,
                name: name.clone(),
                id: ctx.id.clone(),
                is_harmless,
                effect,
            });
        }
        match (length, lifetime) {
            (Some(length), _) => {
                ctx.begin_waiting(&format!("{name} is in force"), length);
                tokio::time::sleep(length).await;
            }
            (None, Lifetime::Momentary) => {}
            (None, _) => return Ok(()),
        }
        self.heal(|active| active.step == ctx.path).await
    }

    /// Undoes the faults that are `meant`, the latest first.
    pub async fn heal(&self, meant: impl Fn(&ActiveFault) -> bool) -> Result<()> {
        let healed: Vec<_> = self.active.borrow_mut().extract_if(.., |active| meant(active)).collect();
        let mut result = Ok(());
        for mut active in healed.into_iter().rev() {
            self.last_check(&mut active).await;
            let undone = active.effect.undo().await;
            self.recorder.record(Event::FaultHealed { step: active.step, error: undone.as_ref().err().map(cause) });
            result = result.and(undone.with_context(|| format!("cannot undo {}", active.name)));
        }
        result
    }

    /// Never returns. A proof is taken as soon as it is there, since it goes with a node that crashes or is deleted.
    pub async fn poll_proofs(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(CHECK_PAUSE).await;
            let awaited = |active: &ActiveFault| Some((active.step.clone(), active.effect.proof_check.clone()?));
            let awaited: Vec<_> = self.active.borrow().iter().filter_map(awaited).collect();
            let check = |(step, proof_check): (String, ProofCheck)| async move {
                let proof = proof_check().await.ok()?;
                let mut all = self.active.borrow_mut();
                let active = all.iter_mut().find(|active| active.step == step)?;
                active.effect.proof_check.take()?;
                self.prove(step, active.id.clone(), proof);
                Some(())
            };
            join_all(awaited.into_iter().map(check)).await;
        }
    }

    /// Settles the proofs of the faults that were never healed.
    pub async fn close(&self) {
        for mut active in self.active.take() {
            self.last_check(&mut active).await;
        }
    }

    async fn last_check(&self, active: &mut ActiveFault) {
        let Some(proof_check) = active.effect.proof_check.take() else { return };
        self.settle(active.step.clone(), active.name.clone(), active.id.clone(), proof_check().await);
    }

    fn settle(&self, step: String, name: String, id: Option<Name>, proof: Result<String>) {
        match proof {
            Ok(proof) => self.prove(step, id, proof),
            Err(error) => self.recorder.record(Event::FaultMissed { step, name, why: cause(&error) }),
        }
    }
}
