//! Gathers credentials of each kind as the run goes on, and presents all of them to each apiserver.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::join_all;
use http::Method;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use parking_lot::Mutex;
use serde_json::{Value, json};

use rollproof_agent::csr;
use rollproof_agent::net::{Call, Client, Credentials};
use rollproof_agent::wait::until;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::pki::Subject;
use rollproof_core::component::Component;
use rollproof_core::history::Function;
use rollproof_core::node::NodeName;

use super::{Apiserver, ApiserverCheck, Miss, TIMEOUT, Tried};
use crate::observe::Tasks;
use crate::observe::admin_client::{AdminClient, get};
use crate::observe::api::NAMESPACE;

const ACCOUNT: &str = "observer";
const USER: &str = "rollproof-credentials";
/// Beyond this many, the oldest half and the newest stay.
const MOST: usize = 16;
const YEAR: u64 = 365 * 86_400;
/// One that is this close to its end is no longer presented.
const MARGIN: Duration = Duration::from_secs(15);
const SIGNING: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Credential {
    /// Such as `a bootstrap token`.
    what: String,
    client: Client,
    expires: Option<SystemTime>,
}

pub struct Authentication {
    cluster: Arc<Cluster>,
    credentials: Mutex<Vec<Credential>>,
    /// Each apiserver process that has signed a token, by its node and the number of its start.
    signers: Mutex<BTreeSet<(NodeName, usize)>>,
}

impl Authentication {
    pub async fn start(cluster: Arc<Cluster>, tasks: &Tasks) -> Result<Arc<Self>> {
        let this = Arc::new(Self { cluster, credentials: Mutex::default(), signers: Mutex::default() });
        let (cluster, limit) = (&this.cluster, this.cluster.spec.start_timeout.0);
        let pair = cluster.pki.kubernetes.issue(&Subject::client(USER, None))?;
        this.add("a client certificate from the cluster's first CA", &pair.credentials(), None)?;
        let token = until(limit, || cluster.admin.timeless_token(NAMESPACE, ACCOUNT)).await;
        let token = token.context("the cluster did not come up")?;
        this.add("a service account's token from a Secret", &Credentials::Token(token), None)?;
        until(limit, || cluster.admin.allow_tls_bootstrap()).await.context("the cluster did not come up")?;
        // A cluster may have these turned off.
        let (bootstrap, balancer) = (cluster.admin.bootstrap_token(), cluster.network.api(NodeName::Balancer));
        let (client, call) = (cluster.pki.client(&bootstrap)?, Call::get("/api", TIMEOUT));
        if until(TIMEOUT, || async { client.once(&balancer, &call).await.text() }).await.is_ok() {
            this.add("a bootstrap token", &bootstrap, None)?;
        }
        // Whether a credential with dates is valid depends on the clock that reads it.
        if !cluster.needs.clocks {
            let nodes = cluster.nodes.running(Component::Apiserver).into_iter();
            join_all(nodes.map(|node| this.get_token_from(node))).await;
            tasks.spawn_loop(this.clone().get_certificates());
        }
        Ok(this)
    }

    fn add(&self, what: &str, credentials: &Credentials, expires: Option<SystemTime>) -> Result<()> {
        let (client, mut all) = (self.cluster.pki.client(credentials)?, self.credentials.lock());
        if all.len() == MOST {
            all.remove(MOST / 2);
        }
        all.push(Credential { what: what.to_owned(), client, expires });
        Ok(())
    }

