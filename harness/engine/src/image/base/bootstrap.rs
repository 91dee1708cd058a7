//! Builds the base image from Debian's packages, for machines that reach no registry.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::query_parameters::CreateImageOptions;
use bollard::{Docker, body_try_stream};
use futures::TryStreamExt;
use tokio_util::io::ReaderStream;

use super::Recipe;
use crate::image::{ENGINE_DEADLINE, apt, tool};

pub const OPTIONS: [&str; 8] = [
    "--variant=apt",
    "--format=tar",
    // With nothing of the host mounted in it, the folder of a killed build is safe to delete.
    "--skip=chroot/mount",
    "--aptopt=Acquire::Retries \"3\"",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/info/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
];

const BUILD_DEADLINE: Duration = Duration::from_secs(20 * 60);

pub async fn build(docker: &Docker, recipe: Recipe) -> Result<()> {
    // Not in the cache: without root, mmdebstrap works as a subordinate user, who cannot enter a home folder.
    let scratch = tempfile::Builder::new()
        .prefix("rollproof-base-")
        .permissions(Permissions::from_mode(0o755))
        .tempdir()
        .context("cannot make a temporary folder; check TMPDIR")?;
    let root = scratch.path().join("root.tar");
    // On a host that is not Debian, mmdebstrap's own default mirror applies.
    let mirror = apt::mirror().await.ok();
    let mut command = Command::new("mmdebstrap");
    command
        .env("TMPDIR", scratch.path())
        .args(OPTIONS)
        .arg(format!("--keyring={}", apt::keyring()?))
        .arg(format!("--include={}", recipe.packages().collect::<Vec<_>>().join(",")))
        .arg("trixie")
        .arg(&root)
        .args(mirror);
    tool::run(&mut command, BUILD_DEADLINE).await?;
    import(docker, &root, &recipe.name()).await.context("the engine cannot import the image")
}

async fn import(docker: &Docker, root: &Path, name: &str) -> Result<()> {
    let options = CreateImageOptions {
        from_src: Some("-".to_owned()),
        repo: Some(name.to_owned()),
        changes: vec![r#"CMD ["bash"]"#.to_owned()],
        ..Default::default()
    };
    let body = body_try_stream(ReaderStream::with_capacity(tokio::fs::File::open(root).await?, 1 << 18));
    let reports = docker.create_image(Some(options), Some(body), None).try_for_each(|_| async { Ok(()) });
    Ok(tokio::time::timeout(ENGINE_DEADLINE, reports).await??)
}
