//! Clients of an external cluster, from a kubeconfig.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::{HeaderMap, Request, Response};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use rollproof_agent::net::{Call, Client, Exchange, Server};
use rollproof_agent::wait::within;
use rollproof_cluster::secret::Secrets;
use rollproof_core::version::Version;
use rollproof_scenario::spec::ExternalSpec;

const CALL: Duration = Duration::from_secs(10);
/// A credential plugin may wait for a person to log in.
const LOG_IN: Duration = Duration::from_secs(300);
/// kube asks a plugin again once its token has under a minute left.
const RENEWAL: Duration = Duration::from_secs(5);

pub struct Access {
    pub server: Server,
    /// The context's.
    pub namespace: String,
    /// Both have the kubeconfig's credentials.
    pub admin: kube::Client,
    pub user: Client,
    /// The same, without them.
    tls: rustls::ClientConfig,
    _renewal: AbortOnDropHandle<()>,
}

pub async fn configuration(spec: &ExternalSpec) -> Result<Config> {
    let file = match &spec.kubeconfig {
        Some(path) => Kubeconfig::read_from(&path.0).with_context(|| format!("cannot use {}", path.0.display()))?,
        None => Kubeconfig::read().context("cannot use the default kubeconfig")?,
    };
    let names: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    let wanted =
        spec.context.as_ref().or(file.current_context.as_ref()).context("the kubeconfig has no current context")?;
    let context = file.contexts.iter().find(|context| context.name == *wanted).and_then(|named| named.context.as_ref());
    let context =
        context.with_context(|| format!("the kubeconfig has no context `{wanted}`; it has: {}", names.join(", ")))?;
    let cluster =
        file.clusters.iter().find(|named| named.name == context.cluster).and_then(|named| named.cluster.as_ref());
    let has_proxy = cluster.and_then(|cluster| cluster.proxy_url.as_ref()).is_some_and(|url| !url.is_empty());
    ensure!(!has_proxy, "the kubeconfig has a `proxy-url`, and the observers connect only straight to a server");
    let options = KubeConfigOptions { context: Some(wanted.clone()), ..Default::default() };
    let mut config = Config::from_custom_kubeconfig(file, &options).await?;
    ensure!(config.cluster_url.scheme_str() == Some("https"), "the server {} is not https", config.cluster_url);
    // kube would otherwise hide 429, 503 and 504.
    (config.default_retry, config.proxy_url) = (false, None);
    Ok(config)
}

fn server_of(config: &Config) -> Result<Server> {
    let authority = config.cluster_url.authority().context("the server has no host")?;
    let host = authority.host().trim_matches(['[', ']']).to_owned();
    Ok(Server {
        name: config.tls_server_name.clone().unwrap_or_else(|| host.clone()),
        connect_to: (host, authority.port_u16().unwrap_or(443)),
        authority: authority.to_string(),
        prefix: config.cluster_url.path().trim_end_matches('/').to_owned(),
    })
}

async fn hand_back(request: Request<Body>) -> Result<Response<HeaderMap>, BoxError> {
    Ok(Response::new(request.into_parts().0.headers))
}

impl Access {
    pub async fn open(spec: &ExternalSpec, secrets: Secrets) -> Result<Self> {
        let config = configuration(spec).await?;
        // These run the credential plugin, and block while it does.
        let log_in = tokio::task::spawn_blocking(move || {
            let layers = (config.auth_layer()?, config.extra_headers_layer()?);
            let mut bare = config.clone();
            bare.auth_info = Default::default();
            let tls = (config.rustls_client_config()?, bare.rustls_client_config()?);
            anyhow::Ok((layers, tls, kube::Client::try_from(config.clone())?, config))
        });
        let ((auth, extra), (user_tls, tls), admin, config) =
            within(LOG_IN, log_in).await.flatten().context("cannot use the kubeconfig's credentials")?;
        // kube gives its headers only to a request, so one is sent to a service that hands them back.
        let mirror = ServiceBuilder::new().option_layer(auth).layer(extra).service_fn(hand_back);
        let user = Client::configured(user_tls);
        let client = user.clone();
        let identify = move |headers: HeaderMap| {
            let credential =
                headers.get(http::header::AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
            credential.into_iter().for_each(|(_, value)| secrets.remember(value));
            client.identify(headers);
        };
        identify(
            mirror.clone().oneshot(Request::new(Body::empty())).await.map_err(|error| anyhow!(error))?.into_body(),
        );
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                let asked = mirror.clone().oneshot(Request::new(Body::empty()));
                // On a thread of its own, or a slow plugin would hold the observers up.
                match tokio::task::spawn_blocking(|| tokio::runtime::Handle::current().block_on(asked)).await {
                    Ok(Ok(headers)) => identify(headers.into_body()),
                    Ok(Err(error)) => tracing::warn!(
                        "cannot renew the credentials: {}",
                        rollproof_core::dumps::without_dumps(&error.to_string())
                    ),
                    Err(_) => return,
                }
            }
        });
        let (server, namespace) = (server_of(&config)?, config.default_namespace);
        Ok(Self { server, namespace, admin, user, tls, _renewal: AbortOnDropHandle::new(renewal) })
    }

    pub fn client_with(&self, token: &str) -> Result<Client> {
        let client = Client::configured(self.tls.clone());
        client.identify(HeaderMap::from_iter([(http::header::AUTHORIZATION, format!("Bearer {token}").try_into()?)]));
        Ok(client)
    }

    pub async fn send(&self, call: &Call) -> Exchange {
        self.user.once(&self.server, call).await
    }

    pub async fn version(&self) -> Result<Version> {
        Ok(self.send(&Call::get("/version", CALL)).await.json::<Info>()?.git_version.parse()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateways_path_and_a_server_name_are_kept() {
        let mut config = Config::new("https://gateway.example/k8s/clusters/c-1/".parse().unwrap());
        let server = server_of(&config).unwrap();
        assert_eq!((server.connect_to, &*server.prefix), (("gateway.example".to_owned(), 443), "/k8s/clusters/c-1"));
        (config.cluster_url, config.tls_server_name) = ("https://[::1]:6443".parse().unwrap(), Some("api".into()));
        let server = server_of(&config).unwrap();
        assert_eq!((server.connect_to, &*server.name, &*server.prefix), (("::1".to_owned(), 6443), "api", ""));
    }
}
