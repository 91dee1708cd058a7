//! The stand-ins that a scenario can run as controllers, and their flags.

use clap::{ArgAction, Args, Command};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StandIn {
    MachineApprover,
}

impl StandIn {
    /// The arguments with which this executable becomes it.
    pub fn command(self) -> Vec<String> {
        match self {
            Self::MachineApprover => vec!["stand-in".into(), "machine-approver".into()],
        }
    }

    pub fn check(self, arguments: &[String]) -> Result<(), String> {
        let complaint =
            |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
        let command = match self {
            Self::MachineApprover => {
                MachineApprover::augment_args(Command::new("machine-approver").no_binary_name(true))
            }
        };
        command.try_get_matches_from(arguments).map(drop).map_err(complaint)
    }

    /// What is installed with it.
    pub fn objects(self) -> Vec<Value> {
        match self {
            Self::MachineApprover => vec![machine_definition()],
        }
    }
}

/// The API group of the Machines that the approver looks for.
pub const MACHINE_GROUP: &str = "machine.rollproof.local";

#[derive(Args)]
#[command(args_override_self = true)]
pub struct MachineApprover {
    /// Whether a CSR whose Machine is missing is looked at again
    #[arg(long, action = ArgAction::Set, default_value_t = true)]
    pub look_again: bool,
}

fn machine_definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("machines.{MACHINE_GROUP}")},
        "spec": {
            "group": MACHINE_GROUP,
            "scope": "Cluster",
            "names": {"plural": "machines", "kind": "Machine"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
