//! The Kubernetes API, as the cluster's administrator.

mod applied;
mod identity;
mod kubeconfig;
pub mod objects;
mod tls_bootstrap;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Node, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleBinding, RoleRef, Subject};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Config};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use serde::de::DeserializeOwned;

use rollproof_agent::net::Credentials;
use rollproof_agent::wait::{until, within};
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;

use crate::network::Network;
use crate::node::Nodes;
use crate::pki::Pki;
use crate::recorder::Recorder;

pub use applied::Applied;
pub(crate) use kubeconfig::auth_info;

const TOKEN_LIFETIME: i64 = 10 * 365 * 86_400;
const CALL: Duration = Duration::from_secs(10);

/// Where a service account's permissions apply.
#[derive(Clone, Copy)]
pub enum RbacScope {
    Namespace,
    Cluster,
}

pub fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..Default::default() }
}

/// Creates `object`, unless an earlier attempt did.
pub async fn ensure<K: Clone + Debug + Serialize + DeserializeOwned>(api: &Api<K>, object: K) -> Result<()> {
    match api.create(&PostParams::default(), &object).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        created => Ok(created.map(drop)?),
    }
}

pub struct AdminApi {
    /// What has been applied, and should stay as it is.
    pub applied: Mutex<Vec<Applied>>,
    nodes: Arc<Nodes>,
    network: Arc<Network>,
    pki: Arc<Pki>,
    recorder: Recorder,
    /// Whether a fault may move a clock, so that tokens must have no dates.
    has_moving_clocks: bool,
    last_to_answer: Mutex<Option<NodeName>>,
}

impl AdminApi {
    pub(crate) fn new(
        nodes: Arc<Nodes>,
        network: Arc<Network>,
        pki: Arc<Pki>,
        recorder: Recorder,
        has_moving_clocks: bool,
    ) -> Self {
        Self {
            applied: Mutex::default(),
            nodes,
            network,
            pki,
            recorder,
            has_moving_clocks,
            last_to_answer: Mutex::default(),
        }
    }

    /// The identity in a lease of kube-system.
    pub async fn holder_of(&self, lease: &str) -> Result<String> {
        let read = |client| async move { Ok(Api::<Lease>::namespaced(client, "kube-system").get(lease).await?) };
        let spec = self.through_any_apiserver(Duration::from_secs(2), read).await?.spec;
        let holder = spec.and_then(|spec| spec.holder_identity).filter(|holder| !holder.is_empty());
        holder.with_context(|| format!("nobody holds {lease}"))
    }

    /// A client of `server`, a control plane or the balancer. It has no timeout of its own.
    pub async fn client(&self, server: NodeName) -> Result<Client> {
        let connect = || async {
            let api = self.network.api(server);
            let mut config = Config::new(api.origin().parse()?);
            config.tls_server_name = Some(api.name);
            config.root_cert =
                Some(vec![CertificateDer::from_pem_slice(self.pki.kubernetes.pair.cert.as_bytes())?.to_vec()]);
            config.auth_info = auth_info(&self.pki.admin.credentials());
            // kube would otherwise hide 429, 503 and 504.
            config.default_retry = false;
            anyhow::Ok(Client::try_from(config)?)
        };
        self.nodes.get(server)?.admin.get_or_try_init(connect).await.cloned()
    }

    /// Does `work` through the first apiserver that manages it within `limit`, starting with the last one that did.
    pub async fn through_any_apiserver<T, F>(&self, limit: Duration, work: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut last_error = anyhow!("no apiserver is running");
        let mut servers = self.nodes.running(Component::Apiserver);
        let trusted = *self.last_to_answer.lock();
        servers.sort_by_key(|node| Some(*node) != trusted);
        for node in servers {
            match within(limit, work(self.client(node).await?)).await {
                Ok(value) => {
                    *self.last_to_answer.lock() = Some(node);
                    return Ok(value);
                }
                Err(error) => last_error = error.context(node),
            }
        }
        Err(last_error)
    }

