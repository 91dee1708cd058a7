//! The node that `join` or `etcd-add-member` adds.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::version::{Build, Product};
use rollproof_core::yaml::At;

use crate::plan::Layout;
use crate::validate::Validator;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Newcomer", extend("x-short" = true))]
pub struct NewNode {
    /// By default, the next control plane or, for `etcd-add-member`, the next etcd node.
    node: Option<At<NodeName>>,
    /// By default, the version of the newest node.
    kubernetes: Option<At<Build>>,
    /// By default, the version of the newest node.
    etcd: Option<At<Build>>,
}

impl NewNode {
    fn chosen(&self, product: Product) -> Option<&At<Build>> {
        match product {
            Product::Kubernetes => self.kubernetes.as_ref(),
            Product::Etcd => self.etcd.as_ref(),
        }
    }

    pub(crate) fn names_etcd(&self) -> bool {
        self.etcd.is_some()
    }

    /// Gives it its name and its builds in `layout`.
    pub fn place(&self, layout: &mut Layout, etcd_alone: bool) -> Result<NodeName> {
        let first =
            if etcd_alone { NodeName::Member(1) } else { *layout.named.first().context("the cluster has no node")? };
        let node = self.node.map_or_else(|| layout.fresh_name(first), |node| *node);
        ensure!(!layout.nodes().contains(&node), "{node} exists already");
        let is_of_kind = node.is_like(first) || (first.runs(Component::Apiserver) && node.runs(Component::Kubelet));
        ensure!(is_of_kind, "this cannot make a node {node}, only one like {}", layout.fresh_name(first));
        for (component, build) in layout.builds_for(node, |product| self.chosen(product).map(|build| &build.value)) {
            layout.install(Slot::new(node, component), build);
        }
        Ok(node)
    }

    pub fn validate(&self, validator: &mut Validator, etcd_alone: bool) {
        for product in [Product::Kubernetes, Product::Etcd] {
            self.chosen(product).into_iter().for_each(|build| validator.build(product, build));
        }
        validator.reject_unsupported(
            validator.here,
            [("etcd", self.etcd.is_some() && !etcd_alone && validator.cluster.driver.has_node_images())],
        );
        self.kubernetes.iter().for_each(|_| validator.require_kubernetes());
        let may_be_gone =
            validator.is_order_unknown && self.node.is_some_and(|node| validator.layout.nodes().contains(&node));
        if let (Err(error), false) = (self.place(&mut validator.layout, etcd_alone), may_be_gone) {
            validator.report_missing(validator.here, error.to_string(), "name a new node, or leave `node` out");
        }
        validator.record_builds();
    }
}
