//! Stops, starts and reconfigures a kind node's components through the kubelet and systemd, which manage them.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;

use rollproof_agent::protocol::{AgentRequest, File, LogSource, Supervision};
use rollproof_core::component::Component;
use rollproof_core::node::Slot;
use rollproof_core::value::Flags;
use rollproof_core::version::Version;
use rollproof_core::yaml;

use crate::cluster::Cluster;
use crate::node::script_line;

const MANIFESTS: &str = "/etc/kubernetes/manifests";
const MOVE: &str = "[ ! -e \"$1\" ] || mv \"$1\" \"$2\"";
/// On a manifest that we have changed: the command that kubeadm wrote.
const ORIGINAL: &str = "rollproof/command";
const JOURNAL: &str = "until systemctl is-active --quiet systemd-journald 2>/dev/null; do sleep 0.2; done
    exec journalctl --follow --boot --lines=all --output=cat --unit \"$1\"";

/// A kubelet passes over the files whose names start with a dot.
fn disabled_manifest(component: Component) -> String {
    format!("{MANIFESTS}/.{component}.yaml")
}

pub fn supervision(component: Component) -> Supervision {
    if matches!(component, Component::Kubelet | Component::Containerd) {
        let systemctl = |verb| ["systemctl", verb, "--now", "--no-reload", component.name()].map(String::from).into();
        let log = LogSource::Follower(script_line(JOURNAL, &[component.name()]));
        return Supervision { withhold: systemctl("disable"), restore: systemctl("enable"), log };
    }
    let (live, aside) = (format!("{MANIFESTS}/{component}.yaml"), disabled_manifest(component));
    let (withhold, restore) = (script_line(MOVE, &[&live, &aside]), script_line(MOVE, &[&aside, &live]));
    Supervision { withhold, restore, log: LogSource::Pod }
}

/// Brings the manifest of a static pod that has been stopped up to date.
pub async fn revise_manifest(cluster: &Cluster, slot: Slot) -> Result<()> {
    let (Some(node), path) = (cluster.nodes.live(slot.node), disabled_manifest(slot.component)) else { return Ok(()) };
    let text = node.run("[ ! -e \"$1\" ] || cat \"$1\"", &[&path]).await?;
    if text.is_empty() {
        return Ok(());
    }
    let mut changes = Flags::default();
    if let Some(members) = cluster.etcd.members_at_join(slot.node).filter(|_| slot.component == Component::Etcd) {
        let state = if members.contains(',') { "existing" } else { "new" };
        changes.set("initial-cluster", members).set("initial-cluster-state", state);
    }
    changes.overlay(&cluster.flags_of_faults(slot));
    let before: Pod = yaml::from_str(&text)?;
    let after = revised(before.clone(), &changes, cluster.builds.expected_version(slot, &cluster.builds.of(slot)?)?)?;
    if after != before {
        node.request(AgentRequest::Write(vec![File::new(path, serde_json::to_vec(&after)?)])).await?;
    }
    Ok(())
}

fn revised(mut pod: Pod, changes: &Flags, version: Option<Version>) -> Result<Pod> {
    let container = pod.spec.as_mut().and_then(|spec| spec.containers.first_mut()).context("it has no container")?;
    let (notes, command) =
        (pod.metadata.annotations.get_or_insert_default(), container.command.get_or_insert_default());
    if let Some(original) = notes.remove(ORIGINAL) {
        *command = serde_json::from_str(&original)?;
    }
    if *changes != Flags::default() {
        notes.insert(ORIGINAL.to_owned(), serde_json::to_string(command)?);
        let mut flags = Flags::of_arguments(command);
        flags.overlay(changes);
        command.truncate(1);
        command.extend(flags.arguments());
    }
    pod.metadata.annotations.take_if(|notes| notes.is_empty());
    if let (Some(image), Some(version)) = (&mut container.image, version) {
        *image = retagged(image, &version);
    }
    Ok(pod)
}

pub fn retagged(image: &str, version: &Version) -> String {
    format!("{}:v{version}", image.rsplit_once(':').map_or(image, |(name, _)| name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faults_flags_come_off_again() {
        let pod: Pod =
            yaml::from_str("spec: {containers: [{name: a, image: 'r:1/a:v1.33.4', command: [a, --v=1, --secure]}]}")
                .unwrap();
        let changed = revised(pod.clone(), &Flags::of_arguments(&["--v=4".into()]), "1.34.3".parse().ok()).unwrap();
        let container = &changed.spec.as_ref().unwrap().containers[0];
        assert_eq!(container.command.as_ref().unwrap(), &["a", "--secure=true", "--v=4"]);
        assert_eq!(container.image.as_deref(), Some("r:1/a:v1.34.3"));
        assert_eq!(revised(changed, &Flags::default(), "1.33.4".parse().ok()).unwrap(), pod);
    }
}
