//! Carries the engine's API over a socket, TCP, TLS or ssh.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use anyhow::{Context, Result, bail};
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use rollproof_agent::net::{SkipVerify, crypto};

use super::endpoint::{Address, Tls};
use super::ssh;

const REQUEST_SECONDS: u64 = 120;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

struct Stream(Box<dyn Duplex>);

/// Asks nothing of the engine yet.
pub fn client(address: &Address) -> Result<Docker> {
    let tls = match address {
        Address::Tcp { tls: Some(tls), .. } => Some(TlsConnector::from(Arc::new(tls_config(tls)?))),
        _ => None,
    };
    // Only ssh takes long enough to connect for a pool to be worth the chance of a stale connection.
    let idle = if matches!(address, Address::Ssh { .. }) { 16 } else { 0 };
    let address = address.clone();
    let connector = tower::service_fn(move |_| {
        let (address, tls) = (address.clone(), tls.clone());
        Box::pin(async move { connect(&address, tls).await.map(TokioIo::new) })
    });
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(idle).build(connector);
    let send = move |request: BollardRequest| {
        let answer = client.request(request);
        async move { Ok(answer.await?) }
    };
    Ok(Docker::connect_with_custom_transport(send, Some("http://localhost"), REQUEST_SECONDS, API_DEFAULT_VERSION)?)
}

/// Agrees on a version of the API, and has every request name it. bollard by itself drops it from the path.
pub async fn pin_version(docker: Docker) -> Result<Docker, bollard::errors::Error> {
    let docker = docker.negotiate_version().await?;
    let version = docker.client_version();
    Ok(docker.with_request_modifier(move |mut request| {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        if let Ok(uri) = format!("http://localhost/v{version}{path}").parse() {
            *request.uri_mut() = uri;
        }
        request
    }))
}

async fn connect(address: &Address, tls: Option<TlsConnector>) -> io::Result<Stream> {
    Ok(Stream(match address {
        Address::Unix(path) => Box::new(UnixStream::connect(path).await?),
        Address::Ssh { host, user, port, socket } => Box::new(
            ssh::connect(ssh::command(host, user.as_deref(), *port, socket.as_deref()))
                .await
                .map_err(|error| io::Error::other(format!("{error:#}")))?,
        ),
        Address::Tcp { host, port, .. } => {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => {
                    Box::new(tls.connect(ServerName::try_from(host.clone()).map_err(io::Error::other)?, stream).await?)
                }
                None => Box::new(stream),
            }
        }
    }))
}

fn tls_config(Tls { folder, verifies }: &Tls) -> Result<ClientConfig> {
    let [ca, certificate, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| folder.join(name));
    let unreadable = |path: &std::path::Path| format!("cannot read {}", path.display());
    let certificates = |path: &std::path::Path| {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .with_context(|| unreadable(path))
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto())).with_safe_default_protocol_versions()?;
    let builder = if *verifies {
        let mut roots = RootCertStore::empty();
        let trusted = if ca.exists() { certificates(&ca)? } else { rustls_native_certs::load_native_certs().certs };
        roots.add_parsable_certificates(trusted);
        builder.with_root_certificates(roots)
    } else {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(SkipVerify))
    };
    match (certificate.exists(), key.exists()) {
        (false, false) => Ok(builder.with_no_client_auth()),
        (true, true) => {
            let key = PrivateKeyDer::from_pem_file(&key).with_context(|| unreadable(&key))?;
            builder.with_client_auth_cert(certificates(&certificate)?, key).with_context(|| unreadable(&certificate))
        }
        _ => bail!("{} has only one of cert.pem and key.pem", folder.display()),
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
