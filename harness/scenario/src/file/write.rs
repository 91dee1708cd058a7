//! Writes a resolved scenario so that it reads back the same.

use serde_json::{Map, Value};

use rollproof_core::yaml::{self, KIND_FIELD, REST_FIELD};

use super::Scenario;
use super::source::LITERAL_FIELDS;

impl Scenario {
    /// Defaults are written out, so that a later release judges the run by the limits that it ran with.
    pub fn to_yaml(&self) -> anyhow::Result<String> {
        let mut root: Map<String, Value> = serde_json::from_value(serde_json::to_value(self)?)?;
        for (_, value) in root.iter_mut().filter(|(field, _)| !LITERAL_FIELDS.contains(&field.as_str())) {
            *value = as_written(value.take());
        }
        yaml::to_string(&root)
    }
}

fn as_written(value: Value) -> Value {
    match value {
        Value::String(text) => Value::String(text.replace('$', "$$")),
        Value::Array(items) => items.into_iter().map(as_written).collect(),
        Value::Object(fields) => {
            let mut written = Map::new();
            let has_kind = fields.contains_key(KIND_FIELD);
            for (key, value) in fields {
                match (key.as_str(), as_written(value)) {
                    (KIND_FIELD | REST_FIELD, Value::Object(kind)) => written.extend(kind),
                    (KIND_FIELD, Value::String(kind)) => drop(written.insert(kind, Value::Null)),
                    (_, Value::Null) if has_kind => {}
                    (_, value) => drop(written.insert(key.replace('$', "$$"), value)),
                }
            }
            Value::Object(written)
        }
        other => other,
    }
}
