//! Writes a resolved scenario so that it reads back the same.

use serde_json::{Map, Value};

use rollproof_core::value::Destination;
use rollproof_core::yaml::{self, KIND_FIELD, REST_FIELD};

use super::Scenario;
use super::source::LITERAL_FIELDS;
use crate::driver::RolloutBy;

impl Scenario {
    pub fn to_yaml(&self) -> anyhow::Result<String> {
        yaml::to_string(&self.as_written()?)
    }

    /// Defaults are written out, so that a later release judges the run by the limits that it ran with.
    pub fn as_written(&self) -> anyhow::Result<Value> {
        let mut root: Map<String, Value> = serde_json::from_value(serde_json::to_value(self)?)?;
        for (_, value) in root.iter_mut().filter(|(field, _)| !LITERAL_FIELDS.contains(&field.as_str())) {
            if self.cluster.driver.row().rollout_by != RolloutBy::UserCommand {
                pin_destinations(value);
            }
            *value = as_written(value.take());
        }
        Ok(root.into())
    }
}

/// In a later release's catalogue, a minor may mean another patch.
fn pin_destinations(value: &mut Value) {
    if let Some(Value::String(to)) = value.get_mut(KIND_FIELD).and_then(|kind| kind.pointer_mut("/upgrade/to"))
        && let Ok(build) = to.parse::<Destination>().map(|to| to.build())
    {
        *to = build.to_string();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(pin_destinations),
        Value::Object(fields) => fields.values_mut().for_each(pin_destinations),
        _ => {}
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

#[cfg(test)]
mod tests {
    use crate::{Choice, Source, load};

    #[test]
    fn a_minor_is_written_as_a_patch_unless_the_cluster_is_external() {
        let written = |cluster: &str, to: &str| {
            let text = format!(
                "{{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {cluster},
                  steps: [{{upgrade: {{to: {to}}}}}], invariants: [upgrade-complete]}}"
            );
            let stored = load(&Source::new("a", text), &Choice::default()).ok()?.to_yaml().unwrap();
            let line = stored.lines().find(|line| line.trim().starts_with("to:")).unwrap();
            Some(line.trim().replace(['"', '\''], ""))
        };
        let (own, external) = ("{kubernetes: 1.32.3}", "{driver: external, external: {upgrade: [up]}}");
        assert_eq!(written(own, "1.33").unwrap(), "to: 1.33.4");
        assert_eq!(written(own, "1.36").unwrap(), "to: 1.36");
        assert_eq!(written(external, "1.33").unwrap(), "to: 1.33");
        assert_eq!(written(external, "1.90").unwrap(), "to: 1.90");
    }
}
