//! Where a rollout announces its phases, and triggers wait for them.

use std::cell::{Cell, RefCell};

use tokio::sync::{mpsc, oneshot};

use rollproof_core::history::Phase;
use rollproof_core::node::NodeName;

/// A rollout has finished a phase. It goes on when this is dropped.
pub struct PhaseEvent {
    pub node: NodeName,
    pub phase: Phase,
    _release: oneshot::Sender<()>,
}

/// Where rollouts announce their phases.
#[derive(Default)]
pub struct Phases {
    listeners: RefCell<Vec<mpsc::UnboundedSender<PhaseEvent>>>,
    latest: Cell<Option<NodeName>>,
    held: RefCell<Option<PhaseEvent>>,
}

impl Phases {
    pub fn latest(&self) -> Option<NodeName> {
        self.latest.get()
    }

    pub fn listen(&self) -> mpsc::UnboundedReceiver<PhaseEvent> {
        let (listener, phase_events) = mpsc::unbounded_channel();
        self.listeners.borrow_mut().push(listener);
        phase_events
    }

    /// Returns the node that has got there. Its rollout never goes on.
    pub async fn pause_at(&self, node: Option<NodeName>, phase: Phase) -> NodeName {
        let mut phase_events = self.listen();
        while let Some(phase_event) = phase_events.recv().await {
            if phase_event.phase == phase && node.is_none_or(|node| node == phase_event.node) {
                return self.held.borrow_mut().insert(phase_event).node;
            }
        }
        std::future::pending().await
    }

    /// Triggers hear of it in the order in which they are written, each when the one before has dropped its event.
    pub async fn announce(&self, node: NodeName, phase: Phase) {
        self.latest.set(Some(node));
        self.listeners.borrow_mut().retain(|listener| !listener.is_closed());
        let listeners = self.listeners.borrow().clone();
        for listener in listeners {
            let (_release, released) = oneshot::channel();
            drop(listener.send(PhaseEvent { node, phase, _release }));
            let _ = released.await;
        }
    }
}
