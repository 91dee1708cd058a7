//! A user's kubeconfig files, read as kubectl reads them, and the copy that a command gets.

use std::fs::File;
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use kube::Config;
use kube::config::Kubeconfig;
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::NamedTempFile;

use rollproof_agent::net::{Proxy, Server};
use rollproof_cluster::secret::Secrets;
use rollproof_core::text::list;

use rollproof_scenario::spec::ExternalSpec;

const CREDENTIALS: [&str; 8] =
    ["token", "password", "client-key-data", "id-token", "refresh-token", "access-token", "client-secret", "value"];

pub struct KubeconfigFiles {
    paths: Vec<PathBuf>,
    /// They come from `KUBECONFIG`, where a file that is missing is passed over.
    is_list: bool,
    secrets: Secrets,
    /// Outside the run's folder, which gets uploaded. It is not removed unasked, since a command may outlive us.
    copy: Mutex<Option<PathBuf>>,
    /// Each OIDC token that has been renewed, and the one that followed it.
    renewals: Mutex<Vec<(String, String)>>,
}

/// One context of a kubeconfig.
pub struct Chosen {
    pub context: String,
    pub config: Config,
    pub server: Server,
}

fn modified(path: &Path) -> SystemTime {
    path.metadata().and_then(|metadata| metadata.modified()).unwrap_or(UNIX_EPOCH)
}

/// The parser goes on to quote the lines around a mistake, which may hold a key.
fn read_file(path: &Path) -> Result<Kubeconfig> {
    let first_line =
        |error: kube::config::KubeconfigError| anyhow!("{}", error.to_string().lines().next().unwrap_or_default());
    let file = Kubeconfig::read_from(std::path::absolute(path)?).map_err(first_line);
    let mut file = file.with_context(|| format!("cannot use {}", path.display()))?;
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
}

/// Calls `change` with each text that is the value of a field, and that field's name.
fn each_text(value: &mut Value, change: &mut impl FnMut(&str, &mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, change)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match value {
            Value::String(text) => change(name, text),
            other => each_text(other, change),
        }),
        _ => {}
    }
}

