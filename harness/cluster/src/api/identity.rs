//! Clients for the identities that scenarios name.

use anyhow::Result;

use rollproof_agent::net::{Client, Credentials};
use rollproof_core::value::Identity;

use super::AdminApi;
use crate::pki::Subject;

impl AdminApi {
    pub async fn client_as(&self, identity: &Identity) -> Result<Client> {
        let credentials = match identity {
            Identity::Admin => return Ok(self.pki.admin_client.clone()),
            Identity::Anonymous => Credentials::Anonymous,
            Identity::User { name, group } => {
                self.pki.kubernetes.issue(&Subject::client(name, group.as_deref()))?.credentials()
            }
            Identity::Token(step) => anyhow::bail!("only a step can use the token of `{step}`"),
            Identity::ServiceAccount { namespace, name } => {
                Credentials::Token(self.token(namespace.as_str(), name.as_str()).await?)
            }
        };
        self.pki.client(&credentials)
    }
}
