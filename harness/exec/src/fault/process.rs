//! Faults that end, signal or freeze a process.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};

use rollproof_agent::protocol::{AgentRequest, ProcessCommand, Reply};
use rollproof_agent::wait::until;
use rollproof_cluster::node::Node;
use rollproof_core::component::Component;
use rollproof_core::node::Slot;
use rollproof_core::value::Signal;
use rollproof_scenario::fault::process::{KeepDown, Kill, Pause, Processes, SendSignal, Terminate};

use super::Inject;
use crate::context::{ClusterContext, Effect};

pub async fn slots_of(processes: &Processes, ctx: &ClusterContext, effect: &mut Effect) -> Result<Vec<Slot>> {
    effect.nodes = ctx.nodes(&processes.node).await?;
    effect.components = processes.component.iter().map(|component| **component).collect();
    let mut slots = Vec::new();
    for name in &effect.nodes {
        let node = ctx.cluster.nodes.get(*name)?;
        let is_meant = |slot: &Slot| match &processes.component[..] {
            [] => node.is_started(slot.component),
            named => named.iter().any(|component| **component == slot.component),
        };
        let on_node: Vec<_> = ctx.cluster.nodes.slots_on(*name).into_iter().filter(is_meant).collect();
        ensure!(!on_node.is_empty(), "{name} runs no such component");
        slots.extend(on_node);
    }
    Ok(slots)
}

/// Ends them all at once, and keeps them down until the fault is undone.
async fn hold_all_down(
    processes: &Processes,
    ctx: &ClusterContext,
    effect: &mut Effect,
    grace: Duration,
    must_run: bool,
) -> Result<()> {
    let slots = slots_of(processes, ctx, effect).await?;
    hold_down(ctx, effect, &slots, grace, must_run).await
}

pub async fn hold_down(
    ctx: &ClusterContext,
    effect: &mut Effect,
    slots: &[Slot],
    grace: Duration,
    must_run: bool,
) -> Result<()> {
    let key = &effect.key();
    let hold = |slot: Slot| async move {
        let node = ctx.cluster.nodes.get(slot.node)?;
        anyhow::Ok((
            node.request_persistent(key, AgentRequest::Process(slot.component, ProcessCommand::Hold(grace))).await?,
            node,
        ))
    };
    let (mut result, held) = (Ok(()), futures::future::join_all(slots.iter().copied().map(hold)).await);
    for (slot, held) in slots.iter().copied().zip(held) {
        result = result.and(held.and_then(|(reply, node)| {
            let key = effect.key();
            effect.undone_by(async move {
                node.cancel_persistent(&key, [AgentRequest::Process(slot.component, ProcessCommand::Release)]).await
            });
            match reply {
                Reply::Exited(exit) => effect.proved(format!("{slot} exited with {exit}")),
                _ if must_run => bail!("{slot} was not running"),
                _ => effect.proved(format!("{slot} was down, and cannot start")),
            }
            Ok(())
        }));
    }
    result
}

#[async_trait(?Send)]
impl Inject for Kill {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        hold_all_down(&self.0, ctx, effect, Duration::ZERO, true).await
    }
}

#[async_trait(?Send)]
impl Inject for Terminate {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        hold_all_down(&self.processes, ctx, effect, self.grace.0, true).await
    }
}

#[async_trait(?Send)]
impl Inject for KeepDown {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        hold_all_down(&self.processes, ctx, effect, self.grace.0, false).await
    }
}

async fn signal(node: &Node, component: Component, signal: Signal) -> Result<u32> {
    match node.request(AgentRequest::Process(component, ProcessCommand::Signal(signal))).await.context(component)? {
        Reply::Pid(pid) => Ok(pid),
        _ => bail!("the agent of {} did not say what became of the process", node.name),
    }
}

#[async_trait(?Send)]
impl Inject for SendSignal {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        for slot in slots_of(&self.processes, ctx, effect).await? {
            let pid = signal(&*ctx.cluster.nodes.get(slot.node)?, slot.component, *self.signal).await?;
            effect.proved(format!("{slot}, process {pid}, got {}", *self.signal));
        }
        Ok(())
    }
}

pub async fn freeze(ctx: &ClusterContext, effect: &mut Effect, slot: Slot) -> Result<()> {
    let node = ctx.cluster.nodes.get(slot.node)?;
    let pid = signal(&node, slot.component, Signal(SIGSTOP)).await?;
    node.count_freeze(slot.component, 1);
    let thawed = node.clone();
    effect.undone_by(async move {
        // One that has been killed since needs no thawing.
        if thawed.process(slot.component).pid == Some(pid) {
            thawed.count_freeze(slot.component, -1);
            if !thawed.is_frozen(slot.component) {
                signal(&thawed, slot.component, Signal(SIGCONT)).await?;
            }
        }
        Ok(())
    });
    let is_stopped = || async { node.run("grep -i '^State:.T' /proc/$1/status", &[&pid.to_string()]).await };
    until(Duration::from_secs(5), is_stopped).await.with_context(|| format!("{slot} did not stop"))?;
    effect.proved(format!("the kernel has {slot} as stopped"));
    Ok(())
}

#[async_trait(?Send)]
impl Inject for Pause {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        for slot in slots_of(&self.0, ctx, effect).await? {
            freeze(ctx, effect, slot).await?;
        }
        Ok(())
    }
}
