//! Ways to break a cluster. Each proves that it took effect, and says how it is undone.

pub mod balancer;
pub mod bootstrap;
pub mod clock;
pub mod connect;
pub mod detour;
pub mod disk;
pub mod files;
mod firewall;
mod ledger;
pub mod members;
pub mod network;
pub mod node;
pub mod process;
pub mod restart;
pub mod store;

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
pub use ledger::Ledger;

use crate::node::NodeName;
use crate::plan::Walk;
use crate::step::Cue;

/// How long a fault keeps asking a cluster that refuses, as etcd does for 5 s after any change of its members.
const PATIENCE: Duration = Duration::from_secs(60);

#[async_trait(?Send)]
pub trait Fault {
    fn review(&self, walk: &mut Walk);

    fn lasting(&self) -> Lasting {
        Lasting::UntilHealed
    }

    /// Adds to `effect` as it goes, so that a fault that fails halfway can be taken back.
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lasting {
    /// Until `for` has passed, or a `heal` step comes.
    UntilHealed,
    /// Undone at once, unless it has a `for`.
    Momentary,
    /// It leaves nothing that could be undone.
    Irreversible,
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
