//! A small HTTPS server that answers as a scenario's `serve` step says, for webhooks and aggregated APIs.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::protocol::Stub;
use crate::value::Route;

/// What an aborted answer promises beyond what it sends.
const MISSING_BYTES: usize = 1 << 20;
/// hyper drops what it has not flushed when a body fails.
const FLUSH: Duration = Duration::from_millis(50);

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

pub async fn open(Stub { port, cert, key, routes }: Stub) -> Result<impl Future<Output = ()>> {
    let (cert, key) =
        (CertificateDer::from_pem_slice(cert.as_bytes())?, PrivateKeyDer::from_pem_slice(key.as_bytes())?);
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(crate::net::crypto()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![cert], key)?;
    let (tls, routes) = (TlsAcceptor::from(Arc::new(config)), Arc::new(routes));
    let listener =
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await.with_context(|| format!("cannot listen on {port}"))?;
    Ok(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let (tls, routes) = (tls.clone(), routes.clone());
            connections.spawn(async move {
                let service = hyper::service::service_fn(|request| answer(&routes, request));
                anyhow::Ok(
                    http1::Builder::new().serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?,
                )
            });
        }
    })
}

async fn answer(routes: &[Route], request: Request<Incoming>) -> http::Result<Response<Body>> {
    let Some(route) = routes.iter().find(|route| request.uri().path().starts_with(&route.path)) else {
        return Response::builder().status(404).body(StreamBody::new(stream::empty().boxed()));
    };
    sleep(route.delay.0).await;
    let body = Bytes::from(route.body.bytes());
    let length = body.len() + if route.abort { MISSING_BYTES } else { 0 };
    let abort = stream::iter(route.abort.then_some(())).then(|()| async {
        sleep(FLUSH).await;
        Err(io::ErrorKind::ConnectionAborted.into())
    });
    let frames = stream::iter([Ok(Frame::data(body))]).chain(abort).boxed();
    let head = Response::builder().status(route.status.0).header(CONTENT_TYPE, "application/json");
    head.header(CONTENT_LENGTH, length).body(StreamBody::new(frames))
}
