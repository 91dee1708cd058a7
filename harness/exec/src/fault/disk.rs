//! Faults on a node's disk.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_cluster::node::{DISK, shell};
use rollproof_core::text::{brief, count};
use rollproof_scenario::fault::disk::{Calls, Fill, Stall};

use super::Inject;
use crate::context::{ClusterContext, Effect};

/// strace holds each call as it enters the kernel. `-P` limits that to the files that the process has open on the disk.
/// A process that has been killed cannot end while strace holds a thread of it, so the loop then ends strace.
const STALL: &str = "pid=$1 calls=$2 micros=$3 trace=$4 disk=$5; set --
    for file in $(readlink /proc/$pid/fd/* | grep \"^$disk/\"); do set -- \"$@\" -P \"$file\"; done
    [ $# -gt 0 ] || { echo 'it has no file open on the disk'; exit 1; }
    setsid strace -f -s 0 -p $pid -o $trace -e signal=none -e trace=$calls -e inject=$calls:delay_enter=$micros \"$@\" \\
      >$trace.err 2>&1 &
    setsid sh -c 'while grep -qs ^State:.[^Z] /proc/$0/status; do
      ! grep -Eqs \"^(ShdPnd:.*[13579bdf]..$|State:.Z)\" /proc/$1/status || kill -KILL $0; sleep 0.1
    done' $! $pid >/dev/null 2>&1 &";

const RELEASE: &str = "pkill -INT -f \"^strace .* -o $1 \" || true
    timeout 10 sh -c 'while pgrep -f \"^strace .* -o $0 \"; do sleep 0.02; done' \"$1\"";

/// strace's limit is far above any run's length.
const UNTIL_HEALED: Duration = Duration::from_secs(1_000_000);

#[async_trait(?Send)]
impl Inject for Stall {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        effect.nodes = ctx.nodes(&self.nodes.node).await?;
        let calls = match self.calls {
            Calls::Fsync => "fsync,fdatasync",
            Calls::Writes => "write,pwrite64,writev,pwritev",
        };
        let (trace, micros) = (format!("/tmp/{}", effect.key()), self.by.map_or(UNTIL_HEALED, |by| by.0).as_micros());
        let hosts = effect.nodes.iter().map(|node| ctx.cluster.nodes.get(*node)).collect::<Result<Vec<_>>>()?;
        for host in &hosts {
            let pid = host
                .process(*self.component)
                .pid
                .with_context(|| format!("{} runs no {}", host.name, *self.component))?;
            host.run(STALL, &[&pid.to_string(), calls, &micros.to_string(), &trace, DISK]).await?;
            let (owner, release) = (host.clone(), shell(RELEASE, &[&trace]));
            effect.undone_by(async move { owner.request_if_up(release).await });
            let attached = || async {
                let said = host.run("cat \"$1.err\"", &[&trace]).await?;
                ensure!(said.contains("attached"), "strace did not attach: {}", brief(&said, 200));
                Ok(())
            };
            until(Duration::from_secs(10), attached).await?;
        }
        effect.awaits_proof(move || {
            let (hosts, trace) = (hosts.clone(), trace.clone());
            async move {
                let mut held = 0;
                for host in &hosts {
                    let calls = host.run("head -n 1000 \"$1\"", &[&trace]).await?;
                    ensure!(calls.contains('('), "the process on {} made no such call", host.name);
                    held += calls.lines().filter(|line| line.contains('(')).count();
                }
                Ok(format!("strace has held {}", count(held, "call")))
            }
        });
        Ok(())
    }
}

/// fallocate is quick, and dd takes what has been freed since.
const FILL: &str = "fallocate -l \"$(df --output=avail -B1 \"$2\" | tail -n 1)\" \"$1\" || true
    dd if=/dev/zero bs=4k status=none >>\"$1\" 2>/dev/null || true
    stat -c %s \"$1\"; [ \"$(df --output=avail -k \"$2\" | tail -n 1)\" -lt 64 ]";

#[async_trait(?Send)]
impl Inject for Fill {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        effect.nodes = ctx.nodes(&self.0.node).await?;
        let file = format!("{DISK}/{}.filler", effect.key());
        for name in effect.nodes.clone() {
            let node = ctx.cluster.nodes.get(name)?;
            let (owner, remove) = (node.clone(), shell("rm -f \"$1\"", &[&file]));
            effect.undone_by(async move { owner.request_now_or_at_boot(remove).await });
            let bytes = node.run(FILL, &[&file, DISK]).await.context("the disk is not full")?;
            effect.proved(format!(
                "the disk of {name} is full after {} more bytes",
                bytes.lines().last().unwrap_or_default()
            ));
        }
        Ok(())
    }
}
