//! What a scenario can do. Each step is a type that says how it is written, checked and performed.

mod assertion;
mod command;
mod cue;
mod director;
mod etcd_lease;
mod etcd_watch;
mod flow;
mod newcomer;
mod objects;
mod open;
mod phases;
mod renew;
mod request;
mod results;
mod serve;
#[cfg(test)]
mod tests;
mod trigger;
mod unseal;
mod upgrade;
mod watch;

use anyhow::Result;
use async_trait::async_trait;
pub use cue::Cue;
pub use director::Director;
pub use newcomer::Newcomer;
pub use open::Seen;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use trigger::Trigger;

use crate::condition::etcd::{self, OnMember};
use crate::fault::{self, Fault, Lasting};
use crate::plan::Walk;
use crate::text::brief;
use crate::value::{Name, Period};
use crate::yaml::At;

#[async_trait(?Send)]
pub trait Act {
    /// Finds its mistakes, and notes what it needs, with no cluster.
    fn review(&self, _: &mut Walk) {}

    /// The steps within it.
    fn parts(&self) -> Vec<&At<Step>> {
        Vec::new()
    }

    async fn perform(&self, cue: &Cue) -> Result<()>;
}

enum Doer<'a> {
    Step(&'a dyn Act),
    Fault(&'a dyn Fault),
}

macro_rules! actions {
    ($($list:ident: $doer:ident { $($name:literal => $variant:ident($type:ty),)* })*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub enum Action {
            $($(#[serde(rename = $name)] $variant(Box<$type>),)*)*
        }

        impl Action {
            $(pub const $list: &[&str] = &[$($name,)*];)*

            pub fn name(&self) -> &'static str {
                match self { $($(Self::$variant(_) => $name,)*)* }
            }

            fn doer(&self) -> Doer<'_> {
                match self { $($(Self::$variant(action) => Doer::$doer(&**action),)*)* }
            }
        }
    };
}

actions! {
    STEPS: Step {
        "upgrade" => Upgrade(crate::scenario::Upgrade),
        "preflight" => Preflight(phases::Preflight),
        "join" => Join(phases::Join),
        "promote" => Promote(phases::Promote),
        "move-leadership" => MoveLeadership(phases::MoveLeadership),
        "drain" => Drain(phases::Drain),
        "remove-member" => RemoveMember(phases::RemoveMember),
        "stop" => Stop(phases::Stop),
        "delete-node" => DeleteNode(phases::DeleteNode),
        "update-endpoints" => UpdateEndpoints(phases::UpdateEndpoints),
        "hand-over" => HandOver(phases::HandOver),
        "renew-certificates" => RenewCertificates(renew::Renew),
        "unseal" => Unseal(unseal::Unseal),
        "apply" => Apply(objects::Apply),
        "patch" => Patch(objects::Patch),
        "delete" => Delete(objects::Delete),
        "request" => Request(request::RequestStep),
        "watch" => Watch(watch::ApiWatch),
        "etcd-get" => EtcdGet(request::Once<OnMember<etcd::Get>>),
        "etcd-put" => EtcdPut(request::Once<OnMember<etcd::Put>>),
        "etcd-delete" => EtcdDelete(request::Once<OnMember<etcd::Delete>>),
        "etcd-txn" => EtcdTxn(request::Once<OnMember<etcd::Txn>>),
        "etcd-grant" => EtcdGrant(etcd_lease::Grant),
        "etcd-renew" => EtcdRenew(etcd_lease::Renew),
        "etcd-revoke" => EtcdRevoke(etcd_lease::Revoke),
        "etcd-watch" => EtcdWatch(etcd_watch::EtcdWatch),
        "etcd-progress" => EtcdProgress(etcd_watch::EtcdProgress),
        "stop-reading" => StopReading(open::SetReading<false>),
        "resume-reading" => ResumeReading(open::SetReading<true>),
        "close" => Close(open::Close),
        "command" => Command(command::CommandStep),
        "serve" => Serve(serve::Serve),
        "observe" => Observe(flow::Observe),
        "wait" => Wait(flow::Wait),
        "guard" => Guard(assertion::Guard),
        "expect" => Expect(assertion::Expect),
        "repeat" => Repeat(flow::Repeat),
        "sequence" => Sequence(flow::Sequence),
        "parallel" => Parallel(flow::Parallel),
        "heal" => Heal(flow::Heal),
        "chaos" => Chaos(crate::scenario::Chaos),
    }
    FAULTS: Fault {
        "kill" => Kill(fault::process::Kill),
        "terminate" => Terminate(fault::process::Terminate),
        "keep-down" => KeepDown(fault::process::KeepDown),
        "signal" => Signal(fault::process::SendSignal),
        "pause" => Pause(fault::process::Pause),
        "restart" => Restart(fault::restart::Restart),
        "crash" => Crash(fault::node::Crash),
        "reboot" => Reboot(fault::node::Reboot),
        "vanish" => Vanish(fault::node::Vanish),
        "wipe" => Wipe(fault::node::Wipe),
        "partition" => Partition(fault::network::Partition),
        "drop" => Drop(fault::network::DropPackets),
        "reject" => Reject(fault::network::Reject),
        "reset" => Reset(fault::network::Reset),
        "loss" => Loss(fault::network::Loss),
        "delay" => Delay(fault::detour::Delay),
        "drop-on" => DropOn(fault::detour::DropOn),
        "clock" => Clock(fault::clock::Clock),
        "etcd-add-member" => EtcdAddMember(fault::members::Add),
        "etcd-promote-member" => EtcdPromoteMember(fault::members::Promote),
        "etcd-remove-member" => EtcdRemoveMember(fault::members::Remove),
        "etcd-move-leader" => EtcdMoveLeader(fault::members::MoveLeader),
        "etcd-compact" => EtcdCompact(fault::store::Compact),
        "etcd-defragment" => EtcdDefragment(fault::store::Defragment),
        "etcd-snapshot" => EtcdSnapshot(fault::store::Snapshot),
        "etcd-restore" => EtcdRestore(fault::store::Restore),
        "stall-disk" => StallDisk(fault::disk::Stall),
        "fill-disk" => FillDisk(fault::disk::Fill),
        "delete-file" => DeleteFile(fault::files::Delete),
        "replace-file" => ReplaceFile(fault::files::Replace),
        "issue-certificates" => IssueCertificates(fault::files::IssueCertificates),
        "connect" => Connect(fault::connect::Connect),
        "remove-bootstrap" => RemoveBootstrap(fault::bootstrap::Remove),
        "balancer-check" => BalancerCheck(fault::balancer::Check),
        "balancer-idle-timeout" => BalancerIdleTimeout(fault::balancer::IdleTimeout),
        "balancer-pin" => BalancerPin(fault::balancer::Pin),
        "balancer-keep" => BalancerKeep(fault::balancer::Keep),
        "balancer-restart" => BalancerRestart(fault::balancer::Restart),
    }
}

/// One entry of a list of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    #[serde(rename = "<kind>")]
    pub action: Action,
    /// What `heal`, `targetOf` and windows know it by.
    pub id: Option<Name>,
    #[serde(rename = "if")]
    only_if: Option<bool>,
    unless: Option<bool>,
    /// How long a fault lasts.
    #[serde(rename = "for")]
    length: Option<At<Period>>,
}

