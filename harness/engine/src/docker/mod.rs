//! Containers, networks and volumes, through the engine's API alone.

mod image_container;
mod limits;
mod network;
mod owner;
mod privilege;
mod relay;
mod sandbox;
mod sweep;

use std::time::Duration;

use anyhow::{Context, Result};
use testcontainers::bollard::Docker;
use testcontainers::bollard::errors::Error;
use testcontainers::core::client::docker_client_instance;

use rollproof_agent::wait::within;
use rollproof_core::text::cause;

pub use image_container::{ImageContainerSpec, NodeImageOptions};
pub use network::Traffic;
pub use relay::Relay;
pub use sandbox::{ContainerSpec, Disk, Ownership, Sandbox, Stdio};
pub use sweep::RunState;

/// On every container, network and volume of a run, with the run's id. Clean-up needs no other state.
pub const RUN_LABEL: &str = "rollproof.run";

#[derive(Clone)]
pub struct Engine {
    pub docker: Docker,
}

impl Engine {
    pub async fn connect() -> Result<Self> {
        let reach = async {
            // On a task of its own, because testcontainers panics on some incomplete TLS settings.
            let docker = tokio::spawn(docker_client_instance()).await.context("its TLS settings are incomplete")??;
            anyhow::Ok(docker.negotiate_version().await?)
        };
        let docker = within(Duration::from_secs(15), reach).await.map_err(|error| {
            let host = std::env::var("DOCKER_HOST").map_or("the default socket".to_owned(), |host| format!("DOCKER_HOST={host}"));
            anyhow::anyhow!(
                "no container engine answers at {host}: {}\n  help: start Docker and check that `docker info` works for this user",
                cause(&error)
            )
        })?;
        Ok(Self { docker })
    }

    pub async fn processors(&self) -> Result<usize> {
        let info = self.docker.info().await.context("the engine does not say how many processors it has")?;
        Ok(info.ncpu.and_then(|count| count.try_into().ok()).unwrap_or(1))
    }

    /// `None` if the engine does not have it.
    pub async fn image_id(&self, name: &str) -> Option<String> {
        self.docker.inspect_image(name).await.ok()?.id
    }

    /// Such as `20.10.24, API 1.41, 2 CPUs, 23.5 GiB`.
    pub async fn describe(&self) -> Result<String> {
        let (version, info) = tokio::try_join!(self.docker.version(), self.docker.info())?;
        Ok(format!(
            "{}, API {}, {} CPUs, {:.1} GiB",
            version.version.unwrap_or_default(),
            version.api_version.unwrap_or_default(),
            info.ncpu.unwrap_or_default(),
            info.mem_total.unwrap_or_default() as f64 / f64::from(1 << 30)
        ))
    }
}

fn status_of(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}
