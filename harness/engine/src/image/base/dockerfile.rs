//! Builds the base image from Debian's own image.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
use testcontainers::bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use testcontainers::bollard::{Docker, body_full};
use tokio::time::timeout;

use super::{Recipe, has_image};
use crate::image::upload::Contents;
use crate::image::{apt, setting, tool};

pub const PARENT: &str = "debian:trixie-slim";
pub const TEXT: &str = include_str!("../../../../../images/base/Dockerfile");

const PULL_STALL_DEADLINE: Duration = Duration::from_secs(45);
const PULL_DEADLINE: Duration = Duration::from_secs(15 * 60);
const BUILD_DEADLINE: Duration = Duration::from_secs(20 * 60);
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "no_proxy"];

pub async fn build(docker: &Docker, recipe: Recipe) -> Result<()> {
    if !has_image(docker, PARENT).await? {
        timeout(PULL_DEADLINE, pull(docker)).await.context("the pull took too long")??;
    }
    let mut context = Contents::new(Vec::new());
    context.add_bytes("Dockerfile", TEXT.as_bytes())?;
    context.add_bytes("packages.txt", recipe.packages.as_bytes())?;
    let options = BuildImageOptions {
        dockerfile: "Dockerfile".to_owned(),
        t: Some(recipe.name()),
        buildargs: Some(arguments()),
        rm: true,
        forcerm: true,
        ..Default::default()
    };
    let mut output = String::new();
    let steps = docker.build_image(options, None, Some(body_full(context.finish()?.into()))).try_for_each(|step| {
        output.extend(step.stream);
        async { Ok(()) }
    });
    let cause = match timeout(BUILD_DEADLINE, steps).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("not done after {}", humantime::format_duration(BUILD_DEADLINE)),
    };
    Err(anyhow!("{cause}\n{}", tool::tail(&output)))
}

async fn pull(docker: &Docker) -> Result<()> {
    let options = CreateImageOptions { from_image: Some(PARENT.to_owned()), ..Default::default() };
    let mut reports = pin!(docker.create_image(Some(options), None, None));
    while timeout(PULL_STALL_DEADLINE, reports.try_next()).await.context("no registry answers")??.is_some() {}
    Ok(())
}

/// apt reads the proxy variables in lower case only.
fn arguments() -> HashMap<String, String> {
    let proxies = PROXY_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), setting(name).or_else(|| setting(&name.to_uppercase()))?)));
    proxies.chain(apt::chosen_mirror().map(|mirror| ("DEBIAN_MIRROR".to_owned(), mirror))).collect()
}
