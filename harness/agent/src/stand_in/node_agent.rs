//! Probes its node's components over verified TLS, on the node's clock, and tells whoever connects to its socket.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use clap::Args;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;

use rollproof_core::text::cause;

use crate::net::{Call, Client, Credentials, Server};

const PERIOD: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Settings {
    #[arg(long)]
    socket: PathBuf,
    #[arg(long = "probe", value_name = "NAME,PORT,CA_FILE")]
    probes: Vec<Probe>,
}

#[derive(Clone)]
struct Probe {
    name: String,
    port: u16,
    authority: PathBuf,
}

impl FromStr for Probe {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let [name, port, authority] = text.splitn(3, ',').collect::<Vec<_>>()[..] else {
            anyhow::bail!("it needs three parts")
        };
        Ok(Self { name: name.into(), port: port.parse()?, authority: authority.into() })
    }
}

#[derive(Serialize, Deserialize)]
pub struct NodeReport {
    /// Seconds since 1970.
    pub time: u64,
    /// Why each probe that fails does so, by its name.
    pub failures: BTreeMap<String, String>,
}

impl Probe {
    async fn run(&self) -> Result<()> {
        let authority =
            std::fs::read_to_string(&self.authority).with_context(|| self.authority.display().to_string())?;
        let client = Client::new(&authority, &Credentials::Anonymous)?;
        client
            .once(&Server::at((Ipv4Addr::LOCALHOST, self.port)), &Call::get("/healthz", TIMEOUT))
            .await
            .text()
            .map(drop)
    }
}

async fn report(probes: Vec<Probe>) -> NodeReport {
    let failure = async |probe: &Probe| Some((probe.name.clone(), cause(&probe.run().await.err()?)));
    let failures = join_all(probes.iter().map(&failure)).await.into_iter().flatten().collect();
    NodeReport { failures, time: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() }
}

pub async fn run(Settings { socket, probes }: Settings) -> Result<()> {
    let _ = std::fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket)?;
    let (mut ticks, mut asked) = (tokio::time::interval(PERIOD), futures::stream::FuturesUnordered::new());
    loop {
        let asker = tokio::select! {
            accepted = listener.accept() => Some(accepted?.0),
            _ = ticks.tick() => None,
            Some(()) = futures::StreamExt::next(&mut asked) => continue,
        };
        let probes = probes.clone();
        asked.push(async move {
            let report = report(probes).await;
            report.failures.iter().for_each(|(name, why)| tracing::warn!("the probe of {name} fails: {why}"));
            if let Some(mut asker) = asker {
                let _ = asker.write_all(&serde_json::to_vec(&report).unwrap_or_default()).await;
            }
        });
    }
}
