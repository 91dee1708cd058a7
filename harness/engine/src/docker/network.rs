//! A run's private network.

use std::collections::HashMap;
use std::net::{Ipv4Addr, UdpSocket};

use anyhow::{Context, Result, bail};
use bollard::models::{EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest, NetworkingConfig};

use super::{Engine, EngineKind, status_of};
use crate::environment::setting;

const FORCE_RELAY: &str = "ROLLPROOF_RELAY";
/// How Docker and Podman say that a subnet is taken.
const TAKEN: [&str; 2] = ["overlap", "already used"];
const ATTEMPTS: usize = 10;

/// What a network must carry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    Nodes,
    /// Docker drops, on an internal network, each packet with an address from outside its subnet. So there this one is
    /// not internal. It has no address translation, and its nodes no working default route.
    NodesAndPods,
}

#[derive(Clone, Debug)]
pub struct Network {
    pub name: String,
    bridge: String,
    base: Ipv4Addr,
}

impl Network {
    /// The engine gives fixed addresses only on a subnet that was asked for by name, but only the engine knows which
    /// subnets are free of the host's routes. So it chooses one, and we ask for that one again.
    pub async fn create(
        Engine { docker, host, .. }: &Engine,
        run: &str,
        labels: HashMap<String, String>,
        traffic: Traffic,
    ) -> Result<Self> {
        // Firewalls that make room for Docker go by the `br-`.
        let (name, bridge) = (format!("rollproof-{run}"), format!("br-rp{run}"));
        let options = [("enable_ip_masquerade", "false"), ("name", &bridge)]
            .map(|(option, value)| (format!("com.docker.network.bridge.{option}"), value.to_owned()));
        let request = |subnet: Option<String>| NetworkCreateRequest {
            name: name.clone(),
            // Nothing in the cluster can reach beyond the host, and no port is published.
            internal: Some(traffic == Traffic::Nodes || host.kind == EngineKind::Podman),
            // The rules that keep a node from the host itself are for IPv4.
            enable_ipv6: Some(false),
            options: Some(options.clone().into()),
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
                Ok(_) => return Ok(Self { name, bridge, base }),
                // Another run took it in between.
                Err(error)
                    if status_of(&error).is_some() && TAKEN.iter().any(|words| error.to_string().contains(words)) => {}
                Err(error) => return Err(error).context("cannot create a network"),
            }
        }
        bail!("other programs took the chosen subnet {ATTEMPTS} times in a row")
    }

    /// Whether this machine has the network's bridge, and routes to it. If not, its addresses lead to whatever else goes
    /// by them: another engine's containers, or a VPN.
    pub fn is_directly_reachable(&self) -> bool {
        // Connecting a UDP socket chooses a route, and sends nothing.
        let source = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))
            .and_then(|socket| socket.connect((self.address(2), 9)).and_then(|()| socket.local_addr()));
        setting(FORCE_RELAY).is_none_or(|value| value == "0")
            && nix::net::if_::if_nametoindex(self.bridge.as_str()).is_ok()
            && source.is_ok_and(|source| source.ip() == self.address(1))
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.base.to_bits() | u32::from(host))
    }

    /// What gives a new container this address.
    pub fn place(&self, host: u8) -> NetworkingConfig {
        let address = EndpointIpamConfig { ipv4_address: Some(self.address(host).to_string()), ..Default::default() };
        let endpoint = EndpointSettings { ipam_config: Some(address), ..Default::default() };
        NetworkingConfig { endpoints_config: Some([(self.name.clone(), endpoint)].into()) }
    }
}

fn base_of(subnet: &str) -> Option<Ipv4Addr> {
    let (base, prefix) = subnet.split_once('/')?;
    base.parse().ok().filter(|_| prefix.parse::<u8>().is_ok_and(|prefix| prefix <= 24))
}
