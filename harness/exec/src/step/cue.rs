//! Where and when one step is performed.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::logs::LogCursor;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Name, Target};
use rollproof_core::yaml::At;

use super::Director;
use super::trigger::Arrival;

#[derive(Clone)]
pub struct Cue {
    pub director: Rc<Director>,
    pub cluster: Arc<Cluster>,
    /// Such as `2.fault-1.3`.
    pub path: String,
    pub id: Option<Name>,
    /// From when the step before this one began, since that step may have caused the line that this one waits for.
    pub logs_since: LogCursor,
    /// The node whose phase set this step off.
    pub(super) upgrading: Option<NodeName>,
    /// While this is there, the rollout holds still.
    pub(super) arrival: Rc<RefCell<Option<Arrival>>>,
}

impl Cue {
    pub(super) fn first(director: Rc<Director>) -> Self {
        let cluster = director.cluster.clone();
        let logs_since = cluster.logs.ends().borrow().clone();
        Self { director, cluster, path: String::new(), id: None, logs_since, upgrading: None, arrival: Rc::default() }
    }

    pub(super) fn part(&self, name: impl Display) -> Self {
        let path = if self.path.is_empty() { name.to_string() } else { format!("{}.{name}", self.path) };
        Self { path, id: None, ..self.clone() }
    }

    /// With log lines counting from the start of that step, if one is named.
    pub(super) fn since(self, step: Option<&At<Name>>) -> Result<Self> {
        let Some(step) = step else { return Ok(self) };
        let logs = self.director.logs_by_step.borrow().get(&step.value).cloned();
        Ok(Self { logs_since: logs.with_context(|| format!("`{}` has not begun", step.value))?, ..self })
    }

    /// The etcd member that a step names, or else the leader.
    pub async fn member(&self, target: Option<&At<Target>>) -> Result<NodeName> {
        self.node(target.unwrap_or(&Target::EtcdLeader.into())).await
    }

    /// Says that this step now waits for up to `limit`, and lets a rollout that held still for it go on.
    pub fn begin_waiting(&self, what: &str, limit: Duration) {
        self.arrival.take();
        self.director.audience.waiting(what, limit);
    }

    /// The nodes that `targets` mean at this moment.
    pub async fn resolve(&self, targets: &[At<Target>]) -> Result<Vec<NodeName>> {
        let mut nodes = Vec::new();
        for target in targets {
            let found = match &target.value {
                Target::Upgrading => {
                    vec![self.upgrading.or(self.director.phases.latest()).context("no node is being upgraded")?]
                }
                Target::OfStep(id) => {
                    let known = self.director.targets.borrow().get(id).cloned();
                    known.with_context(|| format!("the step `{id}` has not acted on any node"))?
                }
                other => self.cluster.resolve(other).await?,
            };
            nodes.extend(found.into_iter().filter(|node| !nodes.contains(node)).collect::<Vec<_>>());
        }
        Ok(nodes)
    }

    /// As [`Self::resolve`], for the nodes that this step acts on.
    pub async fn nodes(&self, targets: &[At<Target>]) -> Result<Vec<NodeName>> {
        let nodes = self.resolve(targets).await?;
        self.acts_on(&nodes);
        Ok(nodes)
    }

    pub fn acts_on(&self, nodes: &[NodeName]) {
        self.director.targets.borrow_mut().extend(self.id.clone().map(|id| (id, nodes.to_vec())));
    }

    pub async fn node(&self, target: &At<Target>) -> Result<NodeName> {
        match self.nodes(std::slice::from_ref(target)).await?[..] {
            [node] => Ok(node),
            _ => bail!("`{}` is more than one node", target.value),
        }
    }
}
