//! A run's folder gets uploaded.

use std::fs;

use regex::Regex;

use crate::cache::files_under;
use crate::common::exits;
use crate::run::Run;

#[test]
#[ignore = "nightly"]
fn no_key_or_token_reaches_the_folder() {
    const USER_SECRET: &str = "a-credential-of-the-user";
    // The commands print secrets on purpose, and the apiserver logs its flags and the bodies of its own requests.
    let run = Run::of(&format!(
        "cluster:
  kubernetes: 1.34.3
  controlPlanes: 1
  workers: 1
  vault: {{}}
  flags: {{kube-controller-manager: [--v=8], kubelet: [--v=8]}}
steps:
  - request: {{path: /api/v1/namespaces/kube-system/secrets}}
  - command: {{node: cp-1, run: 'cat /etc/kubernetes/pki/sa.key'}}
invariants:
  - {{name: key, command: {{node: cp-1, run: 'cat /etc/kubernetes/pki/ca.key', matches: 'BEGIN P.*KEY'}}}}
  - {{name: kubeconfig, command: {{node: cp-1, run: 'grep key-data /etc/kubernetes/admin.conf'}}}}
  - {{name: user-secret, command: {{node: cp-1, run: 'echo {USER_SECRET}'}}}}"
    ));
    exits(0, run.command().env("CI_JOB_TOKEN", USER_SECRET));
    // Keys, in PEM and in base64; service accounts', Vault's and bootstrap tokens.
    let shapes =
        r"PRIVATE KEY|UFJJVkFURSBLRV|BSSVZBVEUgS0V|QUklWQVRFIEtF|eyJhbGci|hvs\.\w|\b[a-z0-9]{6}\.[a-z0-9]{16}\b";
    let secret = Regex::new(&format!("(?:{shapes}|{USER_SECRET}).{{0,40}}")).unwrap();
    for file in files_under(&run.folder) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert_eq!(secret.find(&text).map(|found| found.as_str()), None, "{}", file.display());
        assert!(!file.ends_with("history.jsonl") || text.matches("<hidden-").count() >= 3);
    }
}
