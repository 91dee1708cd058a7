//! The Kubernetes API, as the cluster's administrator.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Cluster;
use super::kubeconfig::auth_info;
use crate::component::Component;
use crate::net::Credentials;
use crate::node::NodeName;
use crate::wait::within;

const TOKEN_LIFETIME: i64 = 10 * 365 * 86_400;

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

impl Cluster {
    /// A client of `server`, a control plane or the balancer. It has no timeout of its own.
    pub async fn admin(&self, server: NodeName) -> Result<Client> {
        let connect = || async {
            let mut config = Config::new(format!("https://{}", self.api_address(server)).parse()?);
            config.root_cert =
                Some(vec![CertificateDer::from_pem_slice(self.pki.kubernetes.pair.cert.as_bytes())?.to_vec()]);
            config.auth_info = auth_info(&self.pki.admin.credentials());
            // kube would otherwise hide 429, 503 and 504.
            config.default_retry = false;
            anyhow::Ok(Client::try_from(config)?)
        };
        self.node(server)?.admin.get_or_try_init(connect).await.cloned()
    }

    /// Does `work` through the first apiserver that manages it within `limit`, and says which that was.
    pub async fn through_any_apiserver<T, F>(
        &self,
        limit: Duration,
        work: impl Fn(Client) -> F,
    ) -> Result<(NodeName, T)>
    where
        F: Future<Output = Result<T>>,
    {
        let mut last_error = anyhow!("there is no apiserver");
        for node in self.nodes_with(Component::Apiserver) {
            match within(limit, work(self.admin(node).await?)).await {
                Ok(value) => return Ok((node, value)),
                Err(error) => last_error = error.context(node),
            }
        }
        Err(last_error)
    }

    /// An ordinary service account that may do anything to `resources` in its own namespace.
    pub async fn service_account(
        &self,
        namespace: &str,
        name: &str,
        resources: &[(&str, &str)],
    ) -> Result<Credentials> {
        let create = |client: Client| async move {
            ensure(&Api::all(client.clone()), Namespace { metadata: named(namespace), ..Default::default() }).await?;
            let accounts = Api::namespaced(client.clone(), namespace);
            ensure(&accounts, ServiceAccount { metadata: named(name), ..Default::default() }).await?;
            let rules = resources.iter().map(|(group, resource)| PolicyRule {
                api_groups: Some(vec![group.to_string()]),
                resources: Some(vec![resource.to_string()]),
                verbs: vec!["*".into()],
                ..Default::default()
            });
            ensure(
                &Api::namespaced(client.clone(), namespace),
                Role { metadata: named(name), rules: Some(rules.collect()) },
            )
            .await?;
            let subject = Subject {
                kind: "ServiceAccount".into(),
                name: name.into(),
                namespace: Some(namespace.into()),
                api_group: None,
            };
            let role_ref = RoleRef {
                api_group: "rbac.authorization.k8s.io".to_owned().into(),
                kind: "Role".into(),
                name: name.into(),
            };
            ensure(
                &Api::namespaced(client, namespace),
                RoleBinding { metadata: named(name), role_ref, subjects: Some(vec![subject]) },
            )
            .await?;

            let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_LIFETIME), ..Default::default() };
            let request = TokenRequest { spec: spec.into(), ..Default::default() };
            let granted = accounts.create_token_request(name, &PostParams::default(), &request).await?;
            granted.status.and_then(|status| Option::from(status.token)).context("the answer has no token")
        };
        let (_, token) = self.through_any_apiserver(Duration::from_secs(10), create).await?;
        Ok(Credentials::Token(token))
    }
}
