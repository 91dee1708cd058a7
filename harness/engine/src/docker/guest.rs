//! Containers of foreign images. Each shares the network of a container of ours, its host, as in a pod.
//!
//! They are not made through testcontainers, which knows an image by its name and tag alone. The sweep removes them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use testcontainers::bollard::errors::Error;
use testcontainers::bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, Mount, MountVolumeOptions};
use testcontainers::bollard::query_parameters::{
    CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder, RemoveVolumeOptions,
};

use rollproof_agent::wait::within;
use rollproof_core::value::Privilege;

use super::sandbox::{CALL_DEADLINE, no_log, volume_mount};
use super::{Sandbox, Stdio, privilege, status_of};

pub struct GuestSpec {
    pub host: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub mounts: Vec<(String, String)>,
    /// Without this, it shares its host's processes too.
    pub machine: Option<NodeImageOptions>,
}

/// What a guest has that is a whole node.
pub struct NodeImageOptions {
    pub privileges: BTreeSet<Privilege>,
    /// Folders that outlive its container. Each starts with what the image has there.
    pub volumes: &'static [&'static str],
    /// Where it finds its host's disk.
    pub hosts_disk: &'static str,
}

impl Sandbox {
    pub fn guest_name(&self, host: &str) -> String {
        self.container_name(&guest_of(host))
    }

    fn guest_volume(&self, host: &str, path: &str) -> String {
        self.guest_name(host) + &path.replace('/', "-")
    }

    fn guest_config(&self, spec: &GuestSpec) -> HostConfig {
        let shared = Some(format!("container:{}", self.container_name(&spec.host)));
        let mut mounts: Vec<_> =
            spec.mounts.iter().cloned().map(|(name, path)| volume_mount(name, path, true)).collect();
        let mut config = HostConfig { network_mode: shared.clone(), log_config: Some(no_log()), ..Default::default() };
        if let Some(machine) = &spec.machine {
            privilege::grant(&machine.privileges, &mut config);
            config.init = Some(false);
            mounts.push(volume_mount(self.container_name(&spec.host), machine.hosts_disk.to_owned(), true));
            mounts.extend(machine.volumes.iter().map(|path| Mount {
                volume_options: Some(MountVolumeOptions { labels: Some(self.labels()), ..Default::default() }),
                ..volume_mount(self.guest_volume(&spec.host, path), path.to_string(), false)
            }));
        } else {
            config.pid_mode = shared;
        }
        HostConfig { mounts: Some(mounts), ..config }
    }

    /// One that was killed starts again with its files.
    pub async fn start_guest(&self, spec: GuestSpec) -> Result<Stdio> {
        let body = ContainerCreateBody {
            host_config: Some(self.guest_config(&spec)),
            image: Some(spec.image),
            entrypoint: Some(spec.command),
            env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            user: Some("0:0".into()),
            open_stdin: Some(true),
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
            labels: Some(self.labels()),
            ..Default::default()
        };
        let (docker, name) = (self.engine.docker.clone(), self.guest_name(&spec.host));
        let start = self.making.spawn(async move {
            let options = CreateContainerOptionsBuilder::new().name(&name).build();
            unless(409, docker.create_container(Some(options), body).await.map(drop))?;
            docker.start_container(&name, None).await
        });
        within(CALL_DEADLINE * 2, start).await?.with_context(|| format!("cannot start the image on {}", spec.host))?;
        self.attach(&guest_of(&spec.host)).await
    }

    pub async fn kill_guest(&self, host: &str) -> Result<()> {
        self.kill(&guest_of(host)).await
    }

    /// Removes its container, and these of its [`NodeImageOptions::volumes`].
    pub async fn discard_guest(&self, host: &str, volumes: &[&str]) -> Result<()> {
        let (docker, options) = (&self.engine.docker, RemoveContainerOptionsBuilder::new().force(true).v(true).build());
        let discard = async {
            unless(404, docker.remove_container(&self.guest_name(host), Some(options)).await)?;
            for path in volumes {
                unless(404, docker.remove_volume(&self.guest_volume(host, path), None::<RemoveVolumeOptions>).await)?;
            }
            anyhow::Ok(())
        };
        within(CALL_DEADLINE, discard).await
    }
}

fn unless(status: u16, result: Result<(), Error>) -> Result<(), Error> {
    result.or_else(|error| if status_of(&error) == Some(status) { Ok(()) } else { Err(error) })
}

fn guest_of(host: &str) -> String {
    format!("{host}_image")
}
