//! Credentials that run out while `watch` observes, and a proxy on the way.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rcgen::{CertificateParams, DistinguishedName, DnType, Issuer, KeyPair};
use serde_json::{Value, json};

use crate::common::rollproof;
use crate::kept::{Kept, SMALL, of};
use crate::run::docker;

const LIFETIME: Duration = Duration::from_secs(5);

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// As a credential plugin prints it.
fn short_lived(issuer: &Issuer<KeyPair>) -> Value {
    let (mut params, key) = (named("operator"), rollproof_agent::net::new_key().unwrap());
    params.not_after = (SystemTime::now() + LIFETIME).into();
    let status = json!({"clientCertificateData": params.signed_by(&key, issuer).unwrap().pem(), "clientKeyData": key.serialize_pem()});
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})
}

/// The lines before the first empty one.
fn head_of(reader: &mut impl BufRead) -> Vec<String> {
    reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// An HTTP proxy for `server` alone. Returns its URL, and counts its tunnels.
fn proxy_to(server: String, tunnels: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    let copy = |mut from: TcpStream, mut to: TcpStream| {
        std::thread::spawn(move || std::io::copy(&mut from, &mut to).map(drop).and(to.shutdown(Shutdown::Both)))
    };
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(10_000) {
            let head = head_of(&mut BufReader::new(&client)).join("\n");
            let is_allowed = head.starts_with(&format!("CONNECT {server} ")) && head.contains("Basic bWU6c2VjcmV0");
            if is_allowed
                && let Ok(upstream) = TcpStream::connect(&server)
                && client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").is_ok()
            {
                tunnels.fetch_add(1, Ordering::Relaxed);
                copy(client.try_clone().unwrap(), upstream.try_clone().unwrap());
                copy(upstream, client);
            }
        }
    });
    url
}

#[test]
fn a_plugins_certificate_is_renewed_through_a_proxy_and_one_that_is_not_leaves_a_gap() {
    let kept = Kept::of(SMALL);
    kept.kubectl("create clusterrolebinding operator --clusterrole=cluster-admin --user=operator");
    let key = docker(&["exec", &format!("rollproof-{}-cp-1", kept.run.id()), "cat", "/etc/kubernetes/pki/ca.key"]);
    let (issuer, file) = (Issuer::new(named("kubernetes"), KeyPair::from_pem(&key).unwrap()), kept.path("credential"));
    let issue = || {
        fs::write(kept.path("draft"), short_lived(&issuer).to_string()).unwrap();
        fs::rename(kept.path("draft"), &file).unwrap();
    };
    let (mut cluster, tunnels) = (kept.access().0, Arc::new(AtomicUsize::new(0)));
    cluster["proxy-url"] =
        proxy_to(cluster["server"].as_str().unwrap().replace("https://", ""), tunnels.clone()).into();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "cat", "args": [file]});
    let config = kept.kubeconfig_of(cluster, json!({"exec": plugin}));
    let arguments = ["--kubeconfig", &config, "--allow-no-change", "--", "sleep", "14"];

    issue();
    let is_over = AtomicBool::new(false);
    let renewed = std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..240).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                issue();
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        // This also shows that the namespace is removed, long after the first certificate has ended.
        let result = kept.watch(0, &arguments);
        is_over.store(true, Ordering::Relaxed);
        result
    });
    assert!(of(&renewed, "leader-elected")["verdict"] == "held" && tunnels.load(Ordering::Relaxed) > 50, "{renewed}");

    issue();
    let lapsed = kept.watch(3, &[&["--read-only", "--timeout", "16s"], &arguments[..]].concat());
    for name in ["api-available", "upgrade-complete"] {
        assert!(of(&lapsed, name)["summary"].as_str().unwrap().starts_with("the credentials ran out"), "{lapsed}");
    }
}

/// An OIDC provider that takes its refresh token once. Returns its URL and its certificate.
fn provider_of(id_token: String) -> (String, String) {
    let (listener, own) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rollproof_agent::net::crypto()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        config.with_single_cert(vec![own.cert.der().clone()], own.signing_key.serialize_der().try_into().unwrap());
    let (config, endpoint, mut token) = (Arc::new(config.unwrap()), format!("{url}/token"), Some(id_token));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten().take(100) {
            let mut stream = BufReader::new(rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                client,
            ));
            let head = head_of(&mut stream);
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let _ = stream.read_exact(&mut vec![0; length.unwrap_or(0)]);
            let body = json!({"token_endpoint": endpoint, "id_token": length.and_then(|_| token.take())}).to_string();
            let _ = write!(
                stream.get_mut(),
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    (url, own.cert.pem())
}

#[test]
#[ignore = "nightly"]
fn an_oidc_token_is_renewed_for_the_command_too_and_a_valid_token_that_is_refused_is_an_outage() {
    let kept = Kept::of(SMALL);
    kept.kubectl("create serviceaccount operator");
    kept.kubectl("create clusterrolebinding operator --clusterrole=cluster-admin --serviceaccount=default:operator");
    // The cluster takes a service account's token, which is a JSON Web Token as a provider's is.
    let token = kept.kubectl("create token operator").trim().to_owned();
    let (issuer, authority) = provider_of(token.clone());
    fs::write(kept.path("provider.crt"), authority).unwrap();
    let ended = ["{}", r#"{"exp":1}"#, "none"].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    let settings = json!({"idp-issuer-url": issuer, "client-id": "a", "client-secret": "b", "refresh-token": "c", "id-token": ended});
    let config = kept.kubeconfig_of(kept.access().0, json!({"auth-provider": {"name": "oidc", "config": settings}}));
    let mut watch = rollproof(&["watch", "--kubeconfig", &config, "--allow-no-change", "--out"]);
    watch.arg(kept.path("watched")).args(["--", &kept.kubectl, "get", "namespaces"]);
    kept.judged(0, watch.env("SSL_CERT_FILE", kept.path("provider.crt")));

    // A bootstrap token does not say when it ends. This one works again, so it had not run out.
    let secret = "-n kube-system secret generic bootstrap-token-abcdef --type=bootstrap.kubernetes.io/token \
        --from-literal=token-id=abcdef --from-literal=token-secret=0123456789abcdef --from-literal=usage-bootstrap-authentication=true";
    kept.kubectl(&format!("create {secret}"));
    kept.kubectl("create clusterrolebinding opaque --clusterrole=cluster-admin --user=system:bootstrap:abcdef");
    let config = kept.kubeconfig_of(kept.access().0, json!({"token": "abcdef.0123456789abcdef"}));
    let admin = format!("{} --kubeconfig {}", kept.kubectl, kept.kubeconfig);
    let script = format!(
        "{admin} delete -n kube-system secret bootstrap-token-abcdef; sleep 14; {admin} create {secret}; sleep 2"
    );
    let arguments =
        ["--kubeconfig", &config, "--read-only", "--allow-no-change", "--max-outage", "2s", "--", "sh", "-c", &script];
    assert!(of(&kept.watch(1, &arguments), "api-available").to_string().contains("status 401"));

    // The apiserver remembers a token for ten seconds.
    let config = kept.kubeconfig_of(kept.access().0, json!({"token": token}));
    let script = format!("{} delete serviceaccount operator; sleep 18", kept.kubectl);
    let mut watch =
        rollproof(&["watch", "--kubeconfig", &config, "--read-only", "--timeout", "20s", "--", "sh", "-c", &script]);
    assert!(crate::common::exits(1, watch.current_dir(kept.path(""))).contains("status 401"));
}
