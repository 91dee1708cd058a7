//! `csr-approved`: every node's CSR is approved and issued `within` its deadline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::CsrKind;
use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::driver::Capability;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CsrApproved {
    #[serde(deserialize_with = "Period::positive")]
    pub within: Period,
    /// Each sends a CSR for the node `csr-probe` every 2 s, through the balancer. `client` (the default) uses a
    /// bootstrap token. `serving` needs an approver that accepts that node.
    pub probes: Vec<CsrKind>,
}

impl Default for CsrApproved {
    fn default() -> Self {
        // Kubernetes itself approves no serving CSR.
        Self { within: Period::secs(15 * 60), probes: vec![CsrKind::Client] }
    }
}

impl InvariantSettings for CsrApproved {
    fn validate(&self, validator: &mut Validator) {
        let cluster = validator.cluster;
        let kubelets_ask =
            cluster.driver.has(Capability::KubeletCsrs) || !cluster.kubelet_certificates.requested().is_empty();
        if self.probes.is_empty() && !kubelets_ask {
            validator.report_missing(
                validator.here,
                "nothing would make a CSR",
                "keep a probe, or set `cluster.kubeletCertificates`",
            );
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Csrs(&self.probes))
    }
}
