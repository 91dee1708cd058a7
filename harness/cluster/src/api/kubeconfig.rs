//! Kubeconfigs, for components and for people.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{AuthInfo, Context, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

use rollproof_agent::net::Credentials;
use rollproof_core::node::NodeName;
use rollproof_core::yaml;

use super::AdminApi;
use crate::pki::Authority;

const NAME: &str = "rollproof";

pub fn auth_info(credentials: &Credentials) -> AuthInfo {
    match credentials {
        Credentials::Anonymous => AuthInfo::default(),
        Credentials::Token(token) => AuthInfo { token: Some(token.as_str().into()), ..Default::default() },
        Credentials::Certificate { cert, key } => AuthInfo {
            client_certificate_data: Some(BASE64_STANDARD.encode(cert)),
            client_key_data: Some(BASE64_STANDARD.encode(key).into()),
            ..Default::default()
        },
    }
}

impl AdminApi {
    /// For reaching the API at `server`, a control plane or the balancer.
    pub fn kubeconfig(&self, server: NodeName, credentials: &Credentials) -> Result<String> {
        self.kubeconfig_trusting(&self.pki.kubernetes, server, credentials)
    }

    pub(crate) fn kubeconfig_trusting(
        &self,
        authority: &Authority,
        server: NodeName,
        credentials: &Credentials,
    ) -> Result<String> {
        self.kubeconfig_in("default", authority, server, auth_info(credentials))
    }

    /// For a client whose certificate and key are in the file `bundle`.
    pub(crate) fn kubeconfig_with_bundle(&self, authority: &Authority, bundle: &str) -> Result<String> {
        let user =
            AuthInfo { client_certificate: Some(bundle.into()), client_key: Some(bundle.into()), ..Default::default() };
        self.kubeconfig_in("default", authority, NodeName::Balancer, user)
    }

    pub(crate) fn kubeconfig_in(
        &self,
        namespace: &str,
        authority: &Authority,
        server: NodeName,
        user: AuthInfo,
    ) -> Result<String> {
        let cluster = kube::config::Cluster {
            server: Some(format!("https://{}", self.network.api_address(server))),
            certificate_authority_data: Some(BASE64_STANDARD.encode(&authority.pair.cert)),
            ..Default::default()
        };
        let namespace = Some(namespace.to_owned());
        let context = Context { cluster: NAME.into(), user: Some(NAME.into()), namespace, ..Default::default() };
        yaml::to_string(&Kubeconfig {
            api_version: Some("v1".into()),
            kind: Some("Config".into()),
            clusters: vec![NamedCluster { name: NAME.into(), cluster: Some(cluster), ..Default::default() }],
            auth_infos: vec![NamedAuthInfo { name: NAME.into(), auth_info: Some(user), ..Default::default() }],
            contexts: vec![NamedContext { name: NAME.into(), context: Some(context), ..Default::default() }],
            current_context: Some(NAME.into()),
            ..Default::default()
        })
    }
}
