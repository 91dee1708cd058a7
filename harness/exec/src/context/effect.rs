//! What a fault leaves: its proof, or a way to look for one, and how to undo it.

use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;

/// Looks for the proof. An error says what it saw instead.
pub(super) type ProofCheck = Rc<dyn Fn() -> LocalBoxFuture<'static, Result<String>>>;

#[derive(Default)]
pub struct Effect {
    /// Counts the run's faults from 1.
    pub number: u32,
    pub nodes: Vec<NodeName>,
    /// Empty if it acts on whole nodes.
    pub components: Vec<Component>,
    proofs: Vec<String>,
    pub(super) proof_check: Option<ProofCheck>,
    pub(super) undo: Vec<LocalBoxFuture<'static, Result<()>>>,
}

impl Effect {
    pub(super) fn numbered(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    /// A name for whatever it leaves in a node.
    pub fn key(&self) -> String {
        format!("fault{}", self.number)
    }

    pub fn proved(&mut self, proof: impl Into<String>) {
        self.proofs.push(proof.into());
    }

    pub(super) fn proof(&self) -> Result<String> {
        ensure!(self.proofs.iter().any(|proof| !proof.is_empty()), "nothing shows that it took effect");
        Ok(self.proofs.join("; "))
    }

    /// For a proof that comes later, such as a packet. `check` is retried until it succeeds, or the fault ends.
    pub fn awaits_proof<F: Future<Output = Result<String>> + 'static>(&mut self, check: impl Fn() -> F + 'static) {
        self.proof_check = Some(Rc::new(move || check().boxed_local()));
    }

    /// Undo actions run in reverse order.
    pub fn undone_by(&mut self, undo: impl Future<Output = Result<()>> + 'static) {
        self.undo.push(undo.boxed_local());
    }

    pub(super) async fn undo(&mut self) -> Result<()> {
        let mut result = Ok(());
        while let Some(undo) = self.undo.pop() {
            result = result.and(undo.await);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_is_no_proof() {
        let mut effect = Effect::default();
        assert!(effect.proof().is_err());
        effect.proved("");
        assert!(effect.proof().is_err());
        effect.proved("it exited");
        assert!(effect.proof().unwrap().contains("it exited"));
    }
}
