//! Downloads that retry, resume, and are kept only with the right checksum.

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use reqwest::header::{RANGE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url};

use rollproof_agent::net::install_crypto;
use rollproof_core::text::{count, seconds};

use super::cache::{cannot_write, part_of};
use super::checksum::{self, WrongChecksum};
use super::progress::DownloadBars;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const STALL_DEADLINE: Duration = Duration::from_secs(30);
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(45 * 60);
/// In a row. An attempt that gets further than all before it starts the count again.
const FRUITLESS_ATTEMPTS: u32 = 4;
/// Of a server that says it is busy. With pauses that double, that is two minutes.
const BUSY_ATTEMPTS: u32 = 9;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 500 });
/// Far more than a list of checksums or a components file needs.
const TEXT_LIMIT: usize = 16 << 20;

/// Why an attempt failed, by whether another could go better.
enum Failure {
    Unreachable(anyhow::Error),
    Transient(anyhow::Error),
    /// With its `Retry-After`.
    Busy(anyhow::Error, Duration),
    Permanent(anyhow::Error),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Unreachable } else { Self::Transient };
        kind(anyhow!("{}", anyhow::Error::from(error).root_cause()))
    }
}

pub struct Downloader {
    progress: DownloadBars,
    /// How many attempts in a row may fail to connect.
    patience: u32,
}

impl Downloader {
    pub fn new(progress: DownloadBars) -> Self {
        Self { progress, patience: FRUITLESS_ATTEMPTS }
    }

    /// For a question that a machine without a network asks on every run. A server that can be reached is asked again as usual.
    pub fn impatient(progress: DownloadBars) -> Self {
        Self { progress, patience: 1 }
    }

    /// Makes `path` hold the file with this checksum. The caller holds a lock that covers `path`.
    pub async fn file(&self, url: &Url, sha256: &str, path: &Path, title: &str) -> Result<()> {
        if checksum::matches(path, sha256).await {
            return Ok(());
        }
        let client = client_for(url)?;
        let bar = self.progress.bar(format!("downloading {title}"));
        let part = part_of(path);
        // What an earlier run left may itself be the damage, so that earns one more go from the start.
        let mut inherited = part.exists();
        loop {
            with_retries(url, self.patience, || length_of(&part), || append(&client, url, &part, &bar)).await?;
            let found = checksum::of_file(&part).await?;
            if found == sha256 {
                return fs::rename(&part, path).with_context(|| cannot_write(path));
            }
            fs::remove_file(&part).with_context(|| cannot_write(&part))?;
            if !std::mem::take(&mut inherited) {
                bail!(WrongChecksum { url: shown(url), expected: sha256.to_owned(), found });
            }
        }
    }

    /// A text that has no checksum, such as a list of checksums.
    pub async fn text(&self, url: &Url) -> Result<String> {
        let client = client_for(url)?;
        let read = || async {
            let mut response = successful(client.get(url.clone()).send().await?)?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > TEXT_LIMIT {
                    return Err(Failure::Permanent(anyhow!("it has over {} MiB", TEXT_LIMIT >> 20)));
                }
            }
            Ok(String::from_utf8_lossy(&body).into_owned())
        };
        with_retries(url, self.patience, || 0, read).await
    }
}

async fn with_retries<T, F>(url: &Url, patience: u32, received: impl Fn() -> u64, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, Failure>>,
{
    let attempts = async {
        let mut furthest = received();
        let mut fruitless = 0;
        loop {
            let (error, most, asked) = match attempt().await {
                Ok(value) => return Ok(value),
                Err(Failure::Permanent(error)) => return Err(error),
                Err(Failure::Unreachable(error)) => (error, patience, Duration::ZERO),
                Err(Failure::Transient(error)) => (error, FRUITLESS_ATTEMPTS, Duration::ZERO),
                Err(Failure::Busy(error, asked)) if asked > LONGEST_RETRY_AFTER => {
                    bail!("{error}, and asks to wait {}", seconds(asked))
                }
                Err(Failure::Busy(error, asked)) => (error, BUSY_ATTEMPTS, asked),
            };
            fruitless = if received() > furthest { 0 } else { fruitless + 1 };
            furthest = furthest.max(received());
            if fruitless >= most {
                bail!("{error} (tried {})", count(fruitless as usize, "time"));
            }
            tracing::debug!("trying {} again after: {error}", shown(url));
            tokio::time::sleep(asked.max(FIRST_PAUSE * 2_u32.pow(fruitless.saturating_sub(1)))).await;
        }
    };
    tokio::time::timeout(DOWNLOAD_DEADLINE, attempts)
        .await
        .unwrap_or_else(|_| Err(anyhow!("not done after {}", humantime::format_duration(DOWNLOAD_DEADLINE))))
        .with_context(|| format!("cannot download {}", shown(url)))
}

/// Asks for what `part` still lacks.
async fn append(client: &Client, url: &Url, part: &Path, bar: &ProgressBar) -> Result<(), Failure> {
    let present = length_of(part);
    let mut request = client.get(url.clone());
    if present > 0 {
        request = request.header(RANGE, format!("bytes={present}-"));
    }
    let response = request.send().await?;
    if present > 0 && response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        // There is no more to come. The checksum tells whether the file is right.
        return Ok(());
    }
    let mut response = successful(response)?;
    let kept = if response.status() == StatusCode::PARTIAL_CONTENT { present } else { 0 };

    // Written on this thread, so that no write can land after a cancelled run has let go of its lock.
    let unwritable = |error| Failure::Permanent(anyhow::Error::new(error).context(cannot_write(part)));
    let mut file = File::options().create(true).append(true).open(part).map_err(unwritable)?;
    file.set_len(kept).map_err(unwritable)?;
    if let Some(rest) = response.content_length() {
        bar.set_length(kept.saturating_add(rest));
    }
    bar.set_position(kept);
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk).map_err(unwritable)?;
        bar.inc(chunk.len() as u64);
    }
    Ok(())
}

fn successful(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let error = anyhow!("the server answered {status}");
    let asked = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
    // GitHub also answers 403 when it limits the rate.
    Err(if asked.is_some() || status == StatusCode::TOO_MANY_REQUESTS {
        Failure::Busy(error, asked.unwrap_or_default())
    } else if status == StatusCode::REQUEST_TIMEOUT || status.is_server_error() {
        Failure::Transient(error)
    } else {
        Failure::Permanent(error)
    })
}

/// Seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.parse().map(Duration::from_secs).ok().or_else(|| httpdate::parse_http_date(text).ok().map(until))
}

/// Built for each download, so that a warm run never loads the certificate store.
fn client_for(url: &Url) -> Result<Client> {
    // This fails only when a provider is installed already, which is as good.
    install_crypto();
    let builder = Client::builder()
        .user_agent(concat!("rollproof/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_DEADLINE)
        .read_timeout(STALL_DEADLINE);
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    builder.build().context("cannot set up downloads; check the system's CA certificates and the proxy variables")
}

/// A proxy cannot reach a mirror on this machine's loopback.
fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Without a mirror's password, which must not reach a CI log.
fn shown(url: &Url) -> String {
    let mut url = url.clone();
    let _ = url.set_password(None);
    let _ = url.set_username("");
    url.into()
}

fn length_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}
