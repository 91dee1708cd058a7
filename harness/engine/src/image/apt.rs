//! Debian's packages through the host's apt, whose own state is never touched.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{architecture, setting, tool};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const QUERY_DEADLINE: Duration = Duration::from_secs(30);
const FETCH_DEADLINE: Duration = Duration::from_secs(10 * 60);
const SUITES: [&str; 9] =
    ["bullseye", "bookworm", "trixie", "forky", "sid", "oldstable", "stable", "testing", "unstable"];

pub fn keyring() -> Result<&'static str> {
    ensure!(Path::new(KEYRING).exists(), "{KEYRING} is missing; install debian-archive-keyring");
    Ok(KEYRING)
}

pub fn chosen_mirror() -> Option<String> {
    setting("ROLLPROOF_DEBIAN_MIRROR")
}

/// The mirror that the user chose, else the one from which the host gets Debian itself.
pub async fn mirror() -> Result<String> {
    if let Some(mirror) = chosen_mirror() {
        return Ok(mirror);
    }
    // Labels are known only once the host has run `apt-get update`.
    for options in [&[][..], &["--no-release-info"]] {
        let mut command = Command::new("apt-get");
        command.args(["indextargets", "--format", "$(LABEL)|$(RELEASE)|$(COMPONENT)|$(REPO_URI)"]).args(options);
        if let Some(mirror) = debian_among(&tool::run(&mut command, QUERY_DEADLINE).await?) {
            return Ok(mirror.to_owned());
        }
    }
    anyhow::bail!("this host's apt has no Debian mirror; set ROLLPROOF_DEBIAN_MIRROR")
}

fn debian_among(targets: &str) -> Option<&str> {
    targets.lines().find_map(|line| {
        let [label, suite, component, uri] = line.splitn(4, '|').collect::<Vec<_>>()[..] else { return None };
        let unlabelled = label == "$(LABEL)";
        let looks_like_debian = SUITES.contains(&suite) && component == "main" && uri.ends_with("/debian/");
        (label == "Debian" || (unlabelled && looks_like_debian)).then_some(uri)
    })
}

/// A package that apt has checked against the suite's signed index. It is deleted on drop.
pub struct Deb {
    pub path: PathBuf,
    /// Debian's version, such as `3.5.16-4`.
    pub version: String,
    _state: TempDir,
}

pub async fn download(suite: &str, package: &str) -> Result<Deb> {
    let mirror = mirror().await?;
    let state = TempDir::with_prefix("rollproof-apt-").context("cannot make a temporary folder; check TMPDIR")?;
    let config = write_config(state.path(), &mirror, suite)?;
    for arguments in [&["update"][..], &["download", package]] {
        let mut command = Command::new("apt-get");
        command.current_dir(state.path()).arg("--config-file").arg(&config).args(arguments);
        tool::run(&mut command, FETCH_DEADLINE).await?;
    }
    let path = fs::read_dir(state.path())?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .find(|path| path.extension().is_some_and(|extension| extension == "deb"))
        .with_context(|| format!("apt-get downloaded no {package}"))?;
    let version = tool::run(Command::new("dpkg-deb").arg("--field").arg(&path).arg("Version"), QUERY_DEADLINE).await?;
    Ok(Deb { path, version: version.trim().to_owned(), _state: state })
}

/// apt reads this after the host's configuration, so proxies apply, but hooks, pins and laxer checks do not.
fn write_config(state: &Path, mirror: &str, suite: &str) -> Result<PathBuf> {
    let (keyring, architecture, root) = (keyring()?, architecture(), state.display());
    // An expired index can only offer an older version, and the caller asks for an exact one.
    let source = format!(
        "deb [arch={architecture} signed-by={keyring} check-valid-until=no target=Packages] {mirror} {suite} main\n"
    );
    let config = format!(
        r#"#clear APT::Update;
#clear APT::Default-Release;
Dir::State "{root}";
Dir::State::lists "{root}/lists";
Dir::State::status "{root}/status";
Dir::Cache "{root}/cache";
Dir::Etc::sourcelist "{root}/sources.list";
Dir::Etc::sourceparts "{root}/empty";
Dir::Etc::preferences "{root}/preferences";
Dir::Etc::preferencesparts "{root}/empty";
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
Acquire::Retries "3";
Acquire::http::Timeout "30";
"#
    );
    let path = state.join("apt.conf");
    let write = || {
        for folder in ["lists/partial", "cache/archives/partial", "empty"] {
            fs::create_dir_all(state.join(folder))?;
        }
        fs::write(state.join("status"), "")?;
        fs::write(state.join("sources.list"), source)?;
        fs::write(&path, config)
    };
    write().with_context(|| format!("cannot write to {root}; check TMPDIR"))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debian_itself_counts_as_the_mirror() {
        let others = "Vendor|bookworm|main|http://vendor.example/debian/\n\
                      Debian-Security|bookworm-security|main|http://mirror.example/debian-security/\n\
                      $(LABEL)|bookworm|stable|http://vendor.example/linux/debian/\n";
        assert_eq!(debian_among(others), None);
        for label in ["Debian", "$(LABEL)"] {
            let targets = format!("{others}{label}|bookworm|main|http://mirror.example/debian/\n");
            assert_eq!(debian_among(&targets), Some("http://mirror.example/debian/"));
        }
    }
}
