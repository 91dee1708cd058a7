//! Ways to break a cluster. Each proves that it took effect, and says how it is undone.

mod balancer;
mod bootstrap;
mod clock;
mod connect;
mod detour;
mod disk;
mod files;
mod firewall;
mod ledger;
mod members;
mod network;
mod node;
mod process;
mod restart;
mod store;

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use rollproof_core::node::NodeName;
use rollproof_scenario::fault::FaultSettings;

use crate::step::Cue;

pub use ledger::Ledger;

/// How long a fault keeps asking a cluster that refuses, as etcd does for 5 s after any change of its members.
const PATIENCE: Duration = Duration::from_secs(60);

#[async_trait(?Send)]
pub trait Fault: FaultSettings {
    /// Adds to `effect` as it goes, so that a fault that fails halfway can be taken back.
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()>;
}

/// Looks for the proof. An error says what it saw instead.
type Witness = Rc<dyn Fn() -> LocalBoxFuture<'static, Result<String>>>;

#[derive(Default)]
pub struct Effect {
    /// Counts the run's faults from 1.
    number: u32,
    nodes: Vec<NodeName>,
    proofs: Vec<String>,
    witness: Option<Witness>,
    undo: Vec<LocalBoxFuture<'static, Result<()>>>,
}

impl Effect {
    /// A name for whatever it leaves in a node.
    fn key(&self) -> String {
        format!("fault{}", self.number)
    }

    fn proved(&mut self, proof: impl Into<String>) {
        self.proofs.push(proof.into());
    }

    /// For a proof that comes later, such as a packet. `look` is asked until it succeeds, or the fault ends.
    fn awaits_proof<F: Future<Output = Result<String>> + 'static>(&mut self, look: impl Fn() -> F + 'static) {
        self.witness = Some(Rc::new(move || look().boxed_local()));
    }

    /// They are done last first.
    fn undone_by(&mut self, undo: impl Future<Output = Result<()>> + 'static) {
        self.undo.push(undo.boxed_local());
    }

    async fn undo(&mut self) -> Result<()> {
        let mut result = Ok(());
        while let Some(undo) = self.undo.pop() {
            result = result.and(undo.await);
        }
        result
    }
}
