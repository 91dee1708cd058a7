//! Keeps a user's credentials fresh, as client-go does: shortly before they end, and after a 401.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use http::HeaderMap;

use rollproof_agent::net::Client;
use rollproof_cluster::secret::Secrets;
use rollproof_core::text::cause;

use super::kubeconfig::{Chosen, KubeconfigFiles};
use super::login::{Login, token_ends, token_in};

/// kube renews an OIDC token only in its last ten seconds.
const PERIOD: Duration = Duration::from_secs(1);
/// Between two logins that did not help. A plugin may open a browser for each.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MARGIN: Duration = Duration::from_secs(60);

pub struct Renewal {
    files: Arc<KubeconfigFiles>,
    chosen: Chosen,
    login: Login,
    headers: HeaderMap,
    /// When to log in again, if it is known.
    due: Option<SystemTime>,
    secrets: Secrets,
    pub client: Client,
    /// Set by whoever gets a 401.
    pub was_refused: Arc<AtomicBool>,
}

impl Renewal {
    pub async fn begin(files: Arc<KubeconfigFiles>, chosen: Chosen, secrets: Secrets) -> Result<Self> {
        let login = Login::with(chosen.config.clone()).await?;
        let (client, headers, due, was_refused) =
            (Client::configured(login.tls.clone()), HeaderMap::new(), None, Arc::default());
        let mut this = Self { files, chosen, login, headers, due, secrets, client, was_refused };
        // The first token may have run out already.
        let provider = this.chosen.config.auth_info.auth_provider.as_ref();
        let first =
            provider.and_then(|provider| format!("Bearer {}", provider.config.get("id-token")?).try_into().ok());
        this.headers.extend(first.map(|value| (http::header::AUTHORIZATION, value)));
        this.plan();
        this.identify(false).await.map(|()| this)
    }

    pub fn anonymous(&self) -> rustls::ClientConfig {
        self.login.anonymous.clone()
    }

    pub async fn run(mut self) {
        let (mut pause, mut warned) = (PERIOD, None);
        loop {
            tokio::time::sleep(pause).await;
            let was_refused = self.was_refused.swap(false, Ordering::Relaxed);
            let failure = self.renew(was_refused).await.err().as_ref().map(cause);
            pause = if was_refused || failure.is_some() { (pause * 2).min(LONGEST_PAUSE) } else { PERIOD };
            if let Some(why) = failure.as_ref().filter(|_| failure != warned) {
                tracing::warn!("cannot renew the credentials: {why}");
            }
            warned = failure;
        }
    }

    async fn renew(&mut self, was_refused: bool) -> Result<()> {
        // A provider's newest refresh token is in kube's memory alone.
        let may_help = was_refused && self.chosen.config.auth_info.auth_provider.is_none();
        let is_due = self.due.is_some_and(|due| SystemTime::now() >= due);
        if !may_help && !is_due && self.identify(false).await.is_ok() {
            return Ok(());
        }
        let chosen = self.files.choose(Some(&self.chosen.context))?;
        ensure!(chosen.config.cluster_url == self.chosen.config.cluster_url, "the context now names another server");
        let login = Login::with(chosen.config.clone()).await?;
        login.headers().await?;
        let has_new_certificate = login.certificate != self.login.certificate;
        (self.chosen, self.login) = (chosen, login);
        self.plan();
        self.identify(has_new_certificate).await
    }

    fn plan(&mut self) {
        let now = SystemTime::now();
        let early = |end: SystemTime| end - MARGIN.min(end.duration_since(now).unwrap_or_default() / 3);
        let of_file = self.chosen.config.auth_info.token_file.as_ref().map(|_| now + MARGIN);
        self.due = self.login.certificate_ends().map(early).into_iter().chain(of_file).min();
    }

    async fn identify(&mut self, has_new_certificate: bool) -> Result<()> {
        let headers = self.login.headers().await?;
        let (old, new) = (token_in(&self.headers), token_in(&headers));
        new.into_iter().for_each(|token| self.secrets.remember(token));
        let expires = self.login.certificate_ends().or_else(|| token_ends(new?));
        self.client.identify(has_new_certificate.then(|| self.login.tls.clone()), headers.clone(), expires);
        let renewed =
            old.zip(new).filter(|(old, new)| old != new && self.chosen.config.auth_info.auth_provider.is_some());
        if let Some(Err(error)) = renewed.map(|(old, new)| self.files.share_id_token(old, new)) {
            tracing::warn!("{}", cause(&error));
        }
        self.headers = headers;
        Ok(())
    }
}
