//! One HTTP/2 connection that is used for as long as it lasts, as Kubernetes' own clients do. Where the server
//! offers only HTTP/1.1, they keep a connection for each request in flight, and so does this.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use tokio::sync::{Mutex, watch};

use rollproof_core::history::{Protocol, Refusal};

use super::client::Tls;
use super::connect::{Transport, connect, speaks_http2};
use super::{Call, Client, Exchange, Server};

/// client-go's health check: a ping after 30 s of silence, and 15 s for the answer.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

pub struct KeptConnection {
    client: Client,
    server: Server,
    current: watch::Sender<Option<OpenConnection>>,
    lacks_http2: AtomicBool,
    idle: Mutex<Vec<Http1Connection>>,
}

enum Opened {
    Http2(OpenConnection),
    Http1(Http1Connection),
}

struct Http1Connection {
    tls: Arc<Tls>,
    sender: http1::SendRequest<Full<Bytes>>,
    peer: Option<CertificateDer<'static>>,
    was_idle: bool,
}

impl Http1Connection {
    async fn on(
        stream: impl Transport + 'static,
        tls: Arc<Tls>,
        peer: Option<CertificateDer<'static>>,
    ) -> Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { tls, sender, peer, was_idle: false })
    }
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
        Self { client, server, current: watch::Sender::new(None), lacks_http2: false.into(), idle: Mutex::default() }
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
        let open = match self.open(None).await? {
            Opened::Http2(open) => open,
            Opened::Http1(open) => return self.exchange_over_http1(open, call, exchange).await,
        };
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
        let mut open = match self.open(Some(open.number)).await? {
            Opened::Http2(open) => open,
            Opened::Http1(open) => return self.exchange_over_http1(open, call, exchange).await,
        };
        exchange.sending(open.peer.clone());
        exchange.receive(open.sender.send_request(request()?).await?).await
    }

    /// As Go's client does, it sends a read again if the server has closed an idle connection under it.
    async fn exchange_over_http1(&self, mut open: Http1Connection, call: &Call, exchange: &mut Exchange) -> Result<()> {
        let request = || self.client.http1_request(&self.server, call);
        exchange.sending(open.peer.clone());
        let answer = match open.sender.try_send_request(request()?).await {
            Err(error) if open.was_idle && (error.message().is_some() || call.method.is_safe()) => {
                *exchange = Exchange::begin();
                let (stream, peer) = connect(&open.tls, Protocol::Http1, &self.server, None).await?;
                open = Http1Connection::on(stream, open.tls, peer).await?;
                exchange.sending(open.peer.clone());
                open.sender.send_request(request()?).await?
            }
            answer => answer.map_err(|error| error.into_error())?,
        };
        exchange.receive(answer).await?;
        if open.sender.ready().await.is_ok() {
            self.idle.lock().await.push(Http1Connection { was_idle: true, ..open });
        }
        Ok(())
    }

    async fn open(&self, refused: Option<u64>) -> Result<Opened> {
        let tls = self.client.tls();
        if self.lacks_http2.load(Ordering::Relaxed) {
            let mut idle = self.idle.lock().await;
            idle.retain(|open| open.sender.is_ready() && Arc::ptr_eq(&open.tls, &tls));
            if let Some(open) = idle.pop() {
                return Ok(Opened::Http1(open));
            }
            drop(idle);
            let (stream, peer) = connect(&tls, Protocol::Http1, &self.server, None).await?;
            return Ok(Opened::Http1(Http1Connection::on(stream, tls, peer).await?));
        }
        let is_usable = |open: &Option<OpenConnection>| {
            open.as_ref().is_some_and(|open| {
                !open.sender.is_closed() && Arc::ptr_eq(&open.tls, &tls) && Some(open.number) != refused
            })
        };
        let mut current = self.current.subscribe();
        let anothers = async { current.wait_for(is_usable).await.ok()?.clone() };
        // As in Go, each request without a connection dials, and all take the first that is made. A balancer may hold
        // one dial for a machine that has just gone, and the other requests must not wait behind it.
        let (stream, peer) = tokio::select! {
            biased;
            Some(open) = anothers => return Ok(Opened::Http2(open)),
            connected = connect(&tls, Protocol::Http2, &self.server, None) => connected?,
        };
        if !speaks_http2(&stream) {
            self.lacks_http2.store(true, Ordering::Relaxed);
            return Ok(Opened::Http1(Http1Connection::on(stream, tls, peer).await?));
        }
        let (sender, connection) = pinging().handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let mut open = OpenConnection { number: 0, tls: tls.clone(), sender, peer };
        self.current.send_modify(|current| {
            open.number = current.as_ref().map_or(0, |earlier| earlier.number + 1);
            *current = Some(open.clone());
        });
        Ok(Opened::Http2(open))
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::atomic::AtomicUsize;

    use futures::StreamExt;
    use hyper::Response;
    use hyper::service::service_fn;
    use rustls::pki_types::PrivateKeyDer;
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;

    use super::*;
    use crate::net::{Credentials, crypto};

    fn acceptor(protocol: &[u8]) -> TlsAcceptor {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let (chain, key) = (vec![own.cert.der().clone()], PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into()));
        let mut config = rustls::ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = vec![protocol.to_vec()];
        TlsAcceptor::from(Arc::new(config))
    }

    #[tokio::test]
    async fn a_dial_that_hangs_holds_up_no_request() {
        let (tls, listener) = (acceptor(b"h2"), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let client = Client::insecure_skip_verify(&Credentials::Anonymous).unwrap();
        let kept = KeptConnection::new(client, Server::at(listener.local_addr().unwrap()));
        let call = Call::get("/", Duration::from_secs(5));
        let later = async {
            let unanswered = listener.accept().await.unwrap();
            tokio::spawn(async move {
                let stream = TokioIo::new(tls.accept(listener.accept().await.unwrap().0).await.unwrap());
                let answer = service_fn(|_| async { Ok::<_, Infallible>(Response::new("ok".to_owned())) });
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                (server.serve_connection(stream, answer).await, unanswered)
            });
            kept.send(&call).await
        };
        let (first, second) = tokio::join!(kept.send(&call), later);
        assert!(first.has_status(200) && second.has_status(200), "{first:?} {second:?}");
        assert!(kept.send(&call).await.has_status(200));
    }

    #[tokio::test]
    async fn a_server_that_offers_only_http1_is_spoken_to_so_on_one_connection() {
        static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
        let (tls, listener) = (acceptor(b"http/1.1"), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let server = Server::at(listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                CONNECTIONS.fetch_add(1, Ordering::SeqCst);
                let answer = service_fn(|_| async { Ok::<_, Infallible>(Response::new("ok\n".to_owned())) });
                let stream = TokioIo::new(tls.accept(stream).await.unwrap());
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, answer));
            }
        });
        let (client, call) =
            (Client::insecure_skip_verify(&Credentials::Anonymous).unwrap(), Call::get("/", PING_AFTER));
        let kept = KeptConnection::new(client.clone(), server.clone());
        for _ in 0..3 {
            assert!(kept.send(&call).await.has_status(200));
        }
        assert_eq!(CONNECTIONS.load(Ordering::SeqCst), 1);
        let mut stream = client.stream(&server, Protocol::Http2, &call).await.unwrap();
        assert_eq!(stream.lines.next().await.unwrap().unwrap(), "ok");
    }
}
