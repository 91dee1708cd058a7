//! The `serve` step: a stub HTTPS server on the balancer's node.

use std::collections::HashMap;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::agent::protocol::{Order, Stub};
use crate::cluster::{API_PORT, Subject};
use crate::node::NodeName;
use crate::plan::Walk;
use crate::value::{Body, Review, Route};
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
        for route in &self.routes {
            if let Err(error) =
                http::HeaderMap::<http::HeaderValue>::try_from(&HashMap::<_, _>::from_iter(route.headers.clone()))
            {
                walk.refuse(
                    walk.here,
                    format!("`headers` has an {error}"),
                    "use printable ASCII, and no space in a name",
                );
            }
            if route.patch.is_some() && route.review != Some(Review::Allow) {
                walk.refuse(walk.here, "only an admission that is allowed has a `patch`", "add `review: allow`");
            }
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let (cluster, host) = (&cue.cluster, NodeName::Balancer);
        let pair = cluster.pki.kubernetes.issue(&Subject::server(host, [cluster.address(host).to_string()]))?;
        let fill = |route: &Route| Ok(Route { body: Body(cue.fill_json(&route.body.0, 1)?), ..route.clone() });
        let routes = self.routes.iter().map(fill).collect::<Result<_>>()?;
        let stub = Stub { port: *self.port, cert: pair.cert, key: pair.key, routes };
        cluster.node(host)?.stand("stub", Order::Serve(Box::new(stub))).await.map(drop)
    }
}