    /// An ordinary service account that may do anything to `resources`, each a group and a name.
    pub async fn service_account(
        &self,
        namespace: &str,
        name: &str,
        resources: &[(&str, &str)],
        scope: RbacScope,
    ) -> Result<Credentials> {
        let rule = |(group, resource): &(&str, &str)| PolicyRule {
            api_groups: Some(vec![group.to_string()]),
            resources: Some(vec![resource.to_string()]),
            verbs: vec!["*".into()],
            ..Default::default()
        };
        let role = &format!("{namespace}:{name}");
        let create = |client: Client| async move {
            let subject = ensure_account(&client, namespace, name).await?;
            let rules = Some(resources.iter().map(rule).collect());
            ensure(&Api::all(client.clone()), ClusterRole { metadata: named(role), rules, ..Default::default() })
                .await?;
            let binding = binding(role, role, subject);
            match scope {
                RbacScope::Namespace => {
                    let ClusterRoleBinding { metadata, role_ref, subjects } = binding;
                    ensure(&Api::namespaced(client, namespace), RoleBinding { metadata, role_ref, subjects }).await
                }
                RbacScope::Cluster => ensure(&Api::all(client), binding).await,
            }
        };
        self.through_any_apiserver(CALL, create).await?;
        self.token(namespace, name).await.map(Credentials::Token)
    }

    /// The token of a service account that has the ClusterRole `role`.
    pub(crate) async fn account_in_role(&self, namespace: &str, name: &str, role: &str) -> Result<String> {
        let create = |client: Client| async move {
            let subject = ensure_account(&client, namespace, name).await?;
            ensure(&Api::all(client), binding(&format!("rollproof:{name}"), role, subject)).await
        };
        self.through_any_apiserver(CALL, create).await?;
        self.token(namespace, name).await
    }

    pub(crate) async fn token(&self, namespace: &str, account: &str) -> Result<String> {
        if self.has_moving_clocks {
            return until(CALL, || self.timeless_token(namespace, account)).await;
        }
        let mint = |client: Client| async move {
            let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_LIFETIME), ..Default::default() };
            let request = TokenRequest { spec, ..Default::default() };
            let accounts = Api::<ServiceAccount>::namespaced(client, namespace);
            let granted = accounts.create_token_request(account, &PostParams::default(), &request).await?;
            granted.status.and_then(|status| Option::from(status.token)).context("the answer has no token")
        };
        self.through_any_apiserver(CALL, mint).await
    }

    /// The kind that the controller-manager puts in a Secret. It has no dates, so it is good on any clock.
    async fn timeless_token(&self, namespace: &str, account: &str) -> Result<String> {
        let read = |client: Client| async move {
            let (secrets, name) = (Api::namespaced(client, namespace), format!("rollproof-token-{account}"));
            let annotations = Some([("kubernetes.io/service-account.name".to_owned(), account.to_owned())].into());
            let type_ = Some("kubernetes.io/service-account-token".to_owned());
            ensure(
                &secrets,
                Secret { metadata: ObjectMeta { annotations, ..named(&name) }, type_, ..Default::default() },
            )
            .await?;
            Ok(secrets.get(&name).await?.data.and_then(|mut data| data.remove("token")))
        };
        let token = self.through_any_apiserver(CALL, read).await?;
        Ok(String::from_utf8(token.with_context(|| format!("the controller-manager made no token for {account}"))?.0)?)
    }
}

async fn ensure_account(client: &Client, namespace: &str, name: &str) -> Result<Subject> {
    ensure(&Api::all(client.clone()), Namespace { metadata: named(namespace), ..Default::default() }).await?;
    let account = ServiceAccount { metadata: named(name), ..Default::default() };
    ensure(&Api::namespaced(client.clone(), namespace), account).await?;
    Ok(Subject { kind: "ServiceAccount".into(), name: name.into(), namespace: Some(namespace.into()), api_group: None })
}

pub(crate) fn binding(name: &str, role: &str, subject: Subject) -> ClusterRoleBinding {
    let role_ref =
        RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "ClusterRole".into(), name: role.into() };
    ClusterRoleBinding { metadata: named(name), role_ref, subjects: Some(vec![subject]) }
}

pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
