//! kind's own `Cluster` file, as far as it can be honoured.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use rollproof_core::node::NodeName;
use rollproof_core::value::LocalPath;
use rollproof_core::yaml;

const API_VERSION: &str = "kind.x-k8s.io/v1alpha4";

const NO_HOST_FILES: &str = "rollproof mounts nothing of the host";
const NO_PORTS: &str = "rollproof publishes no port";
const NO_REGISTRY: &str = "a run's nodes reach no registry; put the setting in a node image";
/// What kind knows and we refuse, with the reason.
const REFUSED: [(&str, &str); 8] = [
    ("extraMounts", NO_HOST_FILES),
    ("extraPortMappings", NO_PORTS),
    ("apiServerAddress", NO_PORTS),
    ("apiServerPort", NO_PORTS),
    ("dnsSearch", "a run's nodes reach no outside DNS"),
    ("disableDefaultCNI", "the nodes must be Ready before the first step"),
    ("containerdConfigPatches", NO_REGISTRY),
    ("containerdConfigPatchesJSON6902", NO_REGISTRY),
];

/// Written as a path. It is read with the scenario, and is not needed to judge the run again.
#[derive(Clone, Debug, PartialEq)]
pub struct KindFile {
    pub path: LocalPath,
    pub config: KindConfig,
    /// Why it cannot be used.
    pub(crate) error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct KindConfig {
    kind: String,
    api_version: String,
    /// The run's id takes its place.
    name: String,
    pub nodes: Vec<KindNode>,
    pub networking: Networking,
    pub feature_gates: BTreeMap<String, bool>,
    pub runtime_config: BTreeMap<String, Value>,
    kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    json_patches: Vec<JsonPatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct KindNode {
    role: Role,
    pub image: Option<String>,
    pub labels: BTreeMap<String, Value>,
    kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    json_patches: Vec<JsonPatch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    #[default]
    ControlPlane,
    Worker,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Networking {
    ip_family: Option<String>,
    pub pod_subnet: Option<String>,
    pub service_subnet: Option<String>,
    pub kube_proxy_mode: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonPatch {
    #[serde(default)]
    group: String,
    #[serde(default)]
    version: String,
    kind: String,
    patch: String,
}

impl KindFile {
    /// A file that cannot be used is left to the validation, with the reason.
    pub(crate) fn read(&mut self) {
        let path = &self.path.0;
        match std::fs::read_to_string(path).map_err(Into::into).and_then(|text| KindConfig::read(&text)) {
            Ok(config) => self.config = config,
            Err(error) => self.error = Some(format!("cannot use {}: {error:#}", path.display())),
        }
    }
}

impl<'de> Deserialize<'de> for KindFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { path: LocalPath::deserialize(deserializer)?, config: KindConfig::default(), error: None })
    }
}

impl Serialize for KindFile {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.path.serialize(serializer)
    }
}

rollproof_core::schema_as_text!(KindFile);

impl KindConfig {
    pub fn read(text: &str) -> Result<Self> {
        let mut root: Value = yaml::from_str(text)?;
        let is_cluster = root.get("kind").is_some_and(|kind| kind == "Cluster");
        ensure!(is_cluster && root["apiVersion"] == API_VERSION, "it is no `Cluster` of {API_VERSION}");
        take_refused(&mut root)?;
        for (name, part) in root.as_object_mut().into_iter().flatten() {
            match (name.as_str(), part) {
                ("nodes", Value::Array(nodes)) => nodes.iter_mut().try_for_each(take_refused)?,
                ("networking", part) => take_refused(part)?,
                _ => {}
            }
        }
        let config: Self = serde_json::from_value(root)?;
        config.check().map(|()| config)
    }

    fn check(&self) -> Result<()> {
        let Networking { ip_family, kube_proxy_mode, .. } = &self.networking;
        ensure!(ip_family.iter().all(|family| family == "ipv4"), "`ipFamily` must be ipv4, as a run's network is");
        ensure!(kube_proxy_mode.as_deref() != Some("none"), "`kubeProxyMode: none` leaves the pod network no API");
        ensure!(self.counts().is_none_or(|(control_planes, _)| control_planes > 0), "it has no control plane");
        let has_one_image = self.nodes.array_windows().all(|[a, b]| a.image == b.image);
        ensure!(has_one_image, "its nodes have different images; give all the same, and let a step upgrade some");
        for patch in self.kubeadm_config_patches.iter().chain(self.nodes.iter().flat_map(|n| &n.kubeadm_config_patches))
        {
            for part in yaml::documents(patch).context("a kubeadm patch is no YAML")? {
                ensure!(part.get("kind").is_some(), "a kubeadm patch has no `kind`");
            }
        }
        let mut json_patches = self.json_patches.iter().chain(self.nodes.iter().flat_map(|node| &node.json_patches));
        json_patches.try_for_each(|patch| patch.operations().map(drop))
    }

