//! Clients of an external cluster, from a kubeconfig.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use futures::future::join_all;
use http::{HeaderValue, Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use rollproof_agent::net::{Call, Client, Exchange, KeptConnection, Server};
use rollproof_cluster::secret::Secrets;
use rollproof_core::history::Outcome;
use rollproof_core::version::{Running, VersionInfo};

use super::kubeconfig::{Chosen, KubeconfigFiles};
use super::renewal::Renewal;

pub const CALL: Duration = Duration::from_secs(10);
/// The address may lead to any apiserver, and one that refuses what the others take has a fault.
const SECOND_OPINIONS: usize = 12;
const OPINIONS_LAST: Duration = Duration::from_secs(5);

pub struct Access {
    pub server: Server,
    pub context: String,
    /// The context's.
    pub namespace: String,
    /// Both have the kubeconfig's credentials.
    pub admin: kube::Client,
    pub user: Client,
    /// The same, without them.
    anonymous: rustls::ClientConfig,
    pub was_refused: Arc<AtomicBool>,
    /// A credential, when it was last tried on many connections, and whether all refused it.
    opinions: tokio::sync::Mutex<Option<(Option<HeaderValue>, Instant, bool)>>,
    _renewal: AbortOnDropHandle<()>,
}

/// Carries kube's requests, so that they have the same proxy and the same renewed credentials as the observers'.
struct Connections {
    user: Client,
    server: Server,
    was_refused: Arc<AtomicBool>,
    idle: Mutex<Vec<KeptConnection>>,
}

impl Connections {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let (method, headers, body) = (head.method, head.headers, body.collect_bytes().await?);
        let idle = self.idle.lock().pop();
        let connection = idle.unwrap_or_else(|| KeptConnection::new(self.user.clone(), self.server.clone()));
        let exchange = connection.send(&Call { method, headers, body, ..Call::get(head.uri.to_string(), CALL) }).await;
        let Outcome::Status(status) = exchange.outcome else { return Err(exchange.outcome.to_string().into()) };
        self.was_refused.fetch_or(status == 401, Ordering::Relaxed);
        // One apiserver that keeps failing must not blind the observer.
        self.idle.lock().extend((status < 500 && ![401, 429].contains(&status)).then_some(connection));
        Ok(Response::builder().status(status).body(exchange.body.into())?)
    }
}

impl Access {
    pub async fn open(files: Arc<KubeconfigFiles>, chosen: Chosen, secrets: Secrets) -> Result<Self> {
        let (server, context, namespace) =
            (chosen.server.clone(), chosen.context.clone(), chosen.config.default_namespace.clone());
        let renewal =
            Renewal::begin(files, chosen, secrets).await.context("cannot use the kubeconfig's credentials")?;
        let (user, was_refused, anonymous) = (renewal.client.clone(), renewal.was_refused.clone(), renewal.anonymous());
        let connections = Arc::new(Connections {
            user: user.clone(),
            server: server.clone(),
            was_refused: was_refused.clone(),
            idle: Mutex::default(),
        });
        let admin = kube::Client::new(tower::service_fn(move |request| connections.clone().send(request)), &namespace);
        let _renewal = AbortOnDropHandle::new(tokio::spawn(renewal.run()));
        Ok(Self {
            server,
            context,
            namespace,
            admin,
            user,
            anonymous,
            was_refused,
            opinions: Default::default(),
            _renewal,
        })
    }

    pub fn anonymous_client(&self) -> Client {
        Client::configured(self.anonymous.clone())
    }

    pub async fn send(&self, call: &Call) -> Exchange {
        let exchange = self.user.once(&self.server, call).await;
        self.was_refused.fetch_or(exchange.has_status(401), Ordering::Relaxed);
        exchange
    }

    /// `None` if the credentials have run out.
    pub async fn version(&self) -> Option<Result<Running>> {
        let (as_sent, exchange) = (self.user.snapshot(), self.send(&Call::get("/version", CALL)).await);
        let had_run_out = self.had_run_out(&as_sent, &exchange).await;
        (!had_run_out).then(|| Ok(exchange.json::<VersionInfo>()?.into()))
    }

    /// A cluster that refuses credentials which are known to be valid has failed.
    pub async fn had_run_out(&self, client: &Client, exchange: &Exchange) -> bool {
        // A gateway checks a certificate in the handshake.
        let is_refused = exchange.has_status(401) || exchange.outcome.to_string().contains("CertificateExpired");
        if !is_refused {
            return false;
        }
        self.was_refused.store(true, Ordering::Relaxed);
        let on_its_clock = exchange.date.as_ref().and_then(|date| httpdate::parse_http_date(date).ok());
        match client.expires() {
            // The header has whole seconds.
            Some(end) => on_its_clock.unwrap_or_else(SystemTime::now) + Duration::from_secs(1) >= end,
            None => self.is_refused_by_all(client).await,
        }
    }

    async fn is_refused_by_all(&self, client: &Client) -> bool {
        let (mut opinions, credential) = (self.opinions.lock().await, client.authorization());
        if let Some((_, _, all)) =
            opinions.as_ref().filter(|(of, at, _)| *of == credential && at.elapsed() < OPINIONS_LAST)
        {
            return *all;
        }
        let call = Call::get("/version", Duration::from_secs(2));
        let answers = join_all([(); SECOND_OPINIONS].map(|()| client.once(&self.server, &call))).await;
        opinions.insert((credential, Instant::now(), !answers.iter().any(|answer| answer.outcome.is_success()))).2
    }
}
