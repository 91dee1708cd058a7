//! Starts and stops components, with the flags of the scenario and of its faults.

use std::time::Duration;

use anyhow::Result;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Launched};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Flags;
use rollproof_core::version::{Build, Minor, Running};
use rollproof_engine::docker::Cgroups;
use rollproof_scenario::plan::Compatibility;

use super::Cluster;
use crate::node::elects;

impl Cluster {
    pub async fn start(&self, slot: Slot) -> Result<()> {
        self.clocks.set(slot).await?;
        if let Some(provisioner) = self.provisioner_of(slot.node) {
            provisioner.configure(self, slot).await?;
        }
        let own_arguments = self.controller(slot.node).map(|spec| spec.arguments()).unwrap_or_default();
        let flags = [own_arguments, self.arguments(slot, Flags::default())].concat();
        let binary = self.builds.of(slot).and_then(|build| self.builds.expected_version(slot, &build)).ok().flatten();
        let version = binary.map(|binary| Running::new(binary, self.compatibility(slot).emulated));
        self.recorder.record(Event::Launched(Launched { slot, version, flags }.into()));
        self.nodes.get(slot.node)?.start(slot.component, self.kind_of(slot.node).command(self, slot)?).await
    }

    /// SIGTERM, then SIGKILL after `grace`. It stays down until it is started.
    pub async fn stop(&self, slot: Slot, grace: Duration) -> Result<()> {
        let node = self.nodes.get(slot.node)?;
        node.stop(slot.component, grace).await
    }

    pub fn compatibility(&self, slot: Slot) -> Compatibility {
        Compatibility::default().under(&self.flags_over(slot, Flags::default()))
    }

    /// What `slot` must report once it runs `build`. Only an apiserver tells what it emulates.
    pub fn expected_report(&self, slot: Slot, build: &Build, compatibility: Compatibility) -> Result<Option<Running>> {
        Ok(self.builds.expected_version(slot, build)?.map(|binary| {
            let tells = slot.component == Component::Apiserver && binary.minor() >= Minor(1, 33);
            Running::new(binary, compatibility.emulated.filter(|_| tells))
        }))
    }

    pub(crate) fn is_rootless(&self) -> bool {
        self.sandbox.host().is_rootless
    }

    pub(crate) fn flags_for_host(&self, slot: Slot) -> Flags {
        let version = self.builds.version(slot).ok().filter(|_| slot.component == Component::Kubelet);
        let host = self.sandbox.host();
        version.map(|version| kubelet_flags(version.minor(), host.cgroups, host.is_rootless)).unwrap_or_default()
    }

    pub fn elects_leader(&self, slot: Slot) -> bool {
        self.kind_of(slot.node).command(self, slot).is_ok_and(|argv| elects(&argv))
    }

    /// If so, rollproof's own audit policy is not in force there.
    pub fn has_own_audit_flags(&self, node: NodeName) -> bool {
        let own = self.arguments(Slot::new(node, Component::Apiserver), Flags::default());
        own.iter().any(|flag| flag.starts_with("--audit-"))
    }

    /// Lays `flags` over the scenario's from the next start on. Without any, takes back those under `key`.
    pub fn set_extra_flags(&self, key: &str, slot: Slot, flags: Option<Flags>) {
        let mut extra = self.extra_flags.lock();
        extra.retain(|(fault_key, owner, _)| fault_key != key || *owner != slot);
        extra.extend(flags.map(|flags| (key.to_owned(), slot, flags)));
    }

    /// The installed binary of `slot`, with the scenario's flags laid over `flags`.
    pub(crate) fn command_line(&self, slot: Slot, flags: Flags) -> Result<Vec<String>> {
        let program = self.builds.binaries.program(slot.component, &self.builds.of(slot)?)?;
        Ok([self.with_variables(slot), self.clocks.launcher_of(slot), vec![program], self.arguments(slot, flags)]
            .concat())
    }

    pub(crate) fn arguments(&self, slot: Slot, flags: Flags) -> Vec<String> {
        self.flags_over(slot, flags).arguments()
    }

    pub(crate) fn flags_over(&self, slot: Slot, mut flags: Flags) -> Flags {
        let of_scenario = [self.spec.flags_of(slot), self.changed_flags(slot), self.flags_of_faults(slot)];
        for layer in [self.flags_for_host(slot), self.flags_of_source(slot)].into_iter().chain(of_scenario) {
            flags.overlay(&layer);
        }
        flags
    }

    pub(crate) fn flags_of_faults(&self, slot: Slot) -> Flags {
        let mut flags = Flags::default();
        self.extra_flags
            .lock()
            .iter()
            .filter(|(_, owner, _)| *owner == slot)
            .for_each(|(.., layer)| flags.overlay(layer));
        flags
    }
}

/// Those without which a kubelet would refuse the host.
fn kubelet_flags(minor: Minor, cgroups: Cgroups, is_rootless: bool) -> Flags {
    let mut flags = Flags::default();
    if cgroups == Cgroups::V1 && minor >= Minor(1, 35) {
        flags.set("fail-cgroupv1", false);
    }
    if is_rootless && minor >= Minor(1, 22) {
        flags.set("feature-gates", "KubeletInUserNamespace=true");
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_gets_only_the_flags_that_its_host_calls_for() {
        let flags =
            |minor, cgroups, is_rootless| kubelet_flags(Minor(1, minor), cgroups, is_rootless).arguments().join(" ");
        assert_eq!(flags(35, Cgroups::V1, false), "--fail-cgroupv1=false");
        assert_eq!(flags(35, Cgroups::V2, true), "--feature-gates=KubeletInUserNamespace=true");
        assert_eq!(flags(34, Cgroups::V1, false) + &flags(35, Cgroups::V2, false), "");
    }
}
