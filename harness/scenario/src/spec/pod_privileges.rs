//! Whether an object, a patch or a request's body asks for a pod that has its node's powers.

use serde_json::Value;

const FIELDS: [&str; 8] =
    ["privileged", "hostPath", "hostPID", "hostIPC", "hostNetwork", "procMount", "flexVolume", "gitRepo"];

/// What asks for it. Where that cannot be told beforehand, it counts.
pub fn asked_for_in(value: &Value) -> Option<&'static str> {
    match value {
        Value::Object(fields) => {
            fields.iter().find_map(|(name, value)| of_field(name, value).or_else(|| asked_for_in(value)))
        }
        Value::Array(items) => items.iter().find_map(asked_for_in),
        // A body as text, or the path of a JSON patch.
        Value::String(text) => FIELDS.into_iter().chain(["capabilities"]).find(|field| text.contains(field)),
        _ => None,
    }
}

fn of_field(name: &str, value: &Value) -> Option<&'static str> {
    let is_built_later = |text: &str| text.contains("{{") || text.contains('\\');
    match name {
        _ if value.is_null() || *value == false => None,
        "capabilities" => value.get("add").map(|_| "capabilities.add"),
        // A PersistentVolume can name any folder of its node.
        "local" => value.get("path").map(|_| "local.path"),
        "body" if value.as_str().is_some_and(is_built_later) => Some("a body that cannot be read beforehand"),
        _ if name.contains("{{") => Some("a field that is named by a step's result"),
        _ => FIELDS.into_iter().find(|field| *field == name),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ordinary_pod_asks_for_nothing() {
        let pod = |context| json!({"spec": {"containers": [{"command": ["sh"], "securityContext": context}]}});
        assert_eq!(asked_for_in(&pod(json!({"privileged": false, "capabilities": {"drop": ["ALL"]}}))), None);
        for asking in [
            pod(json!({"privileged": true})),
            pod(json!({"capabilities": {"add": ["SYS_ADMIN"]}})),
            pod(json!({"priv{{a.b}}": true})),
            json!([{"op": "add", "path": "/spec/template/spec/hostPID", "value": true}]),
            json!({"body": "{\"host\\u0050ath\": {}}"}),
        ] {
            assert!(asked_for_in(&asking).is_some(), "{asking}");
        }
    }
}
