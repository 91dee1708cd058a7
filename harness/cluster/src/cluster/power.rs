//! Turning nodes off and on, and taking them away.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};

use rollproof_core::history::Event;
use rollproof_core::node::NodeName;
use rollproof_engine::docker::ContainerSpec;

use super::link::Link;
use super::{Cluster, node};

/// An idle container that keeps a node's disk, which is in memory, mounted while the node is down.
pub struct DiskKeeper {
    hostname: String,
    _heartbeat: Link,
}

impl Cluster {
    /// Kills the node's container. Its disk survives for as long as the keeper does.
    pub async fn crash(&self, name: NodeName) -> Result<DiskKeeper> {
        ensure!(self.node(name)?.is_up(), "{name} is down already");
        let hostname = format!("{name}-disk");
        let idle = ContainerSpec {
            hostname: hostname.clone(),
            host: None,
            powers: BTreeSet::new(),
            ..node::container(self, name)
        };
        let keeper = DiskKeeper { hostname, _heartbeat: Link::new(self.sandbox.start(idle).await?, |_| {}) };
        self.node(name)?.go_down(self, self.sandbox.kill(&name.to_string())).await?;
        self.recorder.record(Event::NodeDown { node: name });
        Ok(keeper)
    }

    /// Boots a node that crashed, unless it has been deleted since.
    pub async fn power_on(&self, name: NodeName, keeper: DiskKeeper) -> Result<()> {
        if let Some(node) = self.node(name).ok().filter(|node| !node.is_up()) {
            let boot = async { node.come_up(self, self.sandbox.revive(&name.to_string()).await?).await };
            self.or_abandon(boot.await).await;
            self.recorder.record(Event::NodeUp { node: name });
        }
        self.sandbox.discard(&keeper.hostname).await
    }

    /// Removes the node's container, and with it all that it stored. The cluster still counts it as one of its nodes.
    pub async fn destroy(&self, name: NodeName) -> Result<()> {
        self.discard(name).await?;
        self.recorder.record(Event::NodeDown { node: name });
        Ok(())
    }

    pub async fn delete_node(&self, name: NodeName) -> Result<()> {
        self.discard(name).await?;
        self.forget(name);
        Ok(())
    }

    /// Forgets a node that is cut off, and ends its processes. Its container stays, since one that is gone would make
    /// its neighbours' kernels report that it cannot be reached.
    pub async fn forsake(&self, name: NodeName) -> Result<()> {
        let node = self.node(name)?;
        for slot in name.slots() {
            self.stop(slot, Duration::ZERO).await?;
        }
        self.forsaken.lock().push(node);
        self.forget(name);
        Ok(())
    }

    async fn discard(&self, name: NodeName) -> Result<()> {
        let hostname = name.to_string();
        let discard = async {
            if let Some(provisioner) = self.provisioner_of(name) {
                self.sandbox.discard_guest(&hostname, provisioner.machine().volumes).await?;
            }
            self.sandbox.discard(&hostname).await
        };
        self.node(name)?.go_down(self, discard).await
    }

    fn forget(&self, name: NodeName) {
        self.nodes.lock().remove(&name);
        self.layout.lock().remove(name);
        self.recorder.record(Event::NodeRemoved { node: name });
    }
}
