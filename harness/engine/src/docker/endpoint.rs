//! Finds the engine as `docker` does, and failing that as `podman` does.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";
const PODMAN_SOCKET: &str = "/run/podman/podman.sock";
/// Under `XDG_RUNTIME_DIR`.
const ROOTLESS_SOCKETS: [&str; 2] = ["docker.sock", "podman/podman.sock"];

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Unix(PathBuf),
    Tcp { host: String, port: u16, tls: Option<Tls> },
    Ssh { host: String, user: Option<String>, port: Option<u16>, socket: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    /// With any of `ca.pem`, `cert.pem` and `key.pem`.
    pub folder: PathBuf,
    pub verifies: bool,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub address: Address,
    /// Such as `ssh://build-1 (the context ci)`.
    shown: String,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Config {
    current_context: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ContextFile {
    endpoints: Endpoints,
}

#[derive(Deserialize)]
struct Endpoints {
    docker: ContextEndpoint,
}

#[derive(Deserialize)]
struct ContextEndpoint {
    #[serde(rename = "Host")]
    host: String,
    #[serde(rename = "SkipTLSVerify", default)]
    skips_verifying: bool,
}

impl Endpoint {
    /// `variable` gives the environment's variables that are not empty.
    pub fn find(variable: impl Fn(&str) -> Option<String>, is_socket: impl Fn(&Path) -> bool) -> Result<Self> {
        let folder = config_folder(&variable);
        let verifies = variable("DOCKER_TLS_VERIFY").is_some();
        let tls = (verifies || variable("DOCKER_TLS").is_some())
            .then(|| Tls { folder: variable("DOCKER_CERT_PATH").map_or(folder.clone(), PathBuf::from), verifies });
        if let Some(host) = variable("DOCKER_HOST") {
            return Self::at(&host, tls, "DOCKER_HOST");
        }
        let current = || anyhow::Ok(read::<Config>(&folder.join("config.json"))?.unwrap_or_default().current_context);
        let context = variable("DOCKER_CONTEXT").map_or_else(current, Ok)?;
        if !["", "default"].contains(&context.as_str()) {
            return Self::of_context(&folder, &context);
        }
        if tls.is_some() {
            return Self::at("tcp://localhost:2376", tls, "the default with TLS");
        }
        if let Some(host) = variable("CONTAINER_HOST").filter(|_| !is_socket(DOCKER_SOCKET.as_ref())) {
            return Self::at(&host, None, "CONTAINER_HOST");
        }
        let rootless =
            variable("XDG_RUNTIME_DIR").map(|folder| ROOTLESS_SOCKETS.map(|name| Path::new(&folder).join(name)));
        let mut sockets =
            [DOCKER_SOCKET.into()].into_iter().chain(rootless.into_iter().flatten()).chain([PODMAN_SOCKET.into()]);
        let socket: PathBuf = sockets.find(|socket| is_socket(socket)).unwrap_or(DOCKER_SOCKET.into());
        Ok(Self { shown: format!("unix://{}", socket.display()), address: Address::Unix(socket) })
    }

    fn of_context(folder: &Path, name: &str) -> Result<Self> {
        let (store, id) = (folder.join("contexts"), hex::encode(Sha256::digest(name)));
        let file = read::<ContextFile>(&store.join("meta").join(&id).join("meta.json"))?;
        let ContextEndpoint { host, skips_verifying } = file
            .with_context(|| format!("Docker has no context `{name}`\n  help: `docker context ls` lists them"))?
            .endpoints
            .docker;
        let folder = store.join("tls").join(&id).join("docker");
        let tls = (skips_verifying || folder.is_dir()).then_some(Tls { folder, verifies: !skips_verifying });
        Self::at(&host, tls, &format!("the context {name}"))
    }

    fn at(host: &str, tls: Option<Tls>, source: &str) -> Result<Self> {
        let address = address(host, tls).with_context(|| format!("{source} names no engine"))?;
        Ok(Self { address, shown: format!("{host} ({source})") })
    }
}

pub fn config_folder(variable: impl Fn(&str) -> Option<String>) -> PathBuf {
    let home = || variable("HOME").map(PathBuf::from).or_else(dirs::home_dir).unwrap_or_default();
    variable("DOCKER_CONFIG").map_or_else(|| home().join(".docker"), PathBuf::from)
}

/// `None` if there is no such file, or an empty one.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parsed = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        Ok(text) if text.trim().is_empty() => return Ok(None),
        text => text.map_err(anyhow::Error::from).and_then(|text| Ok(serde_json::from_str(&text)?)),
    };
    parsed.with_context(|| format!("cannot read {}", path.display()))
}

