//! A place in a Kubernetes object: a dotted path, a JSON pointer, or kubectl's JSONPath.

use std::str::FromStr;

use anyhow::{Result, anyhow};
use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::text::spelled;

/// What only JSONPath has: braces, a root, an escaped dot, a descent, a wildcard, or more than an index in brackets.
const JSONPATH_ONLY: &str = r#"^[{$]|\\\.|[^.]\.\.|\.\*($|[.\[])|\[\s*([?*'"]|-\d|\d*\s*[:,])"#;

/// Texts and numbers are matched too, so that a dot in one is not taken for the start of a name.
const KUBECTL_TOKEN: &str = r#"(?x)
    (?<bracket>\[)? (?<text> "(\\.|[^"\\])*" | '(\\.|[^'\\])*' )
    | [=<>]\s*-?\d+\.\d+
    | (?<descent>\.)? \. (?<name> (\\.|[^\s.,\[\]{}()=!<>&|*@'"\\])+ )"#;

#[derive(Clone, Debug)]
pub struct FieldPath {
    pointer: String,
    query: Option<JpQuery>,
}

impl FieldPath {
    pub const HELP: &str = r#"write it like `status.phase` or '{.status.conditions[?(@.type=="Ready")].status}'"#;

    /// What `kubectl get -o jsonpath` prints: several matches are joined by spaces. `None` if nothing matches.
    pub fn text_in(&self, object: &Value) -> Option<String> {
        // A key that is really called `*` wins over the wildcard.
        if let Some(value) = object.pointer(&self.pointer) {
            return Some(spelled(value));
        }
        let matches = js_path_process(self.query.as_ref()?, object).ok()?;
        let texts: Vec<_> = matches.iter().map(|found| spelled(found.val)).collect();
        (!texts.is_empty()).then(|| texts.join(" "))
    }
}

impl FromStr for FieldPath {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with('/') {
            return Ok(Self { pointer: text.to_owned(), query: None });
        }
        let pointer = format!("/{}", text.trim_start_matches('.').replace(['.', '['], "/").replace(']', ""));
        if !Regex::new(JSONPATH_ONLY)?.is_match(text) {
            return Ok(Self { pointer, query: None });
        }
        // The parser's own error points into the rewritten path, which the user has never seen.
        let query = parse_json_path(&standard(text)?).map_err(|_| anyhow!("`{text}` is not a valid JSONPath"))?;
        Ok(Self { pointer, query: Some(query) })
    }
}

/// From kubectl's dialect to RFC 9535, which needs a `$`, and quotes around a name that has `-`, `/` or `.` in it.
fn standard(text: &str) -> Result<String> {
    let path = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text).trim();
    let root = match path.chars().next() {
        Some('$') => "",
        Some('.' | '[') => "$",
        _ => "$.",
    };
    let rewrite = |token: &Captures| match token.name("name") {
        Some(name) => {
            let descent = token.name("descent").map_or("", |_| "..");
            format!("{descent}[{}]", Value::from(name.as_str().replace('\\', "")))
        }
        None if token.name("bracket").is_some() => token[0].replace(r"\.", "."),
        None => token[0].to_owned(),
    };
    Ok(Regex::new(KUBECTL_TOKEN)?.replace_all(&format!("{root}{path}"), rewrite).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(path: &str) -> Option<String> {
        let object = json!({
            "metadata": {"labels": {"app.kubernetes.io/name": "shop", "my-tier": "back"}},
            "spec": {"hosts": {"*": "any", "f:a": "one"}, "paused": null},
            "status": {"replicas": 3, "conditions": [
                {"type": "Ready", "status": "True", "load": 0.5},
                {"type": "example.com/Full", "status": "False", "load": 2, "last-seen": "now"},
            ]},
        });
        path.parse::<FieldPath>().unwrap().text_in(&object)
    }

    #[test]
    fn dotted_paths_and_pointers_name_one_value() {
        for (path, expected) in [
            ("status.replicas", "3"),
            (".status.conditions[1].status", "False"),
            ("status.conditions.0.type", "Ready"),
            ("metadata.labels[my-tier]", "back"),
            ("spec.hosts.*", "any"),
            ("spec.hosts.f:a", "one"),
            ("spec.paused", "null"),
            ("/metadata/labels/app.kubernetes.io~1name", "shop"),
        ] {
            assert_eq!(read(path).as_deref(), Some(expected), "{path}");
        }
    }

    #[test]
    fn kubectls_paths_work_with_or_without_braces() {
        for (path, expected) in [
            (r#".status.conditions[?(@.type=="Ready")].status"#, "True"),
            ("status.conditions[?(@.type == 'example.com/Full')].status", "False"),
            (".status.conditions[?(@.load<1.5)].type", "Ready"),
            (".status.conditions[?(@.last-seen=='now')].load", "2"),
            (".status.conditions[-1].status", "False"),
            (r".metadata.labels.app\.kubernetes\.io/name", "shop"),
            (r".metadata.labels['app\.kubernetes\.io/name']", "shop"),
            (".metadata.labels['app.kubernetes.io/name']", "shop"),
            (".metadata..my-tier", "back"),
            ("$.status.replicas", "3"),
        ] {
            for path in [path.to_owned(), format!("{{{path}}}")] {
                assert_eq!(read(&path).as_deref(), Some(expected), "{path}");
            }
        }
    }

    #[test]
    fn several_matches_are_joined_and_none_is_no_value() {
        assert_eq!(read(".status.conditions[*].status").as_deref(), Some("True False"));
        assert_eq!(read("{.status.conditions[0:2].load}").as_deref(), Some("0.5 2"));
        assert_eq!(read("{.status.conditions[?(@.type=='Gone')].status}"), None);
        assert_eq!(read("status.gone"), None);
    }

    #[test]
    fn a_broken_path_or_a_template_is_refused() {
        let deep = format!("$[?{}", "(".repeat(100_000));
        for path in ["{.status", "{}", ".a[?(@.b=)]", ".a[*", "{.a}{.b}", "{range .a[*]}{.b}{end}", &deep] {
            assert!(path.parse::<FieldPath>().is_err(), "{path}");
        }
    }
}
