//! Containers of node images and of controllers' images. Each shares the network of a base container, as in a pod.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, Mount};
use bollard::query_parameters::{CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder, RemoveVolumeOptions};

use rollproof_agent::wait::within;
use rollproof_core::value::Privilege;

use super::limits::NodeLimits;
use super::sandbox::{CALL_DEADLINE, NO_GRACE, no_log, volume_mount};
use super::{Sandbox, Stdio, privilege, unless};

pub struct ImageContainerSpec {
    pub hostname: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub mounts: Vec<(String, String)>,
    /// Without this, it shares the base container's process namespace too.
    pub node_image: Option<NodeImageOptions>,
}

/// What the container of a node image needs, beyond that of a controller's image.
pub struct NodeImageOptions {
    pub privileges: BTreeSet<Privilege>,
    /// Folders that outlive its container. Each starts with what the image has there.
    pub volumes: &'static [&'static str],
    /// Where it mounts the base container's disk.
    pub base_disk: &'static str,
}

impl Sandbox {
    pub fn image_container_name(&self, hostname: &str) -> String {
        self.container_name(&image_container_of(hostname))
    }

    fn image_container_volume(&self, hostname: &str, path: &str) -> String {
        self.image_container_name(hostname) + &path.replace('/', "-")
    }

    fn image_container_config(&self, spec: &ImageContainerSpec) -> HostConfig {
        let shared = Some(format!("container:{}", self.container_name(&spec.hostname)));
        let mut mounts: Vec<_> =
            spec.mounts.iter().cloned().map(|(name, path)| volume_mount(name, path, true)).collect();
        let mut config = HostConfig { network_mode: shared.clone(), log_config: Some(no_log()), ..Default::default() };
        if let Some(options) = &spec.node_image {
            privilege::grant(&options.privileges, self.host(), &mut config);
            config.init = Some(false);
            mounts.push(volume_mount(self.container_name(&spec.hostname), options.base_disk.to_owned(), true));
            mounts.extend(options.volumes.iter().map(|path| Mount {
                volume_options: None,
                ..volume_mount(self.image_container_volume(&spec.hostname, path), path.to_string(), false)
            }));
        } else {
            config.pid_mode = shared;
            // A packet socket would pass by the node's rule against connections to the host.
            config.cap_drop = Some(vec!["NET_RAW".to_owned()]);
        }
        HostConfig { mounts: Some(mounts), ..config }
    }

    /// One that was killed starts again with its files.
    pub async fn start_image_container(&self, spec: ImageContainerSpec) -> Result<Stdio> {
        let mut host = self.image_container_config(&spec);
        NodeLimits::on(self.host())?.apply(&mut host);
        for path in spec.node_image.iter().flat_map(|options| options.volumes) {
            let name = self.image_container_volume(&spec.hostname, path);
            within(CALL_DEADLINE, self.create_volume(&name, Default::default())).await?;
        }
        let body = ContainerCreateBody {
            host_config: Some(host),
            image: Some(spec.image),
            entrypoint: Some(spec.command),
            env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            user: Some("0:0".into()),
            open_stdin: Some(true),
            stop_timeout: NO_GRACE,
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
            labels: Some(self.labels()),
            ..Default::default()
        };
        let (docker, name) = (self.engine.docker.clone(), self.image_container_name(&spec.hostname));
        let start = self.creations.spawn(async move {
            let options = CreateContainerOptionsBuilder::new().name(&name).build();
            if docker.inspect_container(&name, None).await.is_err() {
                docker.create_container(Some(options), body).await?;
            }
            docker.start_container(&name, None).await
        });
        within(CALL_DEADLINE * 2, start)
            .await?
            .with_context(|| format!("cannot start the image on {}", spec.hostname))?;
        self.attach(&image_container_of(&spec.hostname)).await
    }

    pub async fn kill_image_container(&self, hostname: &str) -> Result<()> {
        self.kill(&image_container_of(hostname)).await
    }

    /// Removes its container, and these of its [`NodeImageOptions::volumes`].
    pub async fn discard_image_container(&self, hostname: &str, volumes: &[&str]) -> Result<()> {
        let (docker, options) = (&self.engine.docker, RemoveContainerOptionsBuilder::new().force(true).v(true).build());
        let discard = async {
            unless(404, docker.remove_container(&self.image_container_name(hostname), Some(options)).await)?;
            for path in volumes {
                unless(
                    404,
                    docker
                        .remove_volume(&self.image_container_volume(hostname, path), None::<RemoveVolumeOptions>)
                        .await,
                )?;
            }
            anyhow::Ok(())
        };
        within(CALL_DEADLINE, discard).await
    }
}

fn image_container_of(hostname: &str) -> String {
    format!("{hostname}_image")
}
