//! Vault on its database.

use crate::helpers::*;

#[test]
#[ignore = "nightly"]
fn vault_that_looks_healthy_without_its_database_is_not_available() {
    let is_healthy = now("vault", "curl -skf https://localhost:8200/v1/sys/health");
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1, workers: 1, kubeletCertificates: vault, vault: 1.21.4",
        &[
            "{keep-down: database, id: lost}",
            "observe: 5s",
            &is_healthy,
            "heal",
            "wait: {ready: database}",
            "restart: vault",
            "{unseal: {}, id: back}",
        ],
        "invariants:
  - vault-available: {name: without, within: 2s, window: {during: lost}}
  - vault-available: {name: again, within: 2s, window: {after: back}}",
    );
    let shown = run.exits(1);
    assert!(shown.contains("was unsealed and did not sign") && !shown.contains("inconclusive"), "{shown}");
    assert_eq!(run.violated(), ["without"]);
    assert!(run.log("worker-1", "kubelet").contains("got a certificate from Vault"));
}
