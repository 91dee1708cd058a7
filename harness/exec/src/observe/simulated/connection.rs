//! One connection for many requests at once, which moves on to the next apiserver when its own fails.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;

use rollproof_agent::net::{Call, Client, Exchange, KeptConnection, Stream};
use rollproof_capture::api::Apiserver;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{Outcome, Protocol};
use rollproof_core::node::NodeName;

pub struct Connection {
    cluster: Arc<Cluster>,
    client: Client,
    /// With the node that it goes to, or last went to.
    current: Mutex<(NodeName, Option<Arc<KeptConnection>>)>,
}

impl Connection {
    pub fn new(cluster: &Arc<Cluster>) -> Result<Self> {
        Ok(Self {
            cluster: cluster.clone(),
            client: cluster.copy_client()?,
            current: Mutex::new((NodeName::Balancer, None)),
        })
    }

    pub fn recorder(&self) -> &Recorder {
        &self.cluster.recorder
    }

    fn current(&self) -> (NodeName, Arc<KeptConnection>) {
        let (node, connection) = &mut *self.current.lock();
        let connection = connection.get_or_insert_with(|| {
            let running = self.cluster.nodes.running(Component::Apiserver);
            *node = *running.iter().find(|other| **other > *node).or(running.first()).unwrap_or(node);
            Arc::new(KeptConnection::new(self.client.clone(), self.cluster.network.api(*node)))
        });
        (*node, connection.clone())
    }

    fn give_up(&self, failed: &Arc<KeptConnection>) {
        self.current.lock().1.take_if(|current| Arc::ptr_eq(current, failed));
    }

    pub async fn watch(&self, call: &Call) -> Result<Stream> {
        let (node, connection) = self.current();
        let opened = self.client.stream(&self.cluster.network.api(node), Protocol::Http2, call).await;
        opened.inspect_err(|_| self.give_up(&connection))
    }
}

#[async_trait]
impl Apiserver for Connection {
    async fn send(&self, call: &Call) -> Exchange {
        let (_, connection) = self.current();
        let answer = connection.send(call).await;
        if !matches!(answer.outcome, Outcome::Status(..=500)) {
            self.give_up(&connection);
        }
        answer
    }
}
