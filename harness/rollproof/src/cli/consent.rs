//! Permission for a scenario to act outside its own containers.

use clap::Args;

use rollproof_scenario::Mistakes;

use crate::run::Job;

#[derive(Args)]
pub struct Consent {
    /// Let a scenario of the external driver run its commands on this host
    #[arg(long)]
    allow_commands: bool,
}

impl Consent {
    /// Even with no command of its own, such a scenario uses a kubeconfig, which can name one.
    pub fn check<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) -> Result<(), Mistakes> {
        match jobs.into_iter().find(|job| !job.needs_engine() && !self.allow_commands) {
            None => Ok(()),
            Some(job) => Err(Mistakes::one(format!(
                "the scenario {} runs commands on this machine, against a cluster that is not rollproof's\n  \
                 help: read its `cluster.external`, and then add --allow-commands",
                job.name("/")
            ))),
        }
    }
}
