//! One HTTP/2 connection that is used for as long as it lasts, as Kubernetes' own clients do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use tokio::sync::Mutex;

use rollproof_core::history::{Protocol, Refusal};

use super::client::Tls;
use super::connect::connect;
use super::{Call, Client, Exchange, Server};

/// client-go's health check: a ping after 30 s of silence, and 15 s for the answer.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

pub struct KeptConnection {
    client: Client,
    server: Server,
    current: Mutex<Option<OpenConnection>>,
}

#[derive(Clone)]
struct OpenConnection {
    /// Counts the connections, so that of many requests that find one closed, only the first replaces it.
    number: u64,
    /// An apiserver refuses each request on a connection whose certificate has run out.
    tls: Arc<Tls>,
    sender: SendRequest<Full<Bytes>>,
    peer: Option<CertificateDer<'static>>,
}

impl KeptConnection {
    pub fn new(client: Client, server: Server) -> Self {
        Self { client, server, current: Mutex::new(None) }
    }

    pub async fn send(&self, call: &Call) -> Exchange {
        let mut exchange = Exchange::begin();
        if let Ok(Err(error)) = tokio::time::timeout(call.timeout, self.exchange(call, &mut exchange)).await {
            exchange.fail(&error);
        }
        exchange
    }

    async fn exchange(&self, call: &Call, exchange: &mut Exchange) -> Result<()> {
        let request = || self.client.request(&self.server.url(&call.path), call);
        let open = self.open(None).await?;
        exchange.sending(open.peer.clone());
        let refusal = match open.sender.clone().try_send_request(request()?).await {
            Err(error) if error.message().is_some() || is_unprocessed(error.error()) => Refusal::GoAway,
            answer => {
                exchange.receive(answer.map_err(|error| error.into_error())?).await?;
                if !says_shutting_down(exchange) {
                    return Ok(());
                }
                Refusal::ShuttingDown
            }
        };
        *exchange = Exchange { resent: Some(refusal), ..Exchange::begin() };
        let mut open = self.open(Some(open.number)).await?;
        exchange.sending(open.peer.clone());
        exchange.receive(open.sender.send_request(request()?).await?).await
    }

    async fn open(&self, refused: Option<u64>) -> Result<OpenConnection> {
        let (mut current, tls) = (self.current.lock().await, self.client.tls());
        let is_usable = |open: &&OpenConnection| !open.sender.is_closed() && Arc::ptr_eq(&open.tls, &tls);
        if let Some(open) = current.as_ref().filter(is_usable).filter(|open| Some(open.number) != refused) {
            return Ok(open.clone());
        }
        let (stream, peer) = connect(&tls, Protocol::Http2, &self.server, None).await?;
        let (sender, connection) = pinging().handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let number = current.as_ref().map_or(0, |open| open.number + 1);
        Ok(current.insert(OpenConnection { number, tls, sender, peer }).clone())
    }
}

pub(super) fn pinging() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_while_idle(true);
    builder.keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_TIMEOUT);
    builder
}

/// A graceful GOAWAY names the last request that the server took. The protocol says that later ones did not happen.
fn is_unprocessed(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|source| source.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| cause.is_go_away() && cause.is_remote() && cause.reason() == Some(h2::Reason::NO_ERROR))
}

fn says_shutting_down(exchange: &Exchange) -> bool {
    exchange.has_status(503)
        && exchange.retry_after.is_some()
        && String::from_utf8_lossy(&exchange.body).contains("apiserver is shutting down")
}
