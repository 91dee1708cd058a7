//! Steps that open watches on one etcd member, and ask them for progress.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Revision, Target};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::validate::{StepOutput, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "EtcdWatch", extend("x-short" = true))]
pub struct EtcdWatch {
    pub key: String,
    #[serde(default)]
    pub prefix: bool,
    /// By default, the leader.
    pub node: Option<At<Target>>,
    /// The first to deliver. By default, the next.
    pub revision: Option<At<Revision>>,
    /// The `id` of an earlier watch, whose gRPC stream it shares. By default it has its own stream and connection.
    pub stream: Option<At<Name>>,
    /// Ask for progress notifications at the server's own interval.
    #[serde(default)]
    pub progress_notify: bool,
    /// Ask the member to end the stream when it has no leader.
    #[serde(default)]
    pub require_leader: bool,
}

fn validate_watch_id(id: &At<Name>, validator: &mut Validator) {
    validator.step_id(id, id.at, "`etcd-watch`", |step| step.output == StepOutput::EtcdWatch);
}

impl StepSettings for EtcdWatch {
    fn output(&self) -> StepOutput {
        StepOutput::EtcdWatch
    }

    fn validate(&self, validator: &mut Validator) {
        validator.etcd_member(self.node.as_ref());
        validator.revision(self.revision.as_ref());
        validator.etcd_key(&self.key, self.prefix);
        if let Some(stream) = &self.stream {
            validate_watch_id(stream, validator);
            if self.node.is_some() || self.require_leader {
                validator.report(
                    stream.at,
                    "`node` and `requireLeader` belong to the stream",
                    "set them on its first watch",
                );
            }
        }
    }
}

/// The `id` of a watch on the stream that is asked. etcd need not answer, so the step does not wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdProgress(pub At<Name>);

impl StepSettings for EtcdProgress {
    fn validate(&self, validator: &mut Validator) {
        validate_watch_id(&self.0, validator);
    }
}
