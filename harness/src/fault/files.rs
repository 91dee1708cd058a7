//! Faults on a node's files, its certificates among them.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::node::Nodes;
use super::restart::restart_if_started;
use super::{Effect, Fault};
use crate::agent::protocol::{File, Order};
use crate::cluster::{Authority, Cluster, Node, shell};
use crate::component::Component;
use crate::node::NodeName;
use crate::plan::Walk;
use crate::step::Cue;
use crate::yaml::At;

const SET_ASIDE: &str = "[ -e \"$1\" ] || { echo \"there is no $1\"; exit 1; }; mv \"$1\" \"$2\"; [ ! -e \"$1\" ]";
const PUT_BACK: &str = "[ ! -e \"$2\" ] || { rm -rf \"$1\"; mkdir -p \"$(dirname \"$1\")\"; mv \"$2\" \"$1\"; }";
const GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delete {
    #[serde(rename = "<rest>")]
    nodes: Nodes,
    path: Vec<At<String>>,
}

impl Delete {
    /// Sets each file aside, and then lets `next` put something in its place.
    async fn remove(
        &self,
        cue: &Cue,
        effect: &mut Effect,
        next: impl AsyncFn(&Node, &str) -> Result<&'static str>,
    ) -> Result<()> {
        effect.nodes = cue.nodes(&self.nodes.node).await?;
        for name in effect.nodes.clone() {
            for (number, path) in self.path.iter().enumerate() {
                let (node, aside) = (cue.cluster.node(name)?, format!("/var/tmp/{}-{number}", effect.key()));
                node.run(SET_ASIDE, &[path, &aside]).await?;
                let (owner, put_back) = (node.clone(), shell(PUT_BACK, &[path, &aside]));
                effect.undone_by(async move { owner.mend(put_back).await });
                effect.proved(format!("{} on {name} {}", path.value, next(&node, path).await?));
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Fault for Delete {
    fn review(&self, walk: &mut Walk) {
        walk.targets(&self.nodes.node);
        for target in &self.nodes.node {
            let controller = target.name().and_then(|node| walk.scenario.cluster.controllers.get(&node));
            if controller.is_some_and(|controller| controller.image.is_some()) {
                walk.refuse(target.at, "the files of an image are out of a fault's reach", "run it as a `binary`");
            }
        }
        if self.path.is_empty() {
            walk.miss(walk.here, "`path` names no file", "write one like /etc/kubernetes/pki/apiserver.crt");
        }
        for path in self.path.iter().filter(|path| !path.starts_with('/')) {
            walk.refuse(path.at, format!("`{}` is not an absolute path", path.value), "start it with /");
        }
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        self.remove(cue, effect, async |_, _| Ok("is gone")).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replace {
    #[serde(rename = "<rest>")]
    files: Delete,
    content: String,
}

#[async_trait(?Send)]
impl Fault for Replace {
    fn review(&self, walk: &mut Walk) {
        self.files.review(walk);
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let write = async |node: &Node, path: &str| {
            node.order(Order::Write(vec![File::new(path, &self.content)])).await?;
            let size = node.run("stat -c %s \"$1\"", &[path]).await?;
            ensure!(size.trim() == self.content.len().to_string(), "{path} has {} bytes", size.trim());
            Ok("has the new content")
        };
        self.files.remove(cue, effect, write).await
    }
}

/// The node gets new certificates from one authority, and trusts that authority alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssueCertificates {
    #[serde(rename = "<rest>")]
    nodes: Nodes,
    of: Purpose,
    ca: Issuer,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Purpose {
    Etcd,
    Kubernetes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Issuer {
    Cluster,
    Foreign,
}

impl Purpose {
    fn own(self, cluster: &Cluster) -> &Authority {
        match self {
            Self::Etcd => &cluster.pki.etcd,
            Self::Kubernetes => &cluster.pki.kubernetes,
        }
    }

    /// Writes the files, and restarts what reads them, since a trusted authority is read only once.
    async fn issue(self, cluster: &Cluster, name: NodeName, authority: &Authority) -> Result<()> {
        let Ok(node) = cluster.node(name) else { return Ok(()) };
        let mut files = match self {
            Self::Etcd => cluster.files_from(name, &cluster.pki.kubernetes, authority)?,
            Self::Kubernetes => cluster.files_from(name, authority, &cluster.pki.etcd)?,
        };
        files.retain(|file| file.path.contains("etcd") == (self == Self::Etcd));
        node.mend(Order::Write(files)).await?;
        let reads_them = |component| match self {
            Self::Etcd => matches!(component, Component::Etcd | Component::Apiserver),
            Self::Kubernetes => !matches!(component, Component::Etcd | Component::Containerd),
        };
        for slot in name.slots().filter(|slot| reads_them(slot.component)) {
            restart_if_started(cluster, slot, GRACE).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Fault for IssueCertificates {
    fn review(&self, walk: &mut Walk) {
        walk.targets(&self.nodes.node);
        match self.of {
            Purpose::Etcd => walk.runs(&self.nodes.node, Component::Etcd, walk.here),
            Purpose::Kubernetes => walk.kubernetes(),
        }
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        effect.nodes = cue.nodes(&self.nodes.node).await?;
        let (foreign, purpose) =
            (Authority::new("foreign-ca", cue.cluster.spec.certificates.lifetimes.of_authority())?, self.of);
        let (authority, whose) = match self.ca {
            Issuer::Foreign => (&foreign, "a foreign"),
            Issuer::Cluster => (purpose.own(&cue.cluster), "the cluster's"),
        };
        for name in effect.nodes.clone() {
            let cluster = cue.cluster.clone();
            effect.undone_by(async move { purpose.issue(&cluster, name, purpose.own(&cluster)).await });
            purpose.issue(&cue.cluster, name, authority).await?;
            let trusted = cue
                .cluster
                .node(name)?
                .run("find /etc/kubernetes /etc/haproxy /run/secrets -name ca.crt -exec cat {} + 2>&1 || true", &[])
                .await?;
            ensure!(trusted.contains(&authority.pair.cert), "{name} does not have the authority's certificate");
            effect.proved(format!("{name} has its certificates from {whose} CA"));
        }
        Ok(())
    }
}