impl Step {
    pub fn is_wanted(&self) -> bool {
        self.only_if != Some(false) && self.unless != Some(true)
    }

    pub fn is_fault(&self) -> bool {
        matches!(self.action.doer(), Doer::Fault(_))
    }

    /// What results call it.
    fn name(&self) -> &str {
        self.id.as_ref().map_or(self.action.name(), Name::as_str)
    }

    fn parts(&self) -> Vec<&At<Self>> {
        match self.action.doer() {
            Doer::Step(step) => step.parts(),
            Doer::Fault(_) => Vec::new(),
        }
    }

    /// Itself, and every step within it at any depth.
    pub fn with_parts(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.parts().into_iter().flat_map(|part| part.with_parts())).collect()
    }

    /// The names of the faults that it would inject.
    fn faults(&self) -> Vec<&str> {
        let own = self.is_fault().then(|| self.name());
        let all = own.into_iter().chain(self.parts().into_iter().flat_map(|part| part.faults()));
        all.filter(|_| self.is_wanted()).collect()
    }

    pub fn review(&self, walk: &mut Walk) {
        if !walk.performs(self.action.name()) {
            return;
        }
        let can_be_undone = match self.action.doer() {
            Doer::Step(step) => {
                step.review(walk);
                false
            }
            Doer::Fault(fault) => {
                fault.review(walk);
                fault.lasting() != Lasting::Irreversible
            }
        };
        if let Some(length) = self.length.filter(|_| !can_be_undone) {
            let message = format!("`{}` leaves nothing that could be undone", self.action.name());
            walk.refuse(length.at, message, "remove `for`");
        }
    }

    /// Its name, and the few options that tell it from its neighbours.
    pub fn describe(&self) -> String {
        fn words(value: &Value, into: &mut Vec<String>) {
            const TELLING: [&str; 13] = [
                "<rest>",
                "<kind>",
                "by",
                "to",
                "node",
                "component",
                "kind",
                "name",
                "path",
                "key",
                "run",
                "matches",
                "ready",
            ];
            match value {
                Value::String(text) => into.push(text.clone()),
                Value::Array(items) => items.iter().for_each(|item| words(item, into)),
                Value::Object(fields) => TELLING.iter().filter_map(|key| fields.get(*key)).for_each(|v| words(v, into)),
                _ => {}
            }
        }
        let mut all = vec![self.action.name().to_owned()];
        if self.parts().is_empty() || matches!(self.action, Action::Upgrade(_)) {
            let written = serde_json::to_value(&self.action).unwrap_or_default();
            words(written.get(self.action.name()).unwrap_or(&Value::Null), &mut all);
        }
        all.extend(self.length.map(|length| format!("for {}", length.value)));
        brief(&all.join(" "), 120)
    }
}
