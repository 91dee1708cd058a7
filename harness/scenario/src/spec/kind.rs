//! kind's own `Cluster` file, as far as it can be honoured.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use rollproof_core::node::NodeName;
use rollproof_core::text::list;
use rollproof_core::value::{Flags, LocalPath};
use rollproof_core::version::Version;
use rollproof_core::yaml;

use super::config_file::{is_set, kubeadm};
use super::manifests::text_of;

const API_VERSION: &str = "kind.x-k8s.io/v1alpha4";

/// What concerns the host, a registry or the pod network, of which a run has its own.
const SET_ASIDE: [&str; 8] = [
    "extraMounts",
    "extraPortMappings",
    "apiServerAddress",
    "apiServerPort",
    "dnsSearch",
    "disableDefaultCNI",
    "containerdConfigPatches",
    "containerdConfigPatchesJSON6902",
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
    /// The fields that are not used.
    #[serde(skip)]
    pub set_aside: BTreeSet<String>,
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
        match text_of(path).and_then(|text| KindConfig::read(&text)) {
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
        let documents = yaml::documents(text)?;
        let kinds = list(documents.iter().filter_map(|document| document["kind"].as_str()));
        let is_of_kubeadm = kinds.contains("ClusterConfiguration") || kinds.contains("KubeadmControlPlane");
        ensure!(!is_of_kubeadm, "it is kubeadm's {kinds}, so name it in `kubeadmConfig`");
        let is_cluster = |[root]: &[Value; 1]| root["kind"] == "Cluster" && root["apiVersion"] == API_VERSION;
        let root = <[Value; 1]>::try_from(documents).ok().filter(is_cluster);
        let [mut root] = root.with_context(|| format!("it is not one `Cluster` of {API_VERSION}"))?;
        let mut set_aside = take_set_aside(&mut root);
        for (name, part) in root.as_object_mut().into_iter().flatten() {
            match (name.as_str(), part) {
                ("nodes", Value::Array(nodes)) => set_aside.extend(nodes.iter_mut().flat_map(take_set_aside)),
                ("networking", part) => set_aside.extend(take_set_aside(part)),
                _ => {}
            }
        }
        let mut config: Self = serde_json::from_value(root)?;
        // The run's pod network needs kube-proxy to reach the API.
        let no_proxy = config.networking.kube_proxy_mode.take_if(|mode| mode == "none");
        set_aside.extend(no_proxy.map(|_| "kubeProxyMode".to_owned()));
        let refused = config.refused();
        ensure!(refused.is_empty(), "{}", refused.join("; "));
        Ok(Self { set_aside, ..config })
    }

    fn refused(&self) -> Vec<String> {
        let has_one_image = self.nodes.array_windows().all(|[a, b]| a.image == b.image);
        let rules = [
            (self.networking.ip_family.iter().all(|it| it == "ipv4"), "`ipFamily` must be ipv4, as a run's network is"),
            (self.counts().is_none_or(|(control_planes, _)| control_planes > 0), "it has no control plane"),
            (has_one_image, "its nodes have different images, so give all the same, and let a step upgrade some"),
        ];
        let broken = rules.into_iter().filter(|(holds, _)| !holds).map(|(_, why)| why.to_owned());
        let merges = self.merge_patches().map(|patch| {
            let parts = yaml::documents(patch).context("a kubeadm patch is no YAML")?;
            ensure!(parts.iter().all(|part| part.get("kind").is_some()), "a kubeadm patch has no `kind`");
            Ok(())
        });
        let json_patches = self.json_patches.iter().chain(self.nodes.iter().flat_map(|node| &node.json_patches));
        let unreadable = merges.chain(json_patches.map(|patch| patch.operations().map(drop))).filter_map(Result::err);
        broken.chain(unreadable.map(|error| format!("{error:#}"))).collect()
    }

    fn merge_patches(&self) -> impl Iterator<Item = &String> {
        self.kubeadm_config_patches.iter().chain(self.nodes.iter().flat_map(|node| &node.kubeadm_config_patches))
    }

    /// Those that its patches give the apiserver.
    pub(crate) fn apiserver_flags(&self) -> Flags {
        let mut flags = Flags::default();
        let patches = self.merge_patches().flat_map(|patch| yaml::documents(patch)).flatten();
        patches.for_each(|patch| flags.overlay(&kubeadm::flags(&patch["apiServer"]["extraArgs"])));
        flags
    }

    /// The version in the tag of its nodes' image.
    pub(crate) fn image_version(&self) -> Option<Version> {
        let name = self.nodes.first()?.image.as_ref()?.split('@').next()?;
        name.rsplit_once(":v")?.1.parse().ok()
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

    /// As kind does: the cluster's patches and then the node's, each on the documents of its kind. It leaves
    /// flags in the form that the document's version has.
    pub fn patch(&self, name: NodeName, document: &mut Value) -> Result<()> {
        let of_node = self.node(name).map(|node| (&node.kubeadm_config_patches, &node.json_patches));
        for (merges, json_patches) in [(&self.kubeadm_config_patches, &self.json_patches)].into_iter().chain(of_node) {
            for mut patch in merges.iter().map(|text| yaml::documents(text)).collect::<Result<Vec<_>>>()?.concat() {
                let has_version = patch.get("apiVersion").is_none_or(|version| *version == document["apiVersion"]);
                if patch["kind"] == document["kind"] && has_version {
                    // kind merges a list of flags by their names.
                    [&mut *document, &mut patch].into_iter().for_each(map_flags);
                    json_patch::merge(document, &patch);
                }
            }
            if document["apiVersion"] == "kubeadm.k8s.io/v1beta4" {
                list_flags(document);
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

fn change_flags(part: &mut Value, change: &impl Fn(&Value) -> Option<Value>) {
    for (key, value) in part.as_object_mut().into_iter().flatten() {
        match matches!(key.as_str(), "extraArgs" | "kubeletExtraArgs").then(|| change(value)).flatten() {
            Some(changed) => *value = changed,
            None => change_flags(value, change),
        }
    }
}

/// An item without a value takes its flag away.
fn map_flags(document: &mut Value) {
    let entry = |item: &Value| Some((item["name"].as_str()?.to_owned(), item["value"].clone()));
    change_flags(document, &|flags| flags.as_array()?.iter().map(entry).collect::<Option<_>>().map(Value::Object));
}

fn list_flags(document: &mut Value) {
    let item = |(name, value): (&String, &Value)| serde_json::json!({"name": name, "value": value});
    change_flags(document, &|flags| Some(flags.as_object()?.iter().map(item).collect()));
}

/// Returns the names of those that asked for something.
fn take_set_aside(part: &mut Value) -> BTreeSet<String> {
    let mut is_taken = |field: &str| part.as_object_mut().and_then(|it| it.remove(field)).is_some_and(|it| is_set(&it));
    SET_ASIDE.into_iter().filter(|field| is_taken(field)).map(String::from).collect()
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
            ("nodes: [{role: worker}]\nnetworking: {ipFamily: ipv6}", "network is; it has no control plane"),
            ("---\nkind: ClusterConfiguration", "name it in `kubeadmConfig`"),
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
    }

    #[test]
    fn what_concerns_the_host_is_set_aside_if_it_asks_for_something() {
        let text = "networking: {disableDefaultCNI: false, apiServerPort: 6443, kubeProxyMode: none}
nodes: [{extraMounts: [], extraPortMappings: [{hostPort: 80}], image: 'r:5000/node:v1.33.4@sha256:0'}]
---
";
        let config = read(text).unwrap();
        assert_eq!(list(&config.set_aside), "apiServerPort, extraPortMappings, kubeProxyMode");
        assert_eq!((config.image_version(), config.networking.kube_proxy_mode), (Some(Version::new(1, 33, 4)), None));
    }

    #[test]
    fn a_list_of_flags_is_merged_by_name() {
        let flags = "[{name: v, value: \"4\"}, {name: new, value: x}, {name: gone}]";
        let config =
            read(&format!("kubeadmConfigPatches: ['{{kind: A, apiServer: {{extraArgs: {flags}}}}}']")).unwrap();
        let patched = |version: &str| {
            let own = json!({"extraArgs": {"own": "kept", "v": "1", "gone": "y"}});
            let mut document =
                json!({"kind": "A", "apiVersion": format!("kubeadm.k8s.io/{version}"), "apiServer": own});
            config.patch(NodeName::ControlPlane(1), &mut document).unwrap();
            document["apiServer"]["extraArgs"].take()
        };
        assert_eq!(patched("v1beta3"), json!({"own": "kept", "v": "4", "new": "x"}));
        let mut listed = Vec::from_iter(
            patched("v1beta4").as_array().unwrap().iter().map(|it| format!("{}={}", it["name"], it["value"])),
        );
        listed.sort();
        assert_eq!(listed, [r#""new"="x""#, r#""own"="kept""#, r#""v"="4""#]);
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
