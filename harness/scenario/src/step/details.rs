//! Writes out the settings of the steps whose names say little.

use serde_json::Value;

use rollproof_core::text::{list, spelled};

use super::{Action, Step};
use crate::spec::private;

/// These say nothing of what is asked for, or may hold a user's data.
const LEFT_OUT: [&str; 10] =
    ["timeout", "within", "times", "atOnce", "body", "headers", "value", "as", "since", "apiVersion"];

impl Step {
    /// Such as `request: {path: /readyz, to: cp-1, status: 500}`.
    pub fn details(&self) -> Option<String> {
        let (Action::Wait(_) | Action::Guard(_) | Action::Expect(_) | Action::Serve(_)) = self.action else {
            return None;
        };
        let mut settings = serde_json::to_value(&self.action).ok()?;
        private::visit(&mut settings, &mut |value| *value = Value::Null);
        let text = written(settings.get(self.action.name())?)?;
        Some(text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(&text).to_owned())
    }
}

/// `None` for what was left at its default.
fn written(value: &Value) -> Option<String> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) if ["", "0s", "GET"].contains(&text.as_str()) => None,
        Value::Array(items) => match &items.iter().filter_map(written).collect::<Vec<_>>()[..] {
            [] => None,
            [only] => Some(only.clone()),
            several => Some(format!("[{}]", list(several))),
        },
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                let text = written(value).filter(|_| !LEFT_OUT.contains(&key.as_str()))?;
                // Such a key stands for fields that are written beside the others.
                Some(match text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')) {
                    Some(inner) if key.starts_with('<') => inner.to_owned(),
                    _ if key.starts_with('<') => text,
                    _ => format!("{key}: {text}"),
                })
            };
            let fields = list(fields.iter().filter_map(field));
            (!fields.is_empty()).then(|| format!("{{{fields}}}"))
        }
        other => Some(spelled(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_data_are_left_out() {
        let settings = serde_json::json!({"<kind>": {"request": {"path": "/readyz", "to": ["cp-1"], "method": "GET",
            "body": "secret", "status": [429, 500], "lacks": null}}, "within": "3s", "throughout": "0s"});
        assert_eq!(written(&settings).unwrap(), "{request: {path: /readyz, to: cp-1, status: [429, 500]}}");
    }
}