impl KubeconfigFiles {
    pub fn new(spec: &ExternalSpec, secrets: Secrets) -> Self {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let listed: Vec<_> = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
        let (paths, is_list) = match &spec.kubeconfig {
            Some(path) => (vec![path.0.clone()], false),
            None if listed.is_empty() => {
                (Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))), false)
            }
            None => (listed, true),
        };
        Self { paths, is_list, secrets, copy: Mutex::default(), renewals: Mutex::default() }
    }

    /// The copy, if a command has written to it since the user's files last changed.
    pub fn changed_copy(&self) -> Option<PathBuf> {
        let newest = self.paths.iter().map(|path| modified(path)).max().unwrap_or(UNIX_EPOCH);
        self.copy.lock().clone().filter(|copy| modified(copy) > newest)
    }

    pub fn read(&self) -> Result<Kubeconfig> {
        let present = self.paths.iter().filter(|path| !self.is_list || path.exists()).cloned();
        let paths = self.changed_copy().map_or_else(|| present.collect(), |copy| vec![copy]);
        let named = || list(self.paths.iter().map(|path| path.display()));
        ensure!(!paths.is_empty(), "cannot use KUBECONFIG: there is no {}", named());
        let merged =
            paths.iter().try_fold(Kubeconfig::default(), |all, path| anyhow::Ok(all.merge(read_file(path)?)?))?;
        let mut merged = serde_json::to_value(merged)?;
        each_text(&mut merged, &mut |name, text| {
            // Go's base64 passes over line ends.
            if name.ends_with("-data") || name == "token" {
                text.retain(|c| !c.is_whitespace());
            }
            if CREDENTIALS.contains(&name) {
                self.secrets.remember(text);
            }
        });
        Ok(serde_json::from_value(merged)?)
    }

    /// By default, the current context.
    pub fn choose(&self, context: Option<&str>) -> Result<Chosen> {
        let mut file = self.read()?;
        let context =
            context.or(file.current_context.as_deref()).context("the kubeconfig has no current context")?.to_owned();
        let names = || list(file.contexts.iter().map(|named| &named.name));
        let found = file.contexts.iter().find(|named| named.name == context).and_then(|named| named.context.as_ref());
        let found = found.with_context(|| format!("the kubeconfig has no context `{context}`; it has: {}", names()))?;
        let cluster = file.clusters.iter().find(|named| named.name == found.cluster);
        let proxy_url =
            cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.clone()).filter(|url| !url.is_empty());
        file.current_context = Some(context.clone());
        let config = Config::try_from(file)?;
        ensure!(config.cluster_url.scheme_str() == Some("https"), "the server {} is not https", config.cluster_url);
        Ok(Chosen { context, server: server_of(&config, proxy_url)?, config })
    }

    /// One file, since many tools take no list, with all the contexts and this one current.
    pub fn copy_with_current(&self, context: &str) -> Result<PathBuf> {
        if self.changed_copy().is_none() {
            self.leave_copy_if_written();
        }
        self.write_copy(Kubeconfig { current_context: Some(context.to_owned()), ..self.read()? })
    }

    /// A provider may take each refresh token only once, so the command must not need the one that we have spent.
    pub fn share_id_token(&self, old: &str, new: &str) -> Result<()> {
        self.renewals.lock().push((old.to_owned(), new.to_owned()));
        let Some(copy) = self.copy.lock().clone() else { return Ok(()) };
        self.write_copy(read_file(&copy)?).map(drop)
    }

    fn write_copy(&self, mut file: Kubeconfig) -> Result<PathBuf> {
        let providers = file.auth_infos.iter_mut().filter_map(|user| user.auth_info.as_mut()?.auth_provider.as_mut());
        for token in providers.filter_map(|provider| provider.config.get_mut("id-token")) {
            for (old, new) in self.renewals.lock().iter() {
                if token == old {
                    token.clone_from(new);
                }
            }
        }
        let mut copy = self.copy.lock();
        let mut write = || {
            let mut draft = NamedTempFile::with_prefix("rollproof-kubeconfig-")?;
            // Go reads YAML 1.1, in which a plain `on` is no text.
            draft.write_all(&serde_json::to_vec_pretty(&file)?)?;
            draft.as_file().set_modified(copy.as_deref().map_or(UNIX_EPOCH, modified))?;
            match &*copy {
                Some(path) => draft.persist(path).map(|_: File| path.clone()).map_err(anyhow::Error::from),
                None => Ok(copy.insert(draft.keep()?.1).clone()),
            }
        };
        write().context("cannot write a kubeconfig for the command")
    }

    /// What a command has put there may be nowhere else.
    pub fn leave_copy_if_written(&self) {
        if let Some(copy) = self.copy.lock().take_if(|copy| modified(copy) > UNIX_EPOCH) {
            tracing::warn!("the command has changed its copy of the kubeconfig, which stays at {}", copy.display());
        }
    }

    pub fn remove_copy(&self) {
        let _ = self.copy.lock().take().map(std::fs::remove_file);
    }
}

