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
    pub binary: Option<At<LocalPath>>,
    pub image: Option<String>,
    pub stand_in: Option<StandIn>,
    /// In place of the image's entry point.
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    namespace: Option<Name>,
    cluster_role: Option<String>,
    pub manifests: Vec<At<LocalPath>>,
    pub apply: Vec<At<Value>>,
    via: Option<At<NodeName>>,
    /// In its namespace.
    pub lease: Option<String>,
    pub ready: Option<Page>,
    pub metrics: Option<Page>,
}

/// Something that it serves over plain HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Page", extend("x-short" = true))]
pub struct Page {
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
