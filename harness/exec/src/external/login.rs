//! Turns a kubeconfig's user into a TLS configuration and headers.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, Request, Response};
use kube::Config;
use kube::client::{AuthError, Body, ConfigExt};
use kube::config::ExecConfig;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::Value;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use rollproof_agent::wait::within;

/// A credential plugin may wait for a person to log in.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Login {
    pub tls: ClientConfig,
    /// The same, without a client certificate.
    pub anonymous: ClientConfig,
    pub certificate: Option<CertificateDer<'static>>,
    /// kube gives its headers only to a request, so one is sent to a service that hands them back.
    mirror: BoxCloneSyncService<Request<Body>, Response<HeaderMap>, BoxError>,
    plugin: Option<ExecConfig>,
}

async fn hand_back(request: Request<Body>) -> Result<Response<HeaderMap>, BoxError> {
    Ok(Response::new(request.into_parts().0.headers))
}

impl Login {
    /// Runs the credential plugin, if there is one.
    pub async fn with(config: Config) -> Result<Self> {
        within(PATIENCE, tokio::task::spawn_blocking(|| Self::blocking(config))).await.flatten()
    }

    fn blocking(mut config: Config) -> Result<Self> {
        // kube would send the file's last line end with it.
        if let Some(path) = config.auth_info.token_file.take() {
            let token = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
            config.auth_info.token = Some(token.trim().to_owned().into());
        }
        let plugin = config.auth_info.exec.clone();
        let auth = config.auth_layer().map_err(|error| match error {
            kube::Error::Auth(error) => explain(&error, plugin.as_ref()),
            other => other.into(),
        })?;
        let mut bare = config.clone();
        bare.auth_info = Default::default();
        let anonymous = bare.rustls_client_config()?;
        let mut tls =
            if plugin.is_some() && auth.is_none() { config.rustls_client_config()? } else { anonymous.clone() };
        if let Some(key) = key_of(&serde_json::to_value(&config.auth_info)?)? {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
        }
        let schemes = tls.crypto_provider().signature_verification_algorithms.supported_schemes();
        let certificate =
            tls.client_auth_cert_resolver.resolve(&[], &schemes).and_then(|key| key.cert.first().cloned());
        let mirror =
            ServiceBuilder::new().option_layer(auth).layer(config.extra_headers_layer()?).service_fn(hand_back);
        Ok(Self { tls, anonymous, certificate, mirror: BoxCloneSyncService::new(mirror), plugin })
    }

    /// kube renews a plugin's token, or an OIDC provider's, shortly before it ends.
    pub async fn headers(&self) -> Result<HeaderMap> {
        let ask = self.mirror.clone().oneshot(Request::new(Body::empty()));
        let explained = |error: BoxError| match error.downcast::<AuthError>() {
            Ok(error) => explain(&error, self.plugin.as_ref()),
            Err(other) => anyhow!(other),
        };
        within(PATIENCE, async { ask.await.map(Response::into_body).map_err(explained) }).await
    }

    pub fn certificate_ends(&self) -> Option<SystemTime> {
        let (_, parsed) = x509_parser::parse_x509_certificate(self.certificate.as_ref()?).ok()?;
        UNIX_EPOCH.checked_add(Duration::from_secs(parsed.validity().not_after.timestamp().try_into().ok()?))
    }
}

/// Made without rustls's comparison of key and certificate, which refuses the X.509 v1 certificates of MicroK8s.
fn key_of(user: &Value) -> Result<Option<CertifiedKey>> {
    let read = |field: &str| match (user[format!("{field}-data")].as_str(), user[field].as_str()) {
        (Some(data), _) if !data.is_empty() => {
            BASE64_STANDARD.decode(data).map(Some).with_context(|| format!("{field}-data"))
        }
        (_, Some(path)) if !path.is_empty() => {
            std::fs::read(path).map(Some).with_context(|| format!("cannot read {path}"))
        }
        _ => Ok(None),
    };
    let Some(certificates) = read("client-certificate")? else { return Ok(None) };
    let chain = CertificateDer::pem_slice_iter(&certificates).collect::<Result<Vec<_>, _>>();
    let key = read("client-key")?.context("the client certificate has no key")?;
    let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| anyhow!("the client key is no private key in PEM"))?;
    let key = rollproof_agent::net::crypto().key_provider.load_private_key(key).context("the client key")?;
    Ok(Some(CertifiedKey::new(chain.context("the client certificate")?, key)))
}

/// kube's own words quote what the plugin printed, which may be a credential.
fn explain(error: &AuthError, plugin: Option<&ExecConfig>) -> anyhow::Error {
    let command = plugin.and_then(|plugin| plugin.command.as_deref()).unwrap_or_default();
    match error {
        AuthError::AuthExecStart(error) => {
            let hint =
                plugin.and_then(|plugin| plugin.install_hint.as_ref()).map(|hint| format!("\n  help: {}", hint.trim()));
            anyhow!("cannot run the credential plugin {command}: {error}{}", hint.unwrap_or_default())
        }
        AuthError::AuthExecRun { cmd, out } => {
            String::from_utf8_lossy(&out.stderr).lines().for_each(|line| tracing::warn!("{cmd}: {line}"));
            anyhow!("the credential plugin {cmd} failed ({})", out.status)
        }
        AuthError::AuthExecParse(_) => anyhow!("the credential plugin {command} printed no ExecCredential"),
        other => anyhow!("{other}"),
    }
}

pub fn token_in(headers: &HeaderMap) -> Option<&str> {
    Some(headers.get(http::header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?.1)
}

/// `None` unless it is a JSON Web Token that says.
pub fn token_ends(token: &str) -> Option<SystemTime> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?)
}

#[cfg(test)]
mod tests {
    use rollproof_cluster::pki::Authority;
    use rollproof_core::value::Period;

    use super::*;

    fn failure(plugin: &str) -> String {
        rollproof_agent::net::install_crypto();
        let mut config = Config::new("https://localhost".parse().unwrap());
        config.auth_info.exec = Some(rollproof_core::yaml::from_str(plugin).unwrap());
        format!("{:#}", Login::blocking(config).map(drop).unwrap_err())
    }

    #[test]
    fn a_version_1_certificate_is_used() {
        rollproof_agent::net::install_crypto();
        let pair = Authority::new("admin", Period::secs(60)).unwrap().pair;
        let mut der = CertificateDer::from_pem_slice(pair.cert.as_bytes()).unwrap().to_vec();
        let version = der.windows(5).position(|field| field == [0xa0, 3, 2, 1, 2]).unwrap();
        der[version + 4] = 0;
        let cert =
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(&der));
        let mut config = Config::new("https://localhost".parse().unwrap());
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(cert));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(pair.key).into());
        assert!(config.rustls_client_config().is_err(), "kube takes it now, so `key_of` can go");
        assert_eq!(Login::blocking(config).unwrap().certificate.as_deref(), Some(&der[..]));
    }

    #[test]
    fn a_plugin_that_fails_is_named_and_its_output_is_not_quoted() {
        let missing = failure("{command: no-such-plugin, installHint: Ask the platform team.}");
        assert!(
            missing.contains("plugin no-such-plugin") && missing.ends_with("help: Ask the platform team."),
            "{missing}"
        );
        assert_eq!(
            failure("{command: sh, args: [-c, 'echo CANARY; exit 3']}"),
            "the credential plugin sh failed (exit status: 3)"
        );
        assert_eq!(failure("{command: echo, args: [CANARY]}"), "the credential plugin echo printed no ExecCredential");
    }
}