fn server_of(config: &Config, proxy_url: Option<String>) -> Result<Server> {
    let authority = config.cluster_url.authority().context("the server has no host")?;
    let host = authority.host().trim_matches(['[', ']']).to_owned();
    // As in Go, `NO_PROXY` does not concern a `proxy-url`, and `HTTPS_PROXY` does not concern loopback.
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let of_environment = config.proxy_url.as_ref().filter(|_| !is_loopback).map(ToString::to_string);
    Ok(Server {
        name: config.tls_server_name.clone().unwrap_or_else(|| host.clone()),
        connect_to: (host, authority.port_u16().unwrap_or(443)),
        authority: authority.to_string(),
        prefix: config.cluster_url.path().trim_end_matches('/').to_owned(),
        proxy: proxy_url.or(of_environment).map(|url| Proxy::at(&url)).transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(folder: &Path, texts: &[&str]) -> KubeconfigFiles {
        let write = |(number, text): (usize, &&str)| {
            let path = folder.join(number.to_string());
            (!text.is_empty()).then(|| std::fs::write(&path, text).unwrap());
            path
        };
        let paths = texts.iter().enumerate().map(write).collect();
        KubeconfigFiles {
            paths,
            is_list: true,
            secrets: Secrets::default(),
            copy: Mutex::default(),
            renewals: Mutex::default(),
        }
    }

    const TWO: &str = "current-context: prod
clusters:
  - {name: p, cluster: {server: 'https://gateway.example/k8s/clusters/c-1/', proxy-url: 'socks5://me:pw@proxy.example'}}
  - {name: s, cluster: {server: 'https://[::1]:6443', tls-server-name: api}}
users: [{name: u, user: {token: \"a-static-token\\n\", client-key: ./key}}]
contexts: [{name: prod, context: {cluster: p, user: u}}, {name: staging, context: {cluster: s, user: u}}]";

    #[test]
    fn a_list_is_merged_as_kubectl_does() {
        let folder = tempfile::tempdir().unwrap();
        let files = files(folder.path(), &["", "current-context: ''", TWO, "current-context: staging"]);
        let Chosen { context, server, .. } = files.choose(None).unwrap();
        assert_eq!((&*context, &*server.prefix, server.proxy.is_some()), ("prod", "/k8s/clusters/c-1", true));
        let server = files.choose(Some("staging")).unwrap().server;
        assert_eq!(
            (server.connect_to, &*server.name, server.proxy.is_some()),
            (("::1".to_owned(), 6443), "api", false)
        );
        assert_eq!(files.secrets.hide("a-static-token"), "<hidden-1>");
    }

    #[test]
    fn the_copy_has_every_context_and_is_read_back_only_once_a_command_has_changed_it() {
        let folder = tempfile::tempdir().unwrap();
        let files = files(folder.path(), &[TWO]);
        File::open(&files.paths[0]).unwrap().set_modified(UNIX_EPOCH + std::time::Duration::from_secs(1)).unwrap();
        let path = files.copy_with_current("staging").unwrap();
        let (copy, text) = (read_file(&path).unwrap(), std::fs::read_to_string(&path).unwrap());
        assert_eq!((copy.current_context.as_deref(), copy.contexts.len()), (Some("staging"), 2));
        assert!(text.contains(folder.path().to_str().unwrap()) && files.choose(None).unwrap().context == "prod");
        std::fs::write(&path, text).unwrap();
        assert_eq!(files.choose(None).unwrap().context, "staging");
        files.remove_copy();
        assert!(!path.exists());
    }

    #[test]
    fn a_copy_that_was_written_to_stays_even_if_the_users_file_is_newer() {
        let folder = tempfile::tempdir().unwrap();
        let files = files(folder.path(), &[&TWO.replace("./key}", "./key, exec: {command: a, args: ['on']}}")]);
        let first = files.copy_with_current("staging").unwrap();
        assert!(std::fs::read_to_string(&first).unwrap().contains("\"on\""), "kubectl would read it as true");
        File::open(&first).unwrap().set_modified(UNIX_EPOCH + std::time::Duration::from_secs(1)).unwrap();
        assert_ne!(files.copy_with_current("staging").unwrap(), first);
        files.remove_copy();
        std::fs::remove_file(first).unwrap();
    }

    #[test]
    fn a_mistake_quotes_no_line() {
        let folder = tempfile::tempdir().unwrap();
        let error =
            files(folder.path(), &["users:\n- name: u\n  user:\n    token: CANARY\n   x: ["]).read().unwrap_err();
        assert!(!format!("{error:#}").contains("CANARY"), "{error:#}");
    }
}
