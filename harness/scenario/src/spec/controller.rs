//! One of `cluster.controllers`: a program that runs beside the cluster, on a node of its own.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use rollproof_core::node::NodeName;
use rollproof_core::value::{LocalPath, Name, StandIn, UrlPath};
use rollproof_core::yaml::{self, At};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ControllerSpec {
    /// A Linux program or script. It is copied into a Debian trixie node, and never runs on the host.
    pub binary: Option<At<LocalPath>>,
    /// Or an image, which is pulled if the engine lacks it, and runs as root.
    pub image: Option<String>,
    /// Or a built-in stand-in.
    pub stand_in: Option<StandIn>,
    /// Replaces an image's entry point. It, `args` and `env` work as in a pod, without `$(NAME)`.
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Of its service account, which has the controller's name. It is created if need be. By default, `default`.
    namespace: Option<Name>,
    /// Bound to that account, which is still subject to throttling. By default, `cluster-admin`.
    cluster_role: Option<String>,
    /// Files or folders to apply before it starts, such as CRDs and roles.
    pub manifests: Vec<At<LocalPath>>,
    /// Objects to apply after `manifests`, before it starts.
    pub apply: Vec<At<Value>>,
    /// One control plane to connect to. By default, the balancer.
    via: Option<At<NodeName>>,
    /// Its leader Lease, in its namespace. It must be held before the first step, and `leader-elected` covers it.
    pub lease: Option<String>,
    /// Its readiness endpoint, by default at `/readyz`. Without one, it is ready when it runs.
    pub ready: Option<Page>,
    /// What the `metric` invariant reads, by default at `/metrics`.
    pub metrics: Option<Page>,
}

/// Something that it serves over plain HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Page", extend("x-short" = true))]
pub struct Page {
    /// It must serve plain HTTP.
    port: u16,
    path: Option<UrlPath>,
}

impl Page {
    pub fn url(&self, usual_path: &str) -> String {
        format!(
            "http://localhost:{}{}",
            self.port,
            self.path.as_ref().map_or(usual_path.to_owned(), UrlPath::to_string)
        )
    }
}

impl ControllerSpec {
    pub fn namespace(&self) -> &str {
        self.namespace.as_ref().map_or("default", Name::as_str)
    }

    pub fn cluster_role(&self) -> &str {
        self.cluster_role.as_deref().unwrap_or("cluster-admin")
    }

    pub fn via(&self) -> At<NodeName> {
        self.via.unwrap_or_else(|| NodeName::Balancer.into())
    }

    /// All that is applied before it starts, in order.
    pub fn objects(&self) -> Result<Vec<Value>> {
        let mut objects = self.stand_in.map(StandIn::objects).unwrap_or_default();
        for path in &self.manifests {
            objects.extend(manifests_in(path)?);
        }
        objects.extend(self.apply.iter().map(|object| object.value.clone()));
        Ok(objects)
    }
}

/// Large operators ship many megabytes of definitions in one file.
const LARGEST_MANIFEST: u64 = 64 << 20;

/// The objects in the file, or in the YAML and JSON files of the folder, at `path`.
pub fn manifests_in(path: &LocalPath) -> Result<Vec<Value>> {
    let mut files = vec![path.0.clone()];
    if path.0.is_dir() {
        files = std::fs::read_dir(&path.0)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.retain(|file| file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|e| end == *e)));
        files.sort();
    }
    let read = |file| {
        let mut bytes = Vec::new();
        std::fs::File::open(file)?.take(LARGEST_MANIFEST + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= LARGEST_MANIFEST, "it has over {} MiB", LARGEST_MANIFEST >> 20);
        yaml::documents(
            &yaml::text_of(&bytes).map_err(|problem| anyhow::anyhow!("{}; {}", problem.message, problem.help))?,
        )
    };
    let each = files.iter().map(|file| read(file).with_context(|| format!("cannot read {}", file.display())));
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}
