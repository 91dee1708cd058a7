//! Vault on MariaDB, with a PKI engine that signs nodes' certificates by the cluster's authority.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use rollproof_agent::net::{Call, Credentials};
use rollproof_agent::protocol::File;
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::Period;
use rollproof_scenario::spec::ClusterSpec;

use crate::network::Network;
use crate::node::Nodes;
use crate::pki::{Authority, Pki, Subject, pair_files};
use crate::secret::Secrets;

pub const PORT: u16 = 8200;
const SETTINGS: &str = "/etc/vault/vault.json";
const START_DATABASE: &str = "/etc/rollproof/mariadb.sh";
const LONGEST_LEASE: &str = "900000h";
const CALL: Duration = Duration::from_secs(5);
/// Initialising and unsealing take a while.
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Initialised {
    keys: Vec<String>,
    root_token: String,
}

#[derive(Deserialize)]
struct SealStatus {
    sealed: bool,
}

pub struct Vault {
    nodes: Arc<Nodes>,
    network: Arc<Network>,
    pki: Arc<Pki>,
    secrets: Secrets,
    /// Of the certificates that it signs.
    lifetime: Period,
    /// These two stay in memory and in the nodes.
    initialised: OnceLock<Initialised>,
    node_token: String,
}

impl Vault {
    pub(crate) fn new(
        spec: &ClusterSpec,
        nodes: Arc<Nodes>,
        network: Arc<Network>,
        pki: Arc<Pki>,
        secrets: Secrets,
    ) -> Self {
        let (lifetime, node_token) =
            (spec.certificates.lifetimes.of(Component::Kubelet), format!("{:032x}", rand::random::<u128>()));
        secrets.remember(&node_token);
        Self { nodes, network, pki, secrets, lifetime, initialised: OnceLock::new(), node_token }
    }

    pub(crate) fn server_command(program: String) -> Vec<String> {
        vec![program, "server".into(), format!("-config={SETTINGS}")]
    }

    pub(crate) fn database_command() -> Vec<String> {
        vec!["sh".into(), START_DATABASE.into()]
    }

    pub(crate) fn node_token(&self) -> &str {
        &self.node_token
    }

    pub(crate) fn files(&self, node: NodeName, authority: &Authority) -> Result<Vec<File>> {
        if node == NodeName::Database {
            return Ok(vec![File::new(START_DATABASE, include_str!("../../../images/database/mariadb.sh"))]);
        }
        let database = json!({"address": format!("{}:3306", self.network.address(NodeName::Database)), "database": "vault",
            "username": "vault", "password": "vault", "plaintext_connection_allowed": "true"});
        let listener = json!({"address": format!("0.0.0.0:{PORT}"), "tls_disable_client_certs": true,
            "tls_cert_file": "/etc/vault/server.crt", "tls_key_file": "/etc/vault/server.key"});
        // Locking memory takes a capability that nodes do not have.
        let settings = json!({"storage": {"mysql": database}, "listener": [{"tcp": listener}], "disable_mlock": true,
            "max_lease_ttl": LONGEST_LEASE, "default_lease_ttl": LONGEST_LEASE});
        let pair = authority.issue(&Subject::server(node, [self.network.address(node).to_string()]))?;
        Ok([File::new(SETTINGS, settings.to_string())]
            .into_iter()
            .chain(pair_files("/etc/vault/server", &pair))
            .collect())
    }

    pub(crate) async fn set_up(&self) -> Result<()> {
        let one_key = json!({"secret_shares": 1, "secret_threshold": 1});
        let keys: Initialised = self.put("sys/init", None, &one_key, SETUP_TIMEOUT).await?;
        keys.keys.iter().chain([&keys.root_token]).for_each(|key| self.secrets.remember(key));
        let root = &self.initialised.get_or_init(|| keys).root_token;
        self.unseal().await?;
        let authority = &self.pki.kubernetes.pair;
        let lifetime = self.lifetime.0.as_secs();
        let role = json!({"allow_any_name": true, "enforce_hostnames": false, "organization": "system:nodes",
            "key_type": "ec", "server_flag": false, "ttl": lifetime, "not_before_duration": "1h"});
        let policy = r#"path "pki/issue/node" { capabilities = ["update"] }"#;
        for (path, body) in [
            ("sys/mounts/pki", json!({"type": "pki"})),
            ("pki/config/ca", json!({"pem_bundle": authority.cert.clone() + &authority.key})),
            ("pki/issuer/default", json!({"leaf_not_after_behavior": "permit"})),
            ("pki/roles/node", role),
            ("sys/policies/acl/node", json!({"policy": policy})),
            ("auth/token/create-orphan", json!({"id": self.node_token(), "policies": ["node"]})),
        ] {
            self.send(Call::get(path, SETUP_TIMEOUT).with_object(Method::POST, &body), Some(root))
                .await
                .context(path)?;
        }
        Ok(())
    }

    async fn send(&self, call: Call, token: Option<&str>) -> Result<String> {
        let client =
            self.pki.client(&token.map_or(Credentials::Anonymous, |token| Credentials::Token(token.into())))?;
        let call = Call { path: format!("/v1/{}", call.path), ..call };
        client.once(&self.network.server(NodeName::Vault, PORT), &call).await.text()
    }

    async fn put<T: DeserializeOwned>(
        &self,
        path: &str,
        token: Option<&str>,
        body: &Value,
        limit: Duration,
    ) -> Result<T> {
        Ok(serde_json::from_str(&self.send(Call::get(path, limit).with_object(Method::PUT, body), token).await?)?)
    }

    pub async fn is_sealed(&self) -> Result<bool> {
        Ok(serde_json::from_str::<SealStatus>(&self.send(Call::get("sys/seal-status", CALL), None).await?)?.sealed)
    }

    pub async fn unseal(&self) -> Result<()> {
        let key = self.initialised.get().and_then(|initialised| initialised.keys.first()).context("it has no key")?;
        let status: SealStatus = self.put("sys/unseal", None, &json!({"key": key}), SETUP_TIMEOUT).await?;
        ensure!(!status.sealed, "it stays sealed");
        Ok(())
    }

    /// Asks for a certificate as a node does. Vault stores each, so this needs its database.
    pub async fn sign(&self) -> Result<()> {
        let request = json!({"common_name": "system:node:vault-probe"});
        let answer: Value = self.put("pki/issue/node", Some(self.node_token()), &request, CALL).await?;
        ensure!(answer["data"]["certificate"].is_string(), "its answer has no certificate");
        Ok(())
    }

    pub(crate) async fn check_database(&self) -> Result<()> {
        let query = "mariadb --no-defaults --socket=/run/mariadb.sock --connect-timeout=2 vault -e 'SELECT 1'";
        self.nodes.get(NodeName::Database)?.run(query, &[]).await.map(drop)
    }
}
