//! Which of the host's environment variables are secret.

use std::path::Path;

use super::Secrets;

const PARTS_OF_NAMES: [&str; 6] = ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
const WORDS_OF_NAMES: [&str; 6] = ["KEY", "PASS", "PAT", "PW", "AUTH", "CREDS"];
/// A shell or a terminal sets these, and commands print them all the time.
const USUAL: [&str; 9] = ["PATH", "LANG", "LC_ALL", "TERM", "COLORTERM", "USER", "LOGNAME", "HOSTNAME", "KUBECONFIG"];

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// A key in base64 may begin with a slash too.
fn is_path(value: &str) -> bool {
    value.starts_with('/') && Path::new(value).exists()
}

impl Secrets {
    /// Goes by the names. The environment reaches a scenario only where a user passes it as a param.
    pub fn with_environment(self) -> Self {
        self.with_variables(variables())
    }

    pub(super) fn with_variables(self, variables: impl Iterator<Item = (String, String)>) -> Self {
        for (name, value) in variables.filter(|(_, value)| !is_path(value)) {
            let name = name.to_uppercase();
            let has_word = name.split('_').any(|word| WORDS_OF_NAMES.contains(&word));
            // Such as CACHE_KEY=rolling-upgrade, or AUTH_TYPE=certificate.
            let is_label = value.chars().all(|c| c.is_ascii_lowercase() || c == '-') && !name.contains("PASS");
            if PARTS_OF_NAMES.iter().any(|part| name.contains(part)) || (has_word && !is_label) {
                self.remember(value.trim());
            }
        }
        self
    }

    /// For what a command of the host was given or has printed: it has the whole environment, whatever the names.
    pub fn with_whole_environment(&self) -> Self {
        let wider = self.widened();
        for (_, value) in variables().filter(|(name, value)| !USUAL.contains(&name.as_str()) && !is_path(value)) {
            value.lines().chain([value.trim()]).for_each(|part| wider.remember(part));
        }
        wider
    }
}
