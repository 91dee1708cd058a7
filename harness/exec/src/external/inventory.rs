//! What an upgrade of an external cluster would change, as far as the user's credentials show it.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value;

use rollproof_agent::net::Call;

use super::Access;
use super::access::CALL;
use super::nodes::WatchedNodes;

/// The address may lead to any apiserver, and they may have been left at different versions.
const VERSION_READINGS: usize = 20;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/// Each path, and the fields that an upgrade or a restart changes and a heartbeat does not.
fn sources() -> Vec<(String, &'static [&'static str])> {
    let holder = &["/spec/holderIdentity"][..];
    let control_plane = "/api/v1/namespaces/kube-system/pods?resourceVersion=0&labelSelector=tier%3Dcontrol-plane";
    let mut sources = vec![
        // An apiserver takes a new identity at each start.
        (format!("{LEASES}?labelSelector=apiserver.kubernetes.io%2Fidentity"), holder),
        (format!("{LEASES}/kube-controller-manager"), holder),
        (format!("{LEASES}/kube-scheduler"), holder),
        // The `view` role may read these two, and none of the above.
        (control_plane.to_owned(), &["/metadata/uid", "/status/containerStatuses/0/containerID"][..]),
        ("/api/v1/namespaces/default/endpoints/kubernetes".to_owned(), &["/subsets"][..]),
    ];
    sources.extend(vec![("/version".to_owned(), &["/gitVersion", "/gitCommit"][..]); VERSION_READINGS]);
    sources
}

/// By path. What could not be read is left out.
#[derive(Default)]
pub struct Inventory(BTreeMap<String, BTreeSet<String>>);

impl Inventory {
    pub async fn take(access: &Access, nodes: &WatchedNodes) -> Self {
        let (sources, mut this) = (sources(), Self::default());
        let read = async |path: &str| access.send(&Call::get(path, CALL)).await.json::<Value>();
        this.0.extend(nodes.identities().await.map(|identities| ("the Nodes".to_owned(), identities)));
        // A few at a time, or the handshakes would slow down the observers.
        for batch in sources.chunks(4) {
            for ((path, fields), answer) in batch.iter().zip(join_all(batch.iter().map(|(path, _)| read(path))).await) {
                answer.iter().for_each(|answer| this.note(path, fields, answer));
            }
        }
        this
    }

    fn note(&mut self, path: &str, fields: &[&str], answer: &Value) {
        let objects = answer["items"].as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        let state = |object: &Value| {
            fields.iter().filter_map(|field| object.pointer(field)).map(Value::to_string).collect::<String>()
        };
        self.0.entry(path.to_owned()).or_default().extend(objects.iter().map(state));
    }

    pub fn differs_from(&self, earlier: &Self) -> bool {
        self.0.iter().any(|(path, now)| earlier.0.get(path).is_some_and(|before| before != now))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn neither_a_heartbeat_nor_a_failed_read_is_a_change() {
        let of = |holder: &str, renewed: u32| {
            let (mut inventory, (path, fields)) = (Inventory::default(), sources().remove(0));
            inventory.note(
                &path,
                fields,
                &json!({"items": [{"spec": {"holderIdentity": holder, "renewTime": renewed}}]}),
            );
            inventory
        };
        assert!(of("b", 1).differs_from(&of("a", 1)));
        assert!(!of("a", 2).differs_from(&of("a", 1)));
        assert!(!of("a", 1).differs_from(&Inventory::default()) && !Inventory::default().differs_from(&of("a", 1)));
    }
}
