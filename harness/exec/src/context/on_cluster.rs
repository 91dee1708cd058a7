//! The context of a step that acts on nodes, and the nodes that its targets mean.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::logs::LogCursor;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Name, Target};
use rollproof_core::yaml::At;

use super::StepContext;

#[derive(Clone)]
pub struct ClusterContext {
    pub step: StepContext,
    pub cluster: Arc<Cluster>,
}

impl Deref for ClusterContext {
    type Target = StepContext;

    fn deref(&self) -> &StepContext {
        &self.step
    }
}

impl ClusterContext {
    pub fn with_logs_since(&self, logs_since: LogCursor) -> Self {
        Self { step: StepContext { logs_since, ..self.step.clone() }, cluster: self.cluster.clone() }
    }

    /// With log lines counting from the start of that step, if one is named.
    pub fn since(&self, step: Option<&At<Name>>) -> Result<Self> {
        let Some(step) = step else { return Ok(self.clone()) };
        let logs = self.runner.logs_by_step.borrow().get(&step.value).cloned();
        Ok(self.with_logs_since(logs.with_context(|| format!("`{}` has not begun", step.value))?))
    }

    /// The etcd member that a step names, or else the leader.
    pub async fn member(&self, target: Option<&At<Target>>) -> Result<NodeName> {
        self.node(target.unwrap_or(&Target::EtcdLeader.into())).await
    }

    /// The nodes that `targets` mean at this moment.
    pub async fn resolve(&self, targets: &[At<Target>]) -> Result<Vec<NodeName>> {
        let mut nodes = Vec::new();
        for target in targets {
            let found = match &target.value {
                Target::Upgrading => {
                    vec![self.upgrading.or(self.runner.phases.latest()).context("no node is being upgraded")?]
                }
                Target::OfStep(id) => {
                    let known = self.runner.targets.borrow().get(id).cloned();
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

    pub async fn node(&self, target: &At<Target>) -> Result<NodeName> {
        match self.nodes(std::slice::from_ref(target)).await?[..] {
            [node] => Ok(node),
            _ => bail!("`{}` is more than one node", target.value),
        }
    }
}
