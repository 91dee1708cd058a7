//! What `docker login` or `podman login` has stored for an image's registry.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};

use rollproof_agent::wait::within;

use crate::docker::config_folder;
use crate::environment::setting;

/// The name under which Docker files the credentials of its own registry.
const HUB: &str = "https://index.docker.io/v1/";
/// A helper may ask the user to unlock a keyring.
const HELPER_DEADLINE: Duration = Duration::from_secs(60);

pub async fn credentials(image: &str) -> Result<Option<DockerCredentials>> {
    let registry = registry_of(image).to_owned();
    let read = tokio::task::spawn_blocking(move || {
        let files = files().into_iter().filter_map(|path| Some((std::fs::read_to_string(&path).ok()?, path)));
        let variable = setting("DOCKER_AUTH_CONFIG").map(|text| (text, "DOCKER_AUTH_CONFIG".into()));
        let found = variable.into_iter().chain(files).find_map(|(text, source)| {
            stored(&text, &registry)
                .with_context(|| format!("cannot use the login in {}", source.display()))
                .transpose()
        });
        found.transpose()
    });
    within(HELPER_DEADLINE, read).await.context("the credential helper hangs")?
}

fn files() -> Vec<PathBuf> {
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let of_root = Path::new("/run/containers").join(nix::unistd::getuid().to_string()).join("auth.json");
    let files = [
        setting("REGISTRY_AUTH_FILE").map(PathBuf::from),
        Some(config_folder(setting).join("config.json")),
        Some(dirs::runtime_dir().map_or(of_root, podman)),
        dirs::config_dir().map(podman),
    ];
    files.into_iter().flatten().collect()
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => HUB,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => HUB,
    }
}

fn stored(config: &str, registry: &str) -> Result<Option<DockerCredentials>> {
    use CredentialRetrievalError::*;
    let found = match get_credential_from_reader(config.as_bytes(), registry) {
        // Podman's name for it.
        Err(NoCredentialConfigured) if registry == HUB => get_credential_from_reader(config.as_bytes(), "docker.io"),
        found => found,
    };
    let empty = DockerCredentials { serveraddress: Some(registry.to_owned()), ..Default::default() };
    match found {
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(Some(DockerCredentials { identitytoken: Some(token), ..empty }))
        }
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(Some(DockerCredentials { username: Some(user), password: Some(password), ..empty }))
        }
        Err(NoCredentialConfigured) => Ok(None),
        Err(HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => Ok(None),
        // What it printed may be a secret.
        Err(HelperFailure { helper, .. }) => Err(anyhow!("`{helper} get` failed")),
        Err(error) => Err(anyhow!("{error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_to_its_own_registry_alone() {
        let user = |key: &str, image: &str| {
            let config = format!(r#"{{"auths": {{"{key}": {{"auth": "bWU6YTpi"}}}}}}"#);
            let found = stored(&config, registry_of(image)).unwrap()?;
            assert_eq!(found.password.as_deref(), Some("a:b"));
            found.username
        };
        for (key, image) in [
            (HUB, "debian:trixie-slim"),
            (HUB, "docker.io/kindest/node:v1.34.0"),
            ("docker.io", "kindest/node"),
            ("https://registry.example/v2/", "registry.example/team/app@sha256:00"),
            ("localhost:5000", "localhost:5000/app"),
        ] {
            assert_eq!(user(key, image).as_deref(), Some("me"), "{key} {image}");
        }
        assert_eq!(user(HUB, "registry.example/debian"), None);
        assert_eq!(user("registry.example", "registry.example:5000/app"), None);
    }
}
