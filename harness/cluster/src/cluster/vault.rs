//! Vault on MariaDB, with a PKI engine that signs nodes' certificates by the cluster's authority.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use rollproof_agent::net::{Call, Credentials};
use rollproof_agent::protocol::File;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};

use super::pki::pair_files;
use super::{Authority, Cluster, Subject};

pub const PORT: u16 = 8200;
const SETTINGS: &str = "/etc/vault/vault.json";
const START_DATABASE: &str = "/etc/rollproof/mariadb.sh";
const LONGEST_LEASE: &str = "900000h";
const CALL: Duration = Duration::from_secs(5);
/// Initialising and unsealing take a while.
const CEREMONY: Duration = Duration::from_secs(30);

/// They stay in memory and in the nodes.
pub(super) struct Keys {
    operators: OnceLock<Initialised>,
    pub(super) node_token: String,
}

#[derive(Deserialize)]
struct Initialised {
    keys: Vec<String>,
    root_token: String,
}

#[derive(Deserialize)]
struct SealStatus {
    sealed: bool,
}

impl Keys {
    pub fn new() -> Self {
        Self { operators: OnceLock::new(), node_token: format!("{:032x}", rand::random::<u128>()) }
    }
}

pub struct Vault<'a>(&'a Cluster);

impl Cluster {
    pub fn vault(&self) -> Vault<'_> {
        Vault(self)
    }
}

impl Vault<'_> {
    pub(super) fn node_token(&self) -> &str {
        &self.0.vault_keys.node_token
    }

    pub(super) fn files(&self, node: NodeName, authority: &Authority) -> Result<Vec<File>> {
        if node == NodeName::Database {
            return Ok(vec![File::new(START_DATABASE, include_str!("../../../../images/database/mariadb.sh"))]);
        }
        let database = json!({"address": format!("{}:3306", self.0.address(NodeName::Database)), "database": "vault",
            "username": "vault", "password": "vault", "plaintext_connection_allowed": "true"});
        let listener = json!({"address": format!("0.0.0.0:{PORT}"), "tls_disable_client_certs": true,
            "tls_cert_file": "/etc/vault/server.crt", "tls_key_file": "/etc/vault/server.key"});
        // Locking memory takes a capability that nodes do not have.
        let settings = json!({"storage": {"mysql": database}, "listener": [{"tcp": listener}], "disable_mlock": true,
            "max_lease_ttl": LONGEST_LEASE, "default_lease_ttl": LONGEST_LEASE});
        let pair = authority.issue(&Subject::server(node, [self.0.address(node).to_string()]))?;
        Ok([File::new(SETTINGS, settings.to_string())]
            .into_iter()
            .chain(pair_files("/etc/vault/server", &pair))
            .collect())
    }

    pub(super) fn command(&self, slot: Slot) -> Result<Vec<String>> {
        if slot.component == Component::Mariadb {
            return Ok(vec!["sh".into(), START_DATABASE.into()]);
        }
        let build = self.0.spec.vault.as_ref().context("there is no Vault")?.build();
        let own =
            vec![self.0.shelves.program(Component::Vault, &build)?, "server".into(), format!("-config={SETTINGS}")];
        Ok([self.0.clock_launcher(slot), own].concat())
    }

    /// Does nothing unless the scenario has one.
    pub(super) async fn boot(self) -> Result<()> {
        if self.0.spec.vault.is_none() {
            return Ok(());
        }
        tokio::try_join!(self.0.add_node(NodeName::Database), self.0.add_node(NodeName::Vault))?;
        self.0.boot_one(Slot::new(NodeName::Database, Component::Mariadb)).await?;
        self.0.boot_one(Slot::new(NodeName::Vault, Component::Vault)).await?;
        self.set_up().await.context("the cluster did not come up: cannot set Vault up")
    }

    async fn set_up(&self) -> Result<()> {
        let one_key = json!({"secret_shares": 1, "secret_threshold": 1});
        let keys: Initialised = self.put("sys/init", None, &one_key, CEREMONY).await?;
        keys.keys.iter().chain([&keys.root_token]).for_each(|key| self.0.recorder.secrets().remember(key));
        let root = &self.0.vault_keys.operators.get_or_init(|| keys).root_token;
        self.unseal().await?;
        let authority = &self.0.pki.kubernetes.pair;
        let lifetime = self.0.spec.certificates.lifetimes.of(Component::Kubelet).0.as_secs();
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
            self.send(Call::get(path, CEREMONY).with_object(Method::POST, &body), Some(root)).await.context(path)?;
        }
        Ok(())
    }

    async fn send(&self, call: Call, token: Option<&str>) -> Result<String> {
        let client =
            self.0.pki.client(&token.map_or(Credentials::Anonymous, |token| Credentials::Token(token.into())))?;
        let call = Call { path: format!("/v1/{}", call.path), ..call };
        client.once(&self.0.server(NodeName::Vault, PORT), &call).await.text()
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
        let key = self.0.vault_keys.operators.get().and_then(|own| own.keys.first()).context("it has no key")?;
        let status: SealStatus = self.put("sys/unseal", None, &json!({"key": key}), CEREMONY).await?;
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

    pub(super) async fn check_database(&self) -> Result<()> {
        let query = "mariadb --no-defaults --socket=/run/mariadb.sock --connect-timeout=2 vault -e 'SELECT 1'";
        self.0.node(NodeName::Database)?.run(query, &[]).await.map(drop)
    }
}