    /// One from each process, since each reads the signing key when it starts.
    async fn get_token_from(&self, node: NodeName) -> Result<(), Miss> {
        let (cluster, at) = (&self.cluster, self.cluster.recorder.now());
        let signer = (node, cluster.nodes.get(node)?.process(Component::Apiserver).starts);
        if cluster.needs.clocks || self.signers.lock().contains(&signer) {
            return Ok(());
        }
        let call = Call::get(format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{ACCOUNT}/token"), TIMEOUT);
        let call = call.with_object(Method::POST, &json!({"spec": {"expirationSeconds": YEAR}}));
        let answer = cluster.pki.admin_client.once(&cluster.network.api(node), &call).await;
        if !answer.outcome.is_success() {
            return Err(Miss::of(&format!("{node} signs no token"), &answer));
        }
        let status = answer.json::<TokenRequest>()?.status.context("the answer has no token")?;
        let token: Option<String> = status.token.into();
        let expires = Option::from(status.expiration_timestamp)
            .map(|end: k8s_openapi::apimachinery::pkg::apis::meta::v1::Time| end.0.into());
        if self.signers.lock().insert(signer) {
            let what = format!("a service account's token that {node} signed at {at}");
            self.add(&what, &Credentials::Token(token.unwrap_or_default()), expires)?;
        }
        Ok(())
    }

    /// One from each leading controller-manager. One that signs none is for `csr-approved` to find.
    async fn get_certificates(self: Arc<Self>) {
        let mut signer = None;
        loop {
            if let Ok(holder) = self.cluster.admin.holder_of(Component::ControllerManager.name()).await
                && signer.as_ref() != Some(&holder)
                && self.get_certificate(&holder).await.is_ok()
            {
                signer = Some(holder);
            }
            self.cluster.recorder.sleep(Function::Authentication.period()).await;
        }
    }

    async fn get_certificate(&self, holder: &str) -> Result<()> {
        let (mut admin, (request, key)) = (AdminClient::new(self.cluster.clone()), csr::for_user(USER)?);
        let collection = csr::collection(csr::VERSIONS[0]);
        let mut made: Value = admin.send(&get(&collection).with_object(Method::POST, &request)).await?.json()?;
        let path = format!("{collection}/{}", made["metadata"]["name"].as_str().context("it has no name")?);
        made["status"] = json!({"conditions": [{"type": "Approved", "status": "True"}]});
        admin.send(&get(format!("{path}/approval")).with_object(Method::PUT, &made)).await?.text()?;
        let signed = || async {
            let read = AdminClient::new(self.cluster.clone()).send(&get(&path)).await?;
            read.json::<CertificateSigningRequest>()?.status.and_then(|it| it.certificate).context("it is not signed")
        };
        let signed = until(SIGNING, signed).await;
        admin.delete(&path).await?;
        let pem = signed?.0;
        let expires = x509_parser::pem::parse_x509_pem(&pem)?.1.parse_x509()?.validity().not_after.to_datetime();
        let signer = NodeName::of_holder(holder).map(|node| format!(" on {node}")).unwrap_or_default();
        let at = self.cluster.recorder.now();
        let what = format!("a client certificate that the controller-manager{signer} signed at {at}");
        self.add(&what, &Credentials::Certificate { cert: String::from_utf8(pem)?, key }, Some(expires.into()))
    }
}

#[async_trait]
impl ApiserverCheck for Authentication {
    async fn try_through(&self, apiserver: &Apiserver) -> Tried {
        let (node, signed) = (apiserver.node, self.get_token_from(apiserver.node).await);
        let mut all = self.credentials.lock().clone();
        let now = SystemTime::now() + self.cluster.recorder.skipped();
        all.retain(|credential| credential.expires.is_none_or(|end| now + MARGIN < end));
        let (server, call) = (self.cluster.network.api(node), Call::get("/api", TIMEOUT));
        let mut untried = None;
        for Credential { what, client, .. } in &all {
            let answer = client.once(&server, &call).await;
            // To be forbidden, it must have been recognized.
            let is_known = answer.has_status(403) && !answer.error_message().contains("system:anonymous");
            match Miss::of(&format!("{node} refuses {what}"), &answer) {
                _ if answer.outcome.is_success() || is_known => {}
                miss @ Miss::Untried(_) => untried = Some(miss),
                refusal => return Err(refusal),
            }
        }
        signed?;
        untried.map_or(Ok(all.len()), Err)
    }
}
