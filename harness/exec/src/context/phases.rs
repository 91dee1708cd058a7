//! Where a rollout announces its phases, and triggers wait for them.

use std::cell::{Cell, RefCell};

use tokio::sync::{mpsc, oneshot};

use rollproof_core::history::Phase;
use rollproof_core::node::NodeName;

/// A rollout has finished a phase. It goes on when this is dropped.
pub struct Arrival {
    pub node: NodeName,
    pub phase: Phase,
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

    pub fn listen(&self) -> mpsc::UnboundedReceiver<Arrival> {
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
