//! A run's private network.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use testcontainers::bollard::Docker;
use testcontainers::bollard::models::{
    EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkConnectRequest, NetworkCreateRequest,
    NetworkDisconnectRequest,
};

use super::status_of;

const ATTEMPTS: usize = 10;

/// What a network must carry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    Nodes,
    /// The engine drops, on an internal network, each packet with an address from outside its subnet. So this one is not
    /// internal. It has no address translation, and its nodes no working default route.
    NodesAndPods,
}

#[derive(Clone, Debug)]
pub struct Network {
    name: String,
    base: Ipv4Addr,
}

impl Network {
    /// The engine gives fixed addresses only on a subnet that was asked for by name, but only the engine knows which
    /// subnets are free of the host's routes. So it chooses one, and we ask for that one again.
    pub async fn create(
        docker: &Docker,
        name: String,
        labels: HashMap<String, String>,
        traffic: Traffic,
    ) -> Result<Self> {
        let request = |subnet: Option<String>| NetworkCreateRequest {
            name: name.clone(),
            // Nothing in the cluster can reach beyond the host, and no port is published.
            internal: Some(traffic == Traffic::Nodes),
            // The rules that keep a node from the host itself are for IPv4.
            enable_ipv6: Some(false),
            options: Some([("com.docker.network.bridge.enable_ip_masquerade".into(), "false".into())].into()),
            labels: Some(labels.clone()),
            ipam: subnet.map(|subnet| Ipam {
                config: Some(vec![IpamConfig { subnet: Some(subnet), ..Default::default() }]),
                ..Default::default()
            }),
            ..Default::default()
        };
        for _ in 0..ATTEMPTS {
            docker
                .create_network(request(None))
                .await
                .context("cannot create a network; `rollproof clean` may free one")?;
            let configs = docker.inspect_network(&name, None).await?.ipam.and_then(|ipam| ipam.config);
            let subnets = configs.into_iter().flatten().filter_map(|config| config.subnet);
            let (subnet, base) = subnets.filter_map(|subnet| Some((subnet.clone(), base_of(&subnet)?))).next().context(
                "the engine chose a subnet of fewer than 256 addresses; set `size: 24` in its `default-address-pools`",
            )?;
            docker.remove_network(&name).await?;
            match docker.create_network(request(Some(subnet))).await {
                Ok(_) => return Ok(Self { name, base }),
                // Another run took it in between.
                Err(error)
                    if matches!(status_of(&error), Some(400 | 403 | 500)) && error.to_string().contains("overlap") => {}
                Err(error) => return Err(error).context("cannot create a network"),
            }
        }
        bail!("other programs took the chosen subnet {ATTEMPTS} times in a row")
    }

    /// Whether this machine is the network's gateway. If not, its addresses lead to whatever else goes by them.
    pub fn is_directly_reachable(&self) -> bool {
        // Beside a remote engine there may be a local one, with the same subnets.
        let is_remote = std::env::var("DOCKER_HOST").is_ok_and(|host| !host.is_empty() && !host.starts_with("unix:"));
        !is_remote && std::net::UdpSocket::bind((self.address(1), 0)).is_ok()
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.base.to_bits() | u32::from(host))
    }

    /// Moves a container that was started with no network onto this one.
    pub async fn adopt(&self, docker: &Docker, container: &str, host: u8) -> Result<()> {
        let container = container.to_owned();
        docker
            .disconnect_network("none", NetworkDisconnectRequest { container: container.clone(), force: None })
            .await?;
        let address = EndpointIpamConfig { ipv4_address: Some(self.address(host).to_string()), ..Default::default() };
        let endpoint_config = Some(EndpointSettings { ipam_config: Some(address), ..Default::default() });
        Ok(docker.connect_network(&self.name, NetworkConnectRequest { container, endpoint_config }).await?)
    }
}

fn base_of(subnet: &str) -> Option<Ipv4Addr> {
    let (base, prefix) = subnet.split_once('/')?;
    base.parse().ok().filter(|_| prefix.parse::<u8>().is_ok_and(|prefix| prefix <= 24))
}
