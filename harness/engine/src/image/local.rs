//! A user's own build. It is copied to a volume, and never run on the host.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use rollproof_core::version::Version;

use super::checksum::short_digest;
use super::upload::Contents;
use super::volume::fingerprint;
use super::{Package, architecture, tool};

#[derive(Clone, Debug)]
pub struct LocalBuild {
    pub path: PathBuf,
    /// Changes when any of the binaries is built again.
    pub digest: String,
    /// Never empty.
    binaries: Vec<Binary>,
}

#[derive(Clone, Debug)]
struct Binary {
    name: &'static str,
    path: PathBuf,
}

impl LocalBuild {
    pub fn find(package: Package, path: &Path) -> Result<Self> {
        let unreadable = |path: &Path| format!("cannot read the build at {}", path.display());
        let is_folder = fs::metadata(path).with_context(|| unreadable(path))?.is_dir();
        let binaries = if is_folder { in_folder(package, path)? } else { single(package, path)? };
        let mut identity = Vec::new();
        for binary in &binaries {
            let metadata = fs::metadata(&binary.path).with_context(|| unreadable(&binary.path))?;
            identity.push(format!("{} {}", binary.name, fingerprint(&metadata)));
        }
        Ok(Self { path: path.to_owned(), digest: short_digest(identity), binaries })
    }

    pub fn files(&self) -> BTreeSet<PathBuf> {
        self.binaries.iter().map(|binary| binary.path.clone()).collect()
    }

    /// Returns the names that it wrote.
    pub fn write(&self, contents: &mut Contents<impl Write>) -> Result<BTreeSet<String>> {
        for binary in &self.binaries {
            match self.binaries.iter().find(|first| first.path == binary.path) {
                Some(first) if first.name != binary.name => contents.add_alias(binary.name, first.name)?,
                _ => contents.add_file(binary.name, &binary.path)?,
            }
        }
        Ok(self.binaries.iter().map(|binary| binary.name.to_owned()).collect())
    }

    /// The command with which the build, once it is at `mount`, prints its version.
    pub fn version_command(&self, mount: &str) -> Vec<String> {
        let name = self.binaries.first().map_or("", |binary| binary.name);
        let arguments: &[&str] = match name {
            "kubectl" => &["version", "--client"],
            "kubeadm" => &["version", "--output=short"],
            _ => &["--version"],
        };
        // Before 3.5, etcd does nothing at all on arm64 without this.
        let allowed = format!("ETCD_UNSUPPORTED_ARCH={}", architecture());
        let variables = ["env".to_owned(), allowed].into_iter().filter(|_| name == "etcd" && architecture() != "amd64");
        variables
            .chain([format!("{mount}/{name}")])
            .chain(arguments.iter().map(|&argument| argument.to_owned()))
            .collect()
    }
}

/// Takes all binaries from one folder, so that the output of two builds is never mixed.
fn in_folder(package: Package, root: &Path) -> Result<Vec<Binary>> {
    let platform = format!("linux/{}", architecture());
    let layouts = [
        String::new(),
        platform.clone(),
        "bin".to_owned(),
        "server/bin".to_owned(),
        "_output/bin".to_owned(),
        format!("local/bin/{platform}"),
        format!("_output/local/bin/{platform}"),
        format!("dockerized/bin/{platform}"),
        format!("_output/dockerized/bin/{platform}"),
    ];
    let found_in = |layout: String| {
        let candidates = package.binaries().iter().map(|name| Binary { name, path: root.join(&layout).join(name) });
        Some(candidates.filter(|binary| binary.path.is_file()).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    layouts.into_iter().find_map(found_in).with_context(|| {
        let wanted = package.binaries().join(" or ");
        format!("{} holds no {wanted}; give the folder that holds the binaries, or one binary", root.display())
    })
}

fn single(package: Package, path: &Path) -> Result<Vec<Binary>> {
    ensure!(path.is_file(), "{} is neither a folder nor a binary", path.display());
    let file_name = path.file_name().unwrap_or_default();
    let known_in = |package: Package| package.binaries().iter().copied().find(|name| file_name == *name);
    let names = match (known_in(package), Package::ALL.into_iter().find_map(known_in)) {
        (Some(name), _) => vec![name],
        (None, None) => package.required_binaries().to_vec(),
        (None, Some(other)) => bail!(
            "{} is {other}, but {} is needed; give that binary, or its folder",
            path.display(),
            package.required_binaries().join(" or ")
        ),
    };
    Ok(names.into_iter().map(|name| Binary { name, path: path.to_owned() }).collect())
}

/// The first version in what a binary printed about itself.
pub fn version_in(output: &str) -> Result<Version> {
    // An unstamped build has `+$Format:%H$`, which is not valid build metadata.
    let mut words = output.split(|c: char| c.is_whitespace() || matches!(c, '"' | ',' | '+'));
    words
        .find_map(|word| word.parse().ok())
        .with_context(|| format!("asked for its version, it printed none:\n{}", tool::tail(output)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(files: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for file in files {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, file).unwrap();
        }
        folder
    }

    fn copied(package: Package, path: &Path) -> Vec<String> {
        let build = LocalBuild::find(package, path).unwrap();
        build.write(&mut Contents::new(Vec::new())).unwrap().into_iter().collect()
    }

    #[test]
    fn a_source_tree_gives_the_binaries_that_were_built() {
        let tree = folder_with(&["_output/bin/kube-scheduler", "_output/bin/kubelet", "README.md"]);
        assert_eq!(copied(Package::ControlPlane, tree.path()), ["kube-scheduler"]);
        assert!(LocalBuild::find(Package::Etcd, tree.path()).unwrap_err().to_string().contains("holds no etcd"));
    }

    #[test]
    fn a_single_binary_keeps_a_known_name_and_otherwise_takes_any() {
        let folder = folder_with(&["kube-apiserver", "patched"]);
        let (known, unknown) = (folder.path().join("kube-apiserver"), folder.path().join("patched"));
        assert_eq!(copied(Package::ControlPlane, &known), ["kube-apiserver"]);
        assert_eq!(copied(Package::ControlPlane, &unknown), Package::ControlPlane.binaries());
        assert!(LocalBuild::find(Package::Etcd, &known).is_err());
    }

    #[test]
    fn a_rebuild_changes_the_digest() {
        let folder = folder_with(&["etcd"]);
        let digest = || LocalBuild::find(Package::Etcd, folder.path()).unwrap().digest;
        let before = digest();
        assert_eq!(digest(), before);
        fs::write(folder.path().join("etcd"), "built again").unwrap();
        assert_ne!(digest(), before);
    }

    #[test]
    fn versions_are_read_as_each_program_prints_them() {
        for (output, version) in [
            ("Kubernetes v1.35.0-alpha.1.20+0123abc-dirty\n", "1.35.0-alpha.1.20"),
            ("Kubernetes v0.0.0-master+$Format:%H$\n", "0.0.0-master"),
            ("etcd Version: 3.5.16\nGit SHA: Not provided\nGo Version: go1.24.2\n", "3.5.16"),
            (r#"Client Version: version.Info{Major:"1", Minor:"20", GitVersion:"v1.20.3", "#, "1.20.3"),
        ] {
            assert_eq!(version_in(output).unwrap().to_string(), version);
        }
        assert!(version_in("usage: thing [options]").is_err());
    }
}
