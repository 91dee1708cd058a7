//! A small HTTPS server that answers as a scenario's `serve` step says, for webhooks and aggregated APIs.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use rollproof_core::component::Component;
use rollproof_core::text::list;
use rollproof_core::value::{Review, Route};

use super::Reports;
use crate::net::crypto;
use crate::protocol::{Report, Stub};

const LARGEST_REQUEST: usize = 64 << 20;
/// What an aborted answer promises beyond what it sends.
const MISSING_BYTES: usize = 1 << 20;
/// hyper drops what it has not flushed when a body fails.
const FLUSH: Duration = Duration::from_millis(50);

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

pub async fn open(Stub { port, cert, key, routes }: Stub, reports: Reports) -> Result<impl Future<Output = ()>> {
    let (cert, key) =
        (CertificateDer::from_pem_slice(cert.as_bytes())?, PrivateKeyDer::from_pem_slice(key.as_bytes())?);
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(crypto()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![cert], key)?;
    let routes = routes.into_iter().map(|route| (route, AtomicU32::new(0))).collect();
    let (tls, stub) = (TlsAcceptor::from(Arc::new(config)), Arc::new(Server { port, routes, reports }));
    let listener =
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await.with_context(|| format!("cannot listen on {port}"))?;
    Ok(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let (tls, stub) = (tls.clone(), stub.clone());
            connections.spawn(async move {
                let service = hyper::service::service_fn(|request| answer(&stub, request));
                anyhow::Ok(
                    http1::Builder::new().serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?,
                )
            });
        }
    })
}

struct Server {
    port: u16,
    /// Each with the number of requests that it has been offered.
    routes: Vec<(Route, AtomicU32)>,
    reports: Reports,
}

/// The answer to an AdmissionReview or a ConversionReview.
fn reviewed(review: Review, patch: Option<&Value>, asked: &Value) -> Value {
    let request = &asked["request"];
    let convert = |object: &Value| {
        let mut fields = object.as_object().cloned().unwrap_or_default();
        fields.insert("apiVersion".into(), request["desiredAPIVersion"].clone());
        fields
    };
    let response = match review {
        Review::Allow if let Some(patch) = patch => json!({"uid": request["uid"], "allowed": true,
            "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())}),
        Review::Allow => json!({"uid": request["uid"], "allowed": true}),
        Review::Deny => json!({"uid": request["uid"], "allowed": false, "status": {"message": "the stub denies it"}}),
        Review::Convert => json!({"uid": request["uid"], "result": {"status": "Success"},
            "convertedObjects": Vec::from_iter(request["objects"].as_array().into_iter().flatten().map(convert))}),
    };
    json!({"apiVersion": asked["apiVersion"], "kind": asked["kind"], "response": response})
}

async fn answer(stub: &Server, request: Request<Incoming>) -> http::Result<Response<Body>> {
    let header = |(name, value): (&http::HeaderName, &http::HeaderValue)| match name.as_str() {
        "authorization" | "cookie" => format!("{name}: (hidden)"),
        _ => format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())),
    };
    let headers = list(request.headers().iter().map(header));
    let text = format!("stub {}: {} {} ({headers})\n", stub.port, request.method(), request.uri());
    let takes_it = |(route, offered): &&(Route, AtomicU32)| {
        request.uri().path().starts_with(&route.path)
            && route.times.is_none_or(|times| offered.fetch_add(1, Ordering::Relaxed) < times)
    };
    let route = stub.routes.iter().find(takes_it);
    let _ = stub.reports.send(Report::Log { component: Component::Haproxy, text }).await;
    let Some((route, _)) = route else {
        return Response::builder().status(404).body(StreamBody::new(stream::empty().boxed()));
    };
    let asked = Limited::new(request.into_body(), LARGEST_REQUEST).collect().await.unwrap_or_default().to_bytes();
    if route.hold {
        // Until the client hangs up, or the stub is replaced.
        std::future::pending::<()>().await;
    }
    sleep(route.delay.0).await;
    let body = Bytes::from(route.review.map_or_else(
        || route.body.bytes(),
        |review| {
            reviewed(review, route.patch.as_ref(), &serde_json::from_slice(&asked).unwrap_or_default())
                .to_string()
                .into()
        },
    ));
    let length = body.len() + if route.abort { MISSING_BYTES } else { 0 };
    let abort = stream::iter(route.abort.then_some(())).then(|()| async {
        sleep(FLUSH).await;
        Err(io::ErrorKind::ConnectionAborted.into())
    });
    let frames = stream::iter([Ok(Frame::data(body))]).chain(abort).boxed();
    let mut head = Response::builder().status(route.status.0);
    if !route.headers.keys().any(|name| name.eq_ignore_ascii_case(CONTENT_TYPE.as_str())) {
        head = head.header(CONTENT_TYPE, "application/json");
    }
    let head = route.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    head.header(CONTENT_LENGTH, length).body(StreamBody::new(frames))
}
