//! The `serve` step: a stub HTTPS server on the balancer's node.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::agent::protocol::{Order, Stub};
use crate::cluster::{API_PORT, Subject};
use crate::node::NodeName;
use crate::plan::Walk;
use crate::value::Route;
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serve {
    port: At<u16>,
    /// The first that fits answers.
    routes: Vec<Route>,
}

#[async_trait(?Send)]
impl Act for Serve {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        if [0, API_PORT].contains(&self.port) {
            walk.refuse(self.port.at, format!("a stub cannot have port {}", *self.port), "use one like 8443");
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let (cluster, host) = (&cue.cluster, NodeName::Balancer);
        let pair = cluster.pki.kubernetes.issue(&Subject::server(host, [cluster.address(host).to_string()]))?;
        let stub = Stub { port: *self.port, cert: pair.cert, key: pair.key, routes: self.routes.clone() };
        cluster.node(host)?.stand("stub", Order::Serve(Box::new(stub))).await.map(drop)
    }
}
