//! Builds the base image from Debian's own image.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bollard::query_parameters::BuildImageOptions;
use bollard::{Docker, body_full};
use futures::TryStreamExt;
use tokio::time::timeout;

use super::{Recipe, has_image};
use crate::image::pull::pull;
use crate::image::upload::Contents;
use crate::image::{apt, setting, tool};

pub const PARENT: &str = "debian:trixie-slim";
pub const TEXT: &str = include_str!("../../../../../images/base/Dockerfile");

const BUILD_DEADLINE: Duration = Duration::from_secs(20 * 60);
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "no_proxy"];

pub async fn build(docker: &Docker, recipe: Recipe) -> Result<()> {
    if !has_image(docker, PARENT).await? {
        pull(docker, PARENT).await?;
    }
    let mut context = Contents::new(Vec::new());
    context.add_bytes("Dockerfile", TEXT.as_bytes())?;
    context.add_bytes("packages.txt", recipe.packages.as_bytes())?;
    // Debian's image has none, and a mirror may be https, with an authority that only the host knows.
    context.add_bytes("ca.crt", host_authorities().as_bytes())?;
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

fn host_authorities() -> String {
    let certificates = rustls_native_certs::load_native_certs().certs;
    pem::encode_many(&Vec::from_iter(certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec()))))
}

/// apt reads the proxy variables in lower case only.
fn arguments() -> HashMap<String, String> {
    let proxies = PROXY_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), setting(name).or_else(|| setting(&name.to_uppercase()))?)));
    proxies.chain(apt::chosen_mirror().map(|mirror| ("DEBIAN_MIRROR".to_owned(), mirror))).collect()
}