    /// Whether it can change what runs on a node.
    pub fn has_patches_or_images(&self) -> bool {
        let of_node = |node: &KindNode| {
            node.image.is_some() || !node.kubeadm_config_patches.is_empty() || !node.json_patches.is_empty()
        };
        !self.kubeadm_config_patches.is_empty() || !self.json_patches.is_empty() || self.nodes.iter().any(of_node)
    }

    /// Of control planes and of workers, if it lists nodes.
    pub fn counts(&self) -> Option<(u8, u8)> {
        let count = |role| self.nodes.iter().filter(|node| node.role == role).count().try_into().unwrap_or(u8::MAX);
        (!self.nodes.is_empty()).then(|| (count(Role::ControlPlane), count(Role::Worker)))
    }

    /// New nodes take the settings of the first ones of their role, in turn.
    pub fn node(&self, name: NodeName) -> Option<&KindNode> {
        let (role, number) = match name {
            NodeName::ControlPlane(number) => (Role::ControlPlane, number),
            NodeName::Worker(number) => (Role::Worker, number),
            _ => return None,
        };
        self.nodes.iter().filter(|node| node.role == role).cycle().nth(usize::from(number).saturating_sub(1))
    }

    /// As kind does: the cluster's patches and then the node's, each on the documents of its kind.
    pub fn patch(&self, name: NodeName, document: &mut Value) -> Result<()> {
        let of_node = self.node(name).map(|node| (&node.kubeadm_config_patches, &node.json_patches));
        for (merges, json_patches) in [(&self.kubeadm_config_patches, &self.json_patches)].into_iter().chain(of_node) {
            for patch in merges.iter().map(|text| yaml::documents(text)).collect::<Result<Vec<_>>>()?.concat() {
                let has_version = patch.get("apiVersion").is_none_or(|version| *version == document["apiVersion"]);
                if patch["kind"] == document["kind"] && has_version {
                    json_patch::merge(document, &patch);
                }
            }
            for patch in json_patches {
                let version = format!("{}/{}", patch.group, patch.version);
                if document["kind"] == *patch.kind && (version == "/" || document["apiVersion"] == *version) {
                    json_patch::patch(document, &patch.operations()?)
                        .with_context(|| format!("a patch of {}", patch.kind))?;
                }
            }
        }
        Ok(())
    }
}

impl JsonPatch {
    fn operations(&self) -> Result<json_patch::Patch> {
        yaml::from_str(&self.patch).with_context(|| format!("the JSON patch of {} is unreadable", self.kind))
    }
}

/// Such a field may stay if it asks for nothing.
fn take_refused(part: &mut Value) -> Result<()> {
    for (field, why) in REFUSED {
        match part.as_object_mut().and_then(|fields| fields.remove(field)) {
            None | Some(Value::Null | Value::Bool(false)) => {}
            Some(Value::Array(items)) if items.is_empty() => {}
            Some(_) => bail!("`{field}` cannot be honoured: {why}"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::snapshot::Snapshot;

    fn read(body: &str) -> Result<KindConfig> {
        KindConfig::read(&format!("kind: Cluster\napiVersion: {API_VERSION}\n{body}"))
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        let mut snapshot = Snapshot::default();

        for (body, expected) in [
            ("nodes: [{extraMounts: [{hostPath: /a}]}]", "`extraMounts` cannot be honoured"),
            ("networking: {apiServerPort: 6443}", "publishes no port"),
            ("networking: {ipFamily: dual}", "must be ipv4"),
            ("nodes: [{role: worker}]", "no control plane"),
            ("nodes: [{image: a}, {image: b}]", "different images"),
            ("kubeadmConfigPatches: ['a: b']", "no `kind`"),
            ("node: []", "unknown field `node`"),
        ] {
            snapshot.add(body, &format!("error: {:#}", read(body).unwrap_err()), expected);
        }
        snapshot.assert_matches("kind-config");
        assert!(KindConfig::read("[]").is_err());
        read("networking: {disableDefaultCNI: false}\nnodes: [{extraMounts: []}]").unwrap();
    }

    #[test]
    fn a_nodes_patches_follow_the_clusters_and_pass_to_its_successor() {
        let config = read(
            "kubeadmConfigPatches: ['{kind: A, x: 1, y: 1}', '{kind: B, z: 1}', '{kind: A, apiVersion: g/v0, z: 1}']
kubeadmConfigPatchesJSON6902: [{group: g, version: v1, kind: A, patch: '[{op: add, path: /j, value: 1}]'}]
nodes: [{}, {role: worker, kubeadmConfigPatches: ['{kind: A, y: 2}']}, {role: worker}]",
        )
        .unwrap();
        assert_eq!(config.counts(), Some((1, 2)));
        for (node, y) in [(NodeName::Worker(1), 2), (NodeName::Worker(2), 1), (NodeName::Worker(3), 2)] {
            let mut document = json!({"kind": "A", "apiVersion": "g/v1"});
            config.patch(node, &mut document).unwrap();
            assert_eq!(document, json!({"kind": "A", "apiVersion": "g/v1", "x": 1, "y": y, "j": 1}));
        }
    }
}
