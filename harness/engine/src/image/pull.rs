//! Pulls an image as the user's `docker pull` would, and tries again while the registry is busy.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::Docker;
use bollard::auth::DockerCredentials;
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;
use tokio::time::{sleep, timeout};

use rollproof_agent::wait::within;

use super::{ENGINE_DEADLINE, login};

const FIRST_ANSWER_DEADLINE: Duration = Duration::from_secs(45);
const PAUSES: [u64; 5] = [2, 4, 8, 16, 32];
/// The engine passes on a registry's failure as text, with a status of its own.
const PASSING: [&str; 8] = [
    "toomanyrequests",
    "too many requests",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "gateway timeout",
    "unexpected eof",
    "connection reset",
];

pub async fn pull(docker: &Docker, name: &str) -> Result<()> {
    // Without a tag, the engine would pull them all.
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    let name = if has_tag { name.to_owned() } else { format!("{name}:latest") };
    // A public image needs no login, so a broken one matters only if the pull fails.
    let login = login::credentials(&name).await;
    let mut pauses = PAUSES.into_iter().map(Duration::from_secs);
    loop {
        let pulled = within(ENGINE_DEADLINE, attempt(docker, &name, login.as_ref().ok().cloned().flatten())).await;
        let Err(error) = pulled else { return Ok(()) };
        let Some(pause) = pauses.next().filter(|_| may_pass(&format!("{error:#}"))) else {
            return Err(match login {
                Ok(_) => error,
                Err(unusable) => error.context(format!("pulled without a login ({unusable:#})")),
            });
        };
        tracing::info!("pulling {name} again in {}: {error:#}", humantime::format_duration(pause));
        sleep(pause).await;
    }
}

async fn attempt(docker: &Docker, name: &str, login: Option<DockerCredentials>) -> Result<()> {
    let options = CreateImageOptions { from_image: Some(name.to_owned()), ..Default::default() };
    let mut reports = pin!(docker.create_image(Some(options), None, login));
    timeout(FIRST_ANSWER_DEADLINE, reports.try_next()).await.context("no registry answers")??;
    Ok(reports.try_for_each(|_| async { Ok(()) }).await?)
}

fn may_pass(error: &str) -> bool {
    let error = error.to_lowercase();
    // Docker Hub counts pulls over six hours.
    PASSING.iter().any(|words| error.contains(words)) && !error.contains("pull rate limit")
}
