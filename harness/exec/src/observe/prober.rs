//! One client of the API, which asks the same thing again and again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::{HeaderValue, Method};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;

use rollproof_agent::net::{Call, Client, KeptConnection, Server};
use rollproof_core::history::{Connection, Event, Request};
use rollproof_core::node::NodeName;

use super::TIMEOUT;
use super::access::{ApiAccess, Session};

/// What all the probers of a run share.
pub struct ProberShared {
    pub access: Arc<dyn ApiAccess>,
    pub session: Session,
    pub next_write: AtomicU64,
    /// Requests whose token seemed to have run out, each with that token.
    pub refused: Mutex<Vec<(HeaderValue, Request)>>,
}

pub struct Prober {
    shared: Arc<ProberShared>,
    to: NodeName,
    server: Server,
    writes: bool,
    kept: Option<KeptConnection>,
}

/// As client-go does, the server is told how long we wait. It then sheds a queued request with 429 while we listen.
pub fn call(path: &str) -> Call {
    Call::get(format!("{path}?timeout={}s", TIMEOUT.as_secs()), TIMEOUT)
}

impl ProberShared {
    /// A token that does not say when it ends had not run out if it works again, so its refusals were an outage.
    fn record(&self, request: Request, client: &Client, had_run_out: bool) {
        let (token, mut refused) = (client.authorization().filter(|_| client.expires().is_none()), self.refused.lock());
        if had_run_out {
            return refused.extend(token.map(|token| (token, request)));
        }
        let is_settled = |(_, earlier): &mut (_, Request)| request.outcome.is_success() && earlier.sent < request.sent;
        let wrongly_refused = refused.extract_if(.., is_settled).filter(|(of, _)| token.as_ref() == Some(of));
        wrongly_refused.for_each(|(_, earlier)| self.access.recorder().record(Event::Request(earlier)));
        self.access.recorder().record(Event::Request(request));
    }

    /// Reads and writes, each on new connections and on a kept one.
    pub fn probers(self: &Arc<Self>, to: NodeName) -> Vec<Arc<Prober>> {
        let server = self.access.server(to);
        let kinds = [(false, false), (false, true), (true, false), (true, true)].into_iter();
        let prober = |(writes, keeps): (bool, bool)| {
            let kept = keeps.then(|| KeptConnection::new(self.session.client.clone(), server.clone()));
            Arc::new(Prober { shared: self.clone(), to, server: server.clone(), writes, kept })
        };
        kinds.filter(|(writes, _)| !writes || self.session.writes).map(prober).collect()
    }
}

impl Prober {
    pub async fn probe(self: Arc<Self>) {
        let ProberShared { access, session: Session { client, read, config_maps, .. }, next_write, .. } = &*self.shared;
        let recorder = access.recorder();
        let write = self.writes.then(|| next_write.fetch_add(1, Ordering::Relaxed));
        let call = write.zip(config_maps.as_ref()).map_or_else(
            || read.clone(),
            |(number, config_maps)| {
                let object =
                    ConfigMap { metadata: config_maps.metadata(&format!("write-{number}")), ..Default::default() };
                call(&config_maps.collection()).with_object(Method::POST, &object)
            },
        );
        let (sent, as_sent) = (recorder.now(), client.snapshot());
        let (connection, exchange) = match &self.kept {
            Some(kept) => (Connection::Kept, kept.send(&call).await),
            None => (Connection::New, client.once(&self.server, &call).await),
        };
        let had_run_out = access.had_run_out(&as_sent, &exchange).await;
        let served_by = exchange.peer.as_ref().map(|peer| access.apiserver_of(peer).unwrap_or(self.to));
        recorder.record_error_body(served_by.unwrap_or(self.to), &exchange);
        let request = Request {
            sent,
            to: self.to,
            connection,
            write,
            served_by,
            resent: exchange.resent,
            load: false,
            outcome: exchange.outcome,
        };
        self.shared.record(request, &as_sent, had_run_out);
    }
}
