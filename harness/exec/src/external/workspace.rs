//! What a run creates in an external cluster. It is all in one namespace, and all goes at the end.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use rollproof_agent::net::{Call, Client};
use rollproof_agent::wait::until;
use rollproof_core::history::Outcome;
use rollproof_core::text::cause;
use rollproof_engine::docker::RUN_LABEL;
use rollproof_scenario::spec::ExternalSpec;

use super::Access;
use super::access::CALL;
use super::login::token_ends;
use crate::observe::ConfigMaps;
use crate::observe::api::READ_OBJECT;

const ACCOUNT: &str = "observer";
const TOKEN_SECONDS: u32 = 24 * 3600;
const NAMESPACES: &str = "/api/v1/namespaces";

pub struct Workspace {
    access: Arc<Access>,
    pub config_maps: ConfigMaps,
    owns_namespace: bool,
    /// The paths of the objects that may be there, in the order of their creation.
    created: Mutex<Vec<String>>,
    account: OnceLock<(Client, AbortOnDropHandle<()>)>,
}

impl Workspace {
    pub fn new(access: Arc<Access>, run: &str, spec: &ExternalSpec) -> Self {
        let (own, mut labels) = (format!("rollproof-{run}"), spec.labels.clone());
        labels.insert(RUN_LABEL.to_owned(), run.to_owned());
        let (namespace, prefix) = match &spec.namespace {
            Some(namespace) => (namespace.to_string(), format!("{own}-")),
            None => (own, String::new()),
        };
        let (config_maps, owns_namespace) = (ConfigMaps { namespace, prefix, labels }, spec.namespace.is_none());
        Self { access, config_maps, owns_namespace, created: Mutex::default(), account: OnceLock::new() }
    }

    /// `None` if the cluster gives none, or does not take its token at this address.
    pub fn account(&self) -> Option<Client> {
        self.account.get().map(|(client, _)| client.clone())
    }

    pub async fn create(&self) -> Result<()> {
        let namespace = &self.config_maps.namespace;
        let help = "name one with --namespace, add a --label that a policy requires, or pass --read-only; \
                    `watch --print-role` prints the rights that it needs";
        let refused =
            |error| anyhow::anyhow!("cannot work in the namespace {namespace}: {}\n  help: {help}", cause(&error));
        self.create_first_objects().await.map_err(refused)?;
        match self.create_account().await {
            Ok(account) => drop(self.account.set(account)),
            Err(error) => tracing::info!("{:>7} observing with your own credentials: {}", "", cause(&error)),
        }
        Ok(())
    }

    async fn create_first_objects(&self) -> Result<()> {
        // Nothing is made that could not be removed.
        let removal = self.access.send(&self.removal()).await;
        ensure!(!removal.has_status(403), "{}", removal.error_message());
        if self.owns_namespace {
            let metadata = json!({"name": self.config_maps.namespace, "labels": self.config_maps.labels});
            self.post(NAMESPACES, json!({"metadata": metadata})).await?;
        }
        self.post(&self.config_maps.collection(), json!({"metadata": self.config_maps.metadata(READ_OBJECT)})).await
    }

    async fn post(&self, collection: &str, object: Value) -> Result<()> {
        self.created.lock().push(format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap_or_default()));
        let answer = self.access.send(&Call::get(collection, CALL).with_object(Method::POST, &object)).await;
        if matches!(answer.outcome, Outcome::Status(400..500)) {
            self.created.lock().pop();
        }
        answer.text().map(drop)
    }

    async fn create_account(&self) -> Result<(Client, AbortOnDropHandle<()>)> {
        let (namespace, name, metadata) =
            (&self.config_maps.namespace, self.config_maps.name(ACCOUNT), self.config_maps.metadata(ACCOUNT));
        let [core, rbac] =
            ["/api/v1", "/apis/rbac.authorization.k8s.io/v1"].map(|api| format!("{api}/namespaces/{namespace}"));
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "list", "watch"]});
        self.post(&format!("{rbac}/roles"), json!({"metadata": metadata, "rules": [rule]})).await?;
        self.post(&format!("{core}/serviceaccounts"), json!({"metadata": metadata})).await?;
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        });
        self.post(&format!("{rbac}/rolebindings"), binding).await?;
        let (access, client, path) =
            (self.access.clone(), self.access.anonymous_client(), format!("{core}/serviceaccounts/{name}/token"));
        give_token(&access, &path, &client).await?;
        let read = Call::get(self.config_maps.path(READ_OBJECT), CALL);
        until(CALL, || async { client.once(&access.server, &read).await.text() }).await?;
        Ok((client.clone(), AbortOnDropHandle::new(tokio::spawn(renew_token(access, path, client)))))
    }

    /// Of the namespace, or of a page of the run's ConfigMaps in a user's.
    fn removal(&self) -> Call {
        let path = match self.owns_namespace {
            true => format!("{NAMESPACES}/{}", self.config_maps.namespace),
            false => {
                format!("{}?limit=200&labelSelector={}", self.config_maps.collection(), self.config_maps.selector())
            }
        };
        Call { method: Method::DELETE, ..Call::get(path, CALL) }
    }

    /// Returns when all has gone.
    pub async fn remove(&self, limit: Duration) -> Result<()> {
        let created = self.created.lock().clone();
        if created.is_empty() {
            return Ok(());
        }
        let attempt = || async {
            // In this order, so that the account can write no more.
            for path in created.iter().rev().filter(|_| !self.owns_namespace) {
                let answer = self.access.send(&Call { method: Method::DELETE, ..Call::get(path, CALL) }).await;
                ensure!(answer.has_status(404) || answer.outcome.is_success(), "{path}: {}", answer.outcome);
            }
            let found = self.access.send(&Call { method: Method::GET, ..self.removal() }).await;
            if found.has_status(404) {
                return Ok(());
            }
            let found: Value = found.json()?;
            if found["items"].as_array().is_some_and(Vec::is_empty) {
                return Ok(());
            }
            if found["metadata"].get("deletionTimestamp").is_none() {
                self.access.send(&self.removal()).await.text()?;
            }
            bail!("it is still terminating")
        };
        let ConfigMaps { namespace, .. } = &self.config_maps;
        let part = if self.owns_namespace {
            String::new()
        } else {
            format!("what is labelled {} in ", self.config_maps.selector())
        };
        until(limit, attempt).await.with_context(|| format!("cannot remove {part}the namespace {namespace}"))
    }
}

async fn give_token(access: &Access, path: &str, client: &Client) -> Result<()> {
    let request =
        Call::get(path, CALL).with_object(Method::POST, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}));
    let granted: Value = access.send(&request).await.json()?;
    let token = granted["status"]["token"].as_str().context("no token came")?;
    client.identify(
        None,
        HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").try_into()?)]),
        token_ends(token),
    );
    Ok(())
}

/// At half of the time that is left, so that a request which fails is made again in time.
async fn renew_token(access: Arc<Access>, path: String, client: Client) {
    while let Some(end) = client.expires() {
        tokio::time::sleep((end.duration_since(SystemTime::now()).unwrap_or_default() / 2).max(CALL)).await;
        let _ = give_token(&access, &path, &client).await;
    }
}
