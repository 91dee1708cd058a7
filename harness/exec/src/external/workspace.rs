//! The run's own namespace in an external cluster. Nothing is written outside it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::Method;
use serde_json::{Value, json};

use rollproof_agent::net::{Call, Client};
use rollproof_agent::wait::until;
use rollproof_core::history::Outcome;
use rollproof_engine::docker::RUN_LABEL;

use super::Access;

const CALL: Duration = Duration::from_secs(10);
const ACCOUNT: &str = "observer";
const TOKEN_SECONDS: u32 = 24 * 3600;

pub struct Workspace {
    pub namespace: String,
    /// `None` if the cluster gives none, or does not take its token at this address.
    pub account: Option<Client>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot make a namespace to work in (a read-only run needs none)")]
pub struct Refused;

fn namespace_of(run: &str) -> String {
    format!("rollproof-{run}")
}

async fn post(access: &Access, path: &str, object: Value) -> Result<Value> {
    access.send(&Call::get(path, CALL).with_object(Method::POST, &object)).await.json()
}

impl Workspace {
    pub async fn create(access: &Access, run: &str) -> Result<Self> {
        let namespace = namespace_of(run);
        let object = json!({"metadata": {"name": namespace, "labels": {RUN_LABEL: run}}});
        let answer = access.send(&Call::get("/api/v1/namespaces", CALL).with_object(Method::POST, &object)).await;
        if matches!(answer.outcome, Outcome::Status(400..500)) {
            return Err(answer.text().err().unwrap_or_else(|| anyhow!("it was refused")).context(Refused));
        }
        answer.text().context("cannot make a namespace to work in")?;
        let account = account(access, &namespace).await;
        let account = account
            .map_err(|error| {
                tracing::warn!("observing with your own credentials: {}", rollproof_core::text::cause(&error))
            })
            .ok();
        Ok(Self { namespace, account })
    }
}

async fn account(access: &Access, namespace: &str) -> Result<Client> {
    let [core, rbac] =
        ["/api/v1", "/apis/rbac.authorization.k8s.io/v1"].map(|api| format!("{api}/namespaces/{namespace}"));
    let metadata = json!({"name": ACCOUNT});
    post(access, &format!("{core}/serviceaccounts"), json!({"metadata": metadata})).await?;
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "list", "watch"]});
    post(access, &format!("{rbac}/roles"), json!({"metadata": metadata, "rules": [rule]})).await?;
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}],
    });
    post(access, &format!("{rbac}/rolebindings"), binding).await?;
    let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
    let granted = post(access, &format!("{core}/serviceaccounts/{ACCOUNT}/token"), request).await?;
    let lasts = granted.pointer("/spec/expirationSeconds").and_then(Value::as_u64);
    // Its end would be taken for an outage.
    ensure!(lasts >= Some(TOKEN_SECONDS.into()), "the cluster's tokens last for under a day");
    let client =
        access.client_with(granted.pointer("/status/token").and_then(Value::as_str).context("no token came")?)?;
    let list = Call::get(format!("{core}/configmaps"), CALL);
    until(CALL, || async { client.once(&access.server, &list).await.text() }).await?;
    Ok(client)
}

/// Returns when it has gone.
pub async fn remove(access: &Access, run: &str, limit: Duration) -> Result<()> {
    let namespace = namespace_of(run);
    let read = Call::get(format!("/api/v1/namespaces/{namespace}"), CALL);
    let attempt = || async {
        let found = access.send(&read).await;
        if found.has_status(404) {
            return Ok(());
        }
        if found.json::<Value>()?.pointer("/metadata/deletionTimestamp").is_none() {
            access.send(&Call { method: Method::DELETE, ..read.clone() }).await.text()?;
        }
        anyhow::bail!("it is still terminating")
    };
    until(limit, attempt).await.with_context(|| format!("cannot remove the namespace {namespace}"))
}
