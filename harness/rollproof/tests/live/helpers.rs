//! Helpers for scenarios that check themselves. Each check looks from inside a node, and not at a fault's own proof.

use crate::run::Run;

pub const THREE: &str = "driver: etcd";
pub const ONE: &str = "driver: etcd, members: 1";

/// For scenarios that are about their steps.
pub const HARMLESS: &str = "invariants: [{log: no-line-has-this}]";

pub const CURL: &str = "curl -sS --http1.1 -m 1 --cacert /etc/kubernetes/pki/etcd/ca.crt \
                        --cert /etc/kubernetes/pki/etcd/peer.crt --key /etc/kubernetes/pki/etcd/peer.key";

pub fn scenario(cluster: &str, steps: &[&str], rest: &str) -> Run {
    let steps: String = steps.iter().map(|step| format!("\n  - {step}")).collect();
    Run::of(&format!("cluster: {{{cluster}}}\nsteps:{steps}\n{rest}"))
}

/// Every step must succeed, and every fault fire.
#[track_caller]
pub fn run_steps(cluster: &str, steps: &[&str]) -> Run {
    let run = scenario(cluster, steps, HARMLESS);
    run.exits(0);
    let result = run.result();
    let faults = result["faults"].as_array().unwrap();
    assert!(!faults.is_empty() && faults.iter().all(|fault| fault["fired"] == true && fault["evidence"] != ""));
    run
}

/// A step that fails unless `script` succeeds in `node` at once.
pub fn now(node: &str, script: &str) -> String {
    format!("command: {{node: {node}, run: {}}}", serde_json::Value::from(script))
}

/// A step that fails unless `script` comes to succeed in `node`.
pub fn soon(node: &str, script: &str) -> String {
    format!("wait: {{within: 30s, {}}}", now(node, script))
}

/// A script that succeeds if curl's exit code for a port of `to` is `code`: 0 answered, 7 refused, 28 timed out.
pub fn curl(to: &str, port: u16, code: u8) -> String {
    format!("{CURL} https://{to}:{port}/version; [ $? = {code} ]")
}

/// A script that calls the node's own etcd, and succeeds if the answer has `expected` in it.
pub fn etcd(call: &str, body: &str, expected: &str) -> String {
    format!("{CURL} https://localhost:2379/v3/{call} -d '{body}' | grep -E '{expected}'")
}

pub fn put() -> String {
    etcd("kv/put", r#"{"key": "aw==", "value": "dg=="}"#, "revision")
}

pub fn not(script: &str) -> String {
    format!("! ( {script} )")
}
