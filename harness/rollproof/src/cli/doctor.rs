//! `rollproof doctor`.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use rollproof_agent::wait::within;
use rollproof_core::text::count;
use rollproof_engine::docker::{RunState, Sandbox, Traffic};
use rollproof_engine::image::cache_dir;
use rollproof_judge::report::table;

use super::session::Session;
use super::{Failure, Output, Status};
use crate::run::{Environment, new_id};

/// The base image, two Kubernetes releases and etcd, with room to unpack them.
const CACHE_NEEDS: u64 = 2 << 30;

#[derive(serde::Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
}

pub fn doctor(output: Output) -> Result<Status, Failure> {
    let mut checks = vec![("cache", cache())];
    match Session::open(true) {
        Err(error) => checks.push(("engine", Err(error))),
        Ok(Session { runtime, environment }) => runtime.block_on(async {
            checks.push(("engine", async { environment.engine()?.describe().await }.await));
            checks.push(("network", network(&environment).await));
            checks.push(("base image", base_image(&environment).await));
            checks.push(("leftovers", leftovers(&environment).await));
        }),
    }
    let status = if checks.iter().all(|(_, result)| result.is_ok()) { Status::Held } else { Status::EnvironmentFailed };
    let checks = checks.into_iter().map(|(name, result)| Check {
        name,
        ok: result.is_ok(),
        detail: result.unwrap_or_else(|error| format!("{error:#}")),
    });
    let checks: Vec<_> = checks.collect();
    let row = |check: &Check| [check.name, if check.ok { "ok" } else { "FAILED" }, &check.detail].map(str::to_owned);
    output
        .show(&serde_json::json!({"checks": checks}), || table(["check", "result", "detail"], checks.iter().map(row)));
    Ok(status)
}

fn cache() -> Result<String> {
    let folder = cache_dir()?;
    let writable = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    writable.with_context(|| format!("cannot write to {}; set ROLLPROOF_CACHE to another folder", folder.display()))?;
    let disk = nix::sys::statvfs::statvfs(&folder)?;
    let free = disk.blocks_available() as f64 * disk.fragment_size() as f64;
    let detail = format!("{}, {:.1} GiB free", folder.display(), free / f64::from(1 << 30));
    if free < CACHE_NEEDS as f64 {
        bail!("{detail}; a first run needs about {} GiB", CACHE_NEEDS >> 30);
    }
    Ok(detail)
}

async fn network(environment: &Environment) -> Result<String> {
    let sandbox = Sandbox::new(environment.engine()?.clone(), new_id());
    let opened = within(Duration::from_secs(30), sandbox.open(Traffic::Nodes)).await;
    let way =
        if sandbox.is_directly_reachable() { "this machine is on them" } else { "runs reach them through a relay" };
    sandbox.remove().await?;
    opened.map(|()| format!("the engine makes private networks, and {way}"))
}

async fn base_image(environment: &Environment) -> Result<String> {
    let present = environment.images()?.base_image_present().await?;
    Ok(if present { "present" } else { "the first run builds it, from debian:trixie-slim or else with mmdebstrap" }
        .into())
}

async fn leftovers(environment: &Environment) -> Result<String> {
    Ok(match environment.engine()?.runs().await?.values().filter(|state| **state == RunState::Over).count() {
        0 => "none".to_owned(),
        over => format!("{} cut short; `rollproof clean` removes them", count(over, "run")),
    })
}
