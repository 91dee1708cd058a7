//! Lets kubelets ask for their certificates, with the token and the bindings that kubeadm sets up.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::Subject;
use kube::{Api, Client};

use rollproof_agent::net::Credentials;

use super::{AdminApi, binding, ensure, named};

const TOKEN_ID: &str = "joiner";

/// Each group, and the ClusterRole that it gets.
const GRANTS: [(&str, &str); 3] = [
    ("system:bootstrappers", "system:node-bootstrapper"),
    ("system:bootstrappers", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"),
    ("system:nodes", "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"),
];

impl AdminApi {
    pub fn bootstrap_token(&self) -> Credentials {
        Credentials::Token(self.bootstrap_secret())
    }

    pub(crate) fn bootstrap_secret(&self) -> String {
        format!("{TOKEN_ID}.{}", self.pki.bootstrap_secret)
    }

    /// Makes [`Self::bootstrap_token`] valid.
    pub async fn allow_tls_bootstrap(&self) -> Result<()> {
        let create = |client: Client| async move {
            for (group, role) in GRANTS {
                let subject = Subject { kind: "Group".into(), name: group.into(), ..Default::default() };
                ensure(&Api::all(client.clone()), binding(&format!("rollproof:{role}"), role, subject)).await?;
            }
            let fields = [
                ("token-id", TOKEN_ID),
                ("token-secret", &self.pki.bootstrap_secret),
                ("usage-bootstrap-authentication", "true"),
            ];
            let secret = Secret {
                metadata: named(&format!("bootstrap-token-{TOKEN_ID}")),
                type_: Some("bootstrap.kubernetes.io/token".into()),
                string_data: Some(fields.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
                ..Default::default()
            };
            ensure(&Api::namespaced(client, "kube-system"), secret).await
        };
        self.through_any_apiserver(Duration::from_secs(10), create).await
    }
}
