//! Runs kubeadm on a node, and makes the changes that a provider makes around it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use serde_json::Value;

use rollproof_agent::protocol::{AgentRequest, Place, ProcessCommand};
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, seconds};
use rollproof_core::version::{Minor, Version};
use rollproof_core::yaml;

use super::static_pods::retagged;
use crate::api::objects;
use crate::cluster::Cluster;

pub const CALL: Duration = Duration::from_secs(10);
/// It restarts a static pod once. It stops and starts a kubelet, and restarts it when that has its certificate.
const KUBELET_RESTARTS: usize = 4;

/// Sets how many exits of each of the node's components are expected, and so not crashes, from now on.
pub async fn expect_exits(cluster: &Cluster, name: NodeName, exits: impl Fn(Component) -> usize) -> Result<()> {
    for Slot { component, .. } in cluster.nodes.slots_on(name) {
        cluster
            .nodes
            .get(name)?
            .request(AgentRequest::Process(component, ProcessCommand::ExpectExits(exits(component))))
            .await?;
    }
    Ok(())
}

/// The exits that come of starting each static pod anew.
pub fn of_static_pods(component: Component) -> usize {
    match component {
        Component::Kubelet | Component::Containerd => 0,
        // One that leads also exits when etcd, or the apiserver, restarts under it.
        Component::ControllerManager | Component::Scheduler => 2,
        _ => 1,
    }
}

pub async fn run(cluster: &Cluster, name: NodeName, arguments: &[&str], limit: Duration) -> Result<()> {
    let argv = ["kubeadm"].iter().chain(arguments).map(ToString::to_string).collect();
    run_as(&format!("kubeadm {}", arguments.first().unwrap_or(&"")), cluster, name, argv, limit).await
}

/// For a command that runs kubeadm. An error calls it `title`.
pub async fn run_as(title: &str, cluster: &Cluster, name: NodeName, argv: Vec<String>, limit: Duration) -> Result<()> {
    let (node, log) = (cluster.nodes.get(name)?, Slot::new(name, Component::Kubeadm));
    cluster.logs.append(log, &format!("+ {}\n", argv.join(" ")));
    expect_exits(cluster, name, |component| {
        if component == Component::Kubelet { KUBELET_RESTARTS } else { of_static_pods(component) }
    })
    .await?;
    let output = node.output(AgentRequest::Exec { argv, timeout: limit, place: Place::Node }).await?;
    cluster.logs.append(log, &output.text);
    expect_exits(cluster, name, |_| 0).await?;
    let mut lines = output.text.lines().rev();
    match output.code {
        Some(0) => Ok(()),
        Some(_) => {
            let why = ["[ERROR", "error"]
                .iter()
                .find_map(|start| lines.clone().find(|line| line.trim_start().starts_with(start)));
            let why = why.or(lines.next()).unwrap_or_default();
            bail!("{title} failed on {name}: {}", brief(why, 300))
        }
        None => {
            let last = brief(lines.next().unwrap_or_default(), 200);
            bail!("{title} was not done on {name} after {}: {last}", seconds(limit))
        }
    }
}

/// Changes the ClusterConfiguration that kubeadm keeps in the cluster, and returns what `change` does.
async fn edit_configuration<T>(cluster: &Cluster, change: impl Fn(&mut Value) -> T) -> Result<T> {
    let edit = |client| async {
        let maps = Api::<ConfigMap>::namespaced(client, "kube-system");
        let mut map = maps.get("kubeadm-config").await?;
        let text = map.data.as_mut().and_then(|data| data.get_mut("ClusterConfiguration")).context("it is empty")?;
        let before: Value = yaml::from_str(text)?;
        let mut after = before.clone();
        let outcome = change(&mut after);
        if after != before {
            *text = yaml::to_string(&after)?;
            maps.replace("kubeadm-config", &PostParams::default(), &map).await?;
        }
        Ok(outcome)
    };
    cluster.admin.through_any_apiserver(CALL, edit).await.context("cannot use kubeadm's ConfigMap")
}

pub async fn has_version(cluster: &Cluster, version: &Version) -> Result<bool> {
    edit_configuration(cluster, |config| config["kubernetesVersion"] == format!("v{version}")).await
}

/// A control plane that joins takes its version from there, and not from its own kubeadm.
pub async fn set_version(cluster: &Cluster, version: &Version) -> Result<()> {
    let set =
        |config: &mut Value| config.as_object_mut()?.insert("kubernetesVersion".into(), format!("v{version}").into());
    edit_configuration(cluster, set).await.map(drop)
}

/// From these releases on, an apiserver's certificate for kubelets is not in a group that may do everything. `kubeadm init`
/// and `upgrade` bind it to a role, and for `join` Cluster API does.
fn needs_kubelet_client_binding(version: &Version) -> bool {
    let firsts = [(33, 12), (34, 8), (35, 5), (36, 1)].map(|(minor, patch)| Version::new(1, minor, patch));
    version.minor() > Minor(1, 36) || firsts.iter().any(|first| first.minor() == version.minor() && first <= version)
}

pub async fn bind_kubelet_client(cluster: &Cluster, version: &Version) -> Result<()> {
    if !needs_kubelet_client_binding(version) {
        return Ok(());
    }
    let rbac = "rbac.authorization.k8s.io";
    let binding = serde_json::json!({
        "apiVersion": format!("{rbac}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "kubeadm:apiserver-kubelet-client"},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "system:kubelet-api-admin"},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": "kube-apiserver-kubelet-client"}],
    });
    objects::apply(&cluster.admin, &binding).await.map(drop)
}

/// `kubeadm upgrade` does this, and `kubeadm join` does not.
pub async fn update_proxy(cluster: &Cluster) -> Result<()> {
    let versions = cluster.nodes.with(Component::Apiserver).into_iter().map(|node| cluster.builds.version_of(node));
    let versions = Vec::from_iter(versions.collect::<Result<BTreeSet<_>>>()?);
    let [version] = &versions[..] else { return Ok(()) };
    let update = |client| async move {
        let sets = Api::<DaemonSet>::namespaced(client, "kube-system");
        let Some(mut set) = sets.get_opt("kube-proxy").await? else { return Ok(()) };
        let pod = set.spec.as_mut().and_then(|spec| spec.template.spec.as_mut());
        let image = pod.and_then(|pod| pod.containers.first_mut()?.image.as_mut()).context("it has no image")?;
        *image = retagged(image, version);
        Ok(sets.replace("kube-proxy", &PostParams::default(), &set).await.map(drop)?)
    };
    cluster.admin.through_any_apiserver(CALL, update).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binding_is_made_from_the_patches_that_need_it() {
        let needs = |version: &str| needs_kubelet_client_binding(&version.parse().unwrap());
        assert_eq!(["1.33.12", "1.34.8", "1.35.5", "1.36.1", "1.37.0"].map(needs), [true; 5]);
        assert_eq!(["1.32.13", "1.33.11", "1.34.3", "1.35.4", "1.36.0"].map(needs), [false; 5]);
    }
}