fn address(text: &str, tls: Option<Tls>) -> Result<Address> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("tcp", text));
    if scheme == "unix" {
        return Ok(Address::Unix(if rest.is_empty() { DOCKER_SOCKET } else { rest }.into()));
    }
    let implied = if rest.starts_with(':') { "localhost" } else { "" };
    // Under `http`, the parser would drop port 80.
    let url = Url::parse(&format!("tcp://{implied}{rest}"))?;
    ensure!(url.password().is_none(), "it cannot have a password");
    let host = url.host_str().unwrap_or("localhost").trim_matches(['[', ']']).to_owned();
    let given = |part: &str| Some(part.to_owned()).filter(|part| !part.trim_matches('/').is_empty());
    match scheme {
        "tcp" | "http" => Ok(Address::Tcp { host, port: url.port().unwrap_or(2375), tls }),
        "ssh" => Ok(Address::Ssh { host, user: given(url.username()), port: url.port(), socket: given(url.path()) }),
        _ => bail!("`{scheme}://` is not one of unix://, tcp:// and ssh://"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Home(tempfile::TempDir);

    impl Home {
        /// The files are as `docker context create` and `use` write them.
        fn with_contexts() -> Self {
            let home = Self(tempfile::tempdir().unwrap());
            home.write("config.json", r#"{"auths": {}, "currentContext": "colima"}"#);
            for (name, host) in [("colima", "unix:///home/me/.colima/docker.sock"), ("far", "tcp://far:2376")] {
                let endpoint = format!(r#"{{"docker":{{"Host":"{host}","SkipTLSVerify":false}}}}"#);
                let file = format!("contexts/meta/{}/meta.json", hex::encode(Sha256::digest(name)));
                home.write(&file, &format!(r#"{{"Name":"{name}","Metadata":{{}},"Endpoints":{endpoint}}}"#));
            }
            home
        }

        fn write(&self, name: &str, text: &str) -> PathBuf {
            let path = self.0.path().join(".docker").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, text).unwrap();
            path
        }

        fn find(&self, variables: &[(&str, &str)], sockets: &[&str]) -> Result<Address> {
            let home = [("HOME", self.0.path().to_str().unwrap())];
            let variable = |name: &str| Some(variables.iter().chain(&home).find(|it| it.0 == name)?.1.to_owned());
            Ok(Endpoint::find(variable, |path| sockets.iter().any(|it| path == Path::new(it)))?.address)
        }
    }

    fn unix(path: &str) -> Address {
        Address::Unix(path.into())
    }

    fn tcp(host: &str, port: u16, tls: Option<Tls>) -> Address {
        Address::Tcp { host: host.into(), port, tls }
    }

    #[test]
    fn the_variable_comes_before_the_context_and_that_before_a_local_socket() {
        let home = Home::with_contexts();
        let find = |variables| home.find(variables, &[DOCKER_SOCKET]).unwrap();
        assert_eq!(find(&[]), unix("/home/me/.colima/docker.sock"));
        assert_eq!(find(&[("DOCKER_CONTEXT", "far")]), tcp("far", 2376, None));
        assert_eq!(find(&[("DOCKER_CONTEXT", "default")]), unix(DOCKER_SOCKET));
        assert_eq!(find(&[("DOCKER_CONTEXT", "far"), ("DOCKER_HOST", "unix:///a b")]), unix("/a b"));
        assert_eq!(find(&[("DOCKER_CONFIG", "/nowhere")]), unix(DOCKER_SOCKET));
    }

    #[test]
    fn a_missing_context_or_a_damaged_file_never_leads_to_another_engine() {
        let home = Home::with_contexts();
        let error = |variables| format!("{:#}", home.find(variables, &[DOCKER_SOCKET]).unwrap_err());
        assert!(error(&[("DOCKER_CONTEXT", "gone")]).contains("no context `gone`"));
        assert!(error(&[("DOCKER_HOST", "npipe:////./pipe/docker")]).contains("is not one of"));
        assert!(!error(&[("DOCKER_HOST", "ssh://me:hunter2@far")]).contains("hunter2"));
        home.write("config.json", r#"{"currentContext": "col"#);
        assert!(error(&[]).contains("config.json"));
    }

    #[test]
    fn a_context_has_its_own_certificates_and_the_variables_do_not_reach_it() {
        let home = Home::with_contexts();
        let asked = [("DOCKER_CONTEXT", "far"), ("DOCKER_TLS_VERIFY", "1"), ("DOCKER_CERT_PATH", "/certs")];
        assert_eq!(home.find(&asked, &[]).unwrap(), tcp("far", 2376, None));
        let ca = home.write(&format!("contexts/tls/{}/docker/ca.pem", hex::encode(Sha256::digest("far"))), "");
        let tls = Tls { folder: ca.parent().unwrap().into(), verifies: true };
        assert_eq!(home.find(&asked, &[]).unwrap(), tcp("far", 2376, Some(tls)));
        let tls = Tls { folder: "/certs".into(), verifies: true };
        assert_eq!(
            home.find(&[&asked[..], &[("DOCKER_HOST", "docker")]].concat(), &[]).unwrap(),
            tcp("docker", 2375, Some(tls))
        );
    }

    #[test]
    fn without_docker_a_rootless_engine_or_podman_is_found() {
        let (home, user) = (Home(tempfile::tempdir().unwrap()), [("XDG_RUNTIME_DIR", "/run/user/7")]);
        for socket in ["/run/user/7/docker.sock", "/run/user/7/podman/podman.sock", PODMAN_SOCKET] {
            assert_eq!(home.find(&user, &[socket, PODMAN_SOCKET]).unwrap(), unix(socket));
        }
        assert_eq!(home.find(&[("CONTAINER_HOST", "unix:///p.sock")], &[PODMAN_SOCKET]).unwrap(), unix("/p.sock"));
    }

    #[test]
    fn addresses_are_read_as_docker_reads_them() {
        let read = |text| address(text, None).unwrap();
        assert_eq!([read(":2375"), read("tcp://[::1]:80")], [tcp("localhost", 2375, None), tcp("::1", 80, None)]);
        let (host, user) = ("far".to_owned(), Some("me".to_owned()));
        assert_eq!(read("ssh://far/"), Address::Ssh { host: host.clone(), user: None, port: None, socket: None });
        assert_eq!(
            read("ssh://me@far:22/d.sock"),
            Address::Ssh { host, user, port: Some(22), socket: Some("/d.sock".into()) }
        );
    }
}
