//! A node that is yet to be made.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::component::Component;
use crate::node::{NodeName, Slot};
use crate::plan::{Layout, Walk};
use crate::version::{Build, Product};
use crate::yaml::At;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
pub struct Newcomer {
    /// By default, the next control plane.
    node: Option<At<NodeName>>,
    kubernetes: Option<At<Build>>,
    etcd: Option<At<Build>>,
}

impl Newcomer {
    fn chosen(&self, product: Product) -> Option<&At<Build>> {
        match product {
            Product::Kubernetes => self.kubernetes.as_ref(),
            Product::Etcd => self.etcd.as_ref(),
        }
    }

    /// Gives it its name and its builds in `layout`.
    pub fn place(&self, layout: &mut Layout) -> Result<NodeName> {
        let first = *layout.named.first().context("the cluster has no node")?;
        let node = self.node.map_or_else(|| layout.fresh_name(first), |node| *node);
        ensure!(!layout.nodes().contains(&node), "{node} exists already");
        let is_of_kind = node.is_like(first) || (first.runs(Component::Apiserver) && node.runs(Component::Kubelet));
        ensure!(is_of_kind, "this cluster cannot have a node {node}");
        for (component, build) in layout.builds_for(node, |product| self.chosen(product).map(|build| &build.value)) {
            layout.install(Slot::new(node, component), build);
        }
        Ok(node)
    }

    pub fn review(&self, walk: &mut Walk) -> Option<NodeName> {
        for product in [Product::Kubernetes, Product::Etcd] {
            self.chosen(product).into_iter().for_each(|build| walk.build(product, build));
        }
        self.kubernetes.iter().for_each(|_| walk.kubernetes());
        let placed = self.place(&mut walk.layout).inspect_err(|error| {
            if !walk.loose {
                walk.miss(walk.here, error.to_string(), "name a new node, or leave `node` out");
            }
        });
        walk.note_builds();
        placed.ok()
    }
}
