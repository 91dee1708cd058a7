//! `rollproof watch`: a scenario of the external driver, made from arguments.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use rollproof_core::value::{Destination, Name, Share};
use rollproof_exec::external;
use rollproof_scenario::{Choice, Source};

use super::session::{Session, folder_among, random_seed};
use super::{Failure, Output, Status, say};
use crate::run::{Job, Origin, RunFolder};

#[derive(Args)]
pub struct WatchArgs {
    /// The cluster's kubeconfig [default: kubectl's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to observe, which is the current one in COMMAND's KUBECONFIG [default: the current one]
    #[arg(long)]
    context: Option<String>,
    /// Write nothing to the cluster
    #[arg(long)]
    read_only: bool,
    /// Work in this namespace, which must exist [default: a new one, which is deleted at the end]
    #[arg(long, short, conflicts_with = "read_only")]
    namespace: Option<Name>,
    /// Label all that is created; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", conflicts_with = "read_only", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Only print the least role that these options need
    #[arg(long)]
    print_role: bool,
    /// Record COMMAND's output in the run's folder, with the secrets that rollproof knows hidden
    #[arg(long)]
    keep_output: bool,
    /// The version that the API must report afterwards; 1.34 means any of its patches, and a provider's suffix, as in 1.34.3-eks-1, is ignored
    #[arg(long, value_name = "VERSION")]
    to: Option<Destination>,
    /// COMMAND is meant to change nothing that rollproof can see; without this, such a run is inconclusive
    #[arg(long)]
    allow_no_change: bool,
    /// The longest outage of the API that is allowed
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    max_outage: String,
    /// How many requests may fail [default: any number]
    #[arg(long, value_name = "N")]
    max_failed: Option<usize>,
    /// The share of the requests that may fail [default: 10%]
    #[arg(long, value_name = "SHARE")]
    max_failed_share: Option<Share>,
    /// How long COMMAND, and then the wait for the version, may take in all; COMMAND then gets SIGTERM [default: an upgrade of over 2h is a violation, and goes on]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// The run's folder [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    /// What upgrades the cluster
    #[arg(last = true, required_unless_present = "print_role")]
    command: Vec<String>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

impl WatchArgs {
    fn scenario(&self) -> anyhow::Result<Source> {
        let external = json!({
            "kubeconfig": self.kubeconfig.as_deref().map(std::path::absolute).transpose()?.map(|path| path.display().to_string()),
            "context": self.context,
            "readOnly": self.read_only,
            "namespace": self.namespace,
            "labels": BTreeMap::from_iter(self.labels.clone()),
            "keepOutput": self.keep_output,
            "upgrade": self.command,
            "allowNoChange": self.allow_no_change,
            "timeout": self.timeout,
        });
        let mut api_available = json!({"maxOutage": self.max_outage, "maxFailed": self.max_failed});
        if let Some(share) = self.max_failed_share {
            api_available["maxFailedShare"] = json!(share);
        }
        let scenario = json!({
            "apiVersion": "rollproof/v1",
            "kind": "Scenario",
            "name": "watch",
            "cluster": {"driver": "external", "external": external},
            "steps": [{"upgrade": {"to": self.to}}],
            "invariants": [
                {"api-available": api_available},
                {"leader-elected": {}, "optional": true},
                {"no-429-storm": {}, "optional": true},
                {"csr-approved": {}, "optional": true},
                // A real machine takes minutes to boot.
                {"nodes-ready": {"within": "10m"}, "optional": true},
                {"no-lost-writes": {}, "optional": true},
                {"etcd-quorum": {}, "optional": true},
                {"no-crash-loop": {}, "optional": true},
                {"upgrade-complete": {"within": self.timeout.as_deref().unwrap_or("2h")}},
            ],
        });
        Ok(Source::new("the arguments", serde_json::to_string_pretty(&scenario)?.replace('$', "$$")))
    }
}

pub fn watch(arguments: &WatchArgs) -> Result<Status, Failure> {
    if arguments.print_role {
        say(external::least_role(arguments.read_only, arguments.namespace.as_ref().map(Name::as_str))?.trim_end());
        return Ok(Status::Held);
    }
    let source = arguments.scenario().map_err(Failure::bad_input)?;
    let job = Job::load(&source, &Choice { seed: random_seed(), ..Choice::default() })?.with_origin(Origin::Arguments);
    job.scenario
        .cluster
        .external
        .iter()
        .try_for_each(|spec| external::check(spec).map(drop))
        .map_err(Failure::bad_input)?;
    let folder = RunFolder::claim(&arguments.out.clone().unwrap_or_else(|| folder_among(None, &job)))?;
    Ok(super::run::show(&Session::for_jobs(false, false)?.run(&job, &folder)?, arguments.output))
}
