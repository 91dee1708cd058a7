//! Picks requests out of an apiserver's audit log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use rollproof_core::text::list;
use rollproof_core::value::{Pattern, Status};

/// A request fits if it has every field that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AuditFilter {
    /// Each field that is given must match.
    user: Option<String>,
    verb: Option<String>,
    resource: Option<String>,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    uri: Option<Pattern>,
    user_agent: Option<Pattern>,
    status: Vec<Status>,
}

impl AuditFilter {
    pub fn fits(&self, line: &str) -> bool {
        let event = line.contains("\"audit.k8s.io/").then(|| serde_json::from_str::<Value>(line).ok()).flatten();
        let Some(event) = event else { return false };
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let exact = [
            (&self.user, "/user/username"),
            (&self.verb, "/verb"),
            (&self.resource, "/objectRef/resource"),
            (&self.subresource, "/objectRef/subresource"),
            (&self.namespace, "/objectRef/namespace"),
            (&self.name, "/objectRef/name"),
        ];
        let patterns = [(&self.uri, "/requestURI"), (&self.user_agent, "/userAgent")];
        exact.into_iter().all(|(wanted, pointer)| wanted.iter().all(|wanted| wanted == text(pointer)))
            && patterns.into_iter().all(|(wanted, pointer)| wanted.iter().all(|wanted| wanted.is_in(text(pointer))))
            && (self.status.is_empty() || self.status.iter().any(|status| event["responseStatus"]["code"] == status.0))
    }

    /// The fields that are given, in a line.
    pub fn describe(&self) -> String {
        let fields = serde_json::to_value(self).unwrap_or_default();
        let given = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && **value != Value::Array(Vec::new()));
        list(given.map(|(name, value)| format!("{name} {value}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_must_fit_and_other_lines_never_do() {
        let filter: AuditFilter = serde_json::from_str(r#"{"verb": "list", "uri": "^/api", "status": [504]}"#).unwrap();
        let line =
            r#"{"apiVersion":"audit.k8s.io/v1","verb":"list","requestURI":"/api/v1","responseStatus":{"code":504}}"#;
        assert!(filter.fits(line));
        for other in [line.replace("504", "200"), line.replace("list", "get"), line.replace("\"/api", "\"/x")] {
            assert!(!filter.fits(&other), "{other}");
        }
        assert!(!AuditFilter::default().fits("I1226 loading \"audit.k8s.io/v1\""));
    }
}
