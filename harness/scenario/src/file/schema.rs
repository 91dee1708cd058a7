//! The JSON Schema of scenario files: that of the types, widened by the other spellings that the decoder reads.

use serde_json::{Map, Value, json};

use rollproof_core::yaml::{KIND_FIELD, REST_FIELD};

use super::Scenario;

/// Marks a struct that may be written as the value of its first field.
const SHORT: &str = "x-short";
/// Another name of a field or of a variant.
const ALIAS: &str = "x-alias";
const OPEN: &str = "ParamOrDraw";

type Fields = Map<String, Value>;

/// What enclosing structs allow, or demand, among the fields of an inner one.
#[derive(Clone, Default)]
struct Shared {
    fields: Fields,
    required: Vec<Value>,
}

pub fn json_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07();
    let strict = settings.into_generator().into_root_schema_for::<Scenario>().to_value();
    let types = Types(&strict["definitions"]);
    let widen = |(name, definition): (&String, &Value)| (name.clone(), types.open(definition, &Shared::default()));
    let mut definitions: Fields = entries(types.0).map(widen).collect();
    let draw = |name: &str, description: &str| {
        let values = json!({"type": "array", "description": description});
        json!({"type": "object", "properties": {name: values}, "required": [name], "additionalProperties": false})
    };
    let draws = [draw("range", "The seed draws a value between two."), draw("choice", "The seed draws one of these.")];
    definitions.insert(OPEN.into(), json!({"anyOf": [{"type": "string", "pattern": "\\$"}, draws[0], draws[1]]}));
    json!({
        "$schema": strict["$schema"],
        "title": "rollproof scenario",
        "type": "object",
        "properties": types.fields_of(&strict),
        "patternProperties": {"^x-": true},
        "additionalProperties": false,
        "required": strict["required"],
        "definitions": definitions,
    })
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || items(&schema["type"]).iter().any(|listed| listed == name)
}

fn alternatives(schema: Value) -> Vec<Value> {
    match items(&schema["anyOf"]) {
        [] => vec![schema],
        ways => ways.iter().cloned().flat_map(alternatives).collect(),
    }
}

/// With what an editor shows of `original`.
fn described(mut schema: Value, original: &Value) -> Value {
    let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    let notes =
        entries(original).filter(|(key, value)| ["description", "default"].contains(&key.as_str()) && is_plain(value));
    if let Some(fields) = schema.as_object_mut() {
        fields.extend(notes.map(|(key, value)| (key.clone(), value.clone())));
    }
    schema
}

/// The definitions, as the types have them.
struct Types<'a>(&'a Value);

impl Types<'_> {
    /// A place where a param or a draw may stand instead.
    fn open(&self, schema: &Value, shared: &Shared) -> Value {
        let mut ways = alternatives(self.widen(schema, shared));
        // Every definition is open already.
        if !ways.iter().any(|way| way.get("$ref").is_some()) {
            ways.push(json!({"$ref": format!("#/definitions/{OPEN}")}));
        }
        described(json!({"anyOf": ways}), schema)
    }

    fn widen(&self, schema: &Value, shared: &Shared) -> Value {
        let alone = Shared::default();
        if let Some(reference) = schema["$ref"].as_str() {
            return match reference.rsplit('/').next() {
                Some(name) if !shared.fields.is_empty() => self.widen(&self.0[name], shared),
                _ => json!({"$ref": reference}),
            };
        }
        match (items(&schema["allOf"]), items(&schema["anyOf"]), items(&schema["oneOf"])) {
            ([only], ..) => self.widen(only, shared),
            (_, ways @ [_, ..], _) => json!({"anyOf": Vec::from_iter(ways.iter().map(|way| self.widen(way, shared)))}),
            (.., variants @ [_, ..]) => self.of_enum(variants, shared),
            _ if has_type(schema, "array") => {
                let item = self.open(schema.get("items").unwrap_or(&Value::Bool(true)), &alone);
                json!({"anyOf": [{"type": ["array", "null"], "items": item}, item]})
            }
            _ if has_type(schema, "object") => described(self.of_struct(schema, shared), schema),
            _ if has_type(schema, "string") && schema.get("enum").or(schema.get("const")).is_none() => {
                // YAML takes `1.30` for a number.
                let mut text = schema.clone();
                text["type"] = json!(["string", "number", "boolean", "null"]);
                text
            }
            _ => schema.clone(),
        }
    }

    fn fields_of(&self, schema: &Value) -> Fields {
        let fields =
            entries(&schema["properties"]).filter(|(name, _)| ![KIND_FIELD, REST_FIELD].contains(&name.as_str()));
        let spellings = fields.flat_map(|(name, field)| {
            let names = [name.as_str()].into_iter().chain(field[ALIAS].as_str());
            names.map(|name| (name.to_owned(), self.open(field, &Shared::default())))
        });
        spellings.collect()
    }

    fn of_struct(&self, schema: &Value, outer: &Shared) -> Value {
        let fields = self.fields_of(schema);
        let first = fields.values().next().filter(|_| schema[SHORT] == true).cloned();
        let needed = items(&schema["required"]).iter().filter(|name| *name != KIND_FIELD && *name != REST_FIELD);
        let required = outer.required.iter().chain(needed).cloned().collect();
        let all = Shared { fields: fields.into_iter().chain(outer.fields.clone()).collect(), required };
        if let Some(kind) = schema["properties"].get(KIND_FIELD) {
            return self.widen(kind, &Shared { required: Vec::new(), ..all });
        }
        if let Some(rest) = schema["properties"].get(REST_FIELD) {
            return self.widen(rest, &all);
        }
        let others = match schema.get("additionalProperties") {
            Some(values @ Value::Object(_)) => self.open(values, &Shared::default()),
            other => other.cloned().unwrap_or(Value::Bool(schema.get("properties").is_none())),
        };
        let types = if all.required.is_empty() { json!(["object", "null"]) } else { json!("object") };
        let whole =
            json!({"type": types, "properties": all.fields, "required": all.required, "additionalProperties": others});
        match first.filter(|_| outer.required.is_empty()) {
            Some(first) => json!({"anyOf": [whole, {"allOf": [{"not": {"type": "object"}}, first]}]}),
            None => whole,
        }
    }

    /// `name`, or `name: options`. One map for all names gives better completions than one for each.
    fn of_enum(&self, variants: &[Value], shared: &Shared) -> Value {
        let with_options = || variants.iter().flat_map(|variant| entries(&variant["properties"]));
        let bare = variants
            .iter()
            .flat_map(|variant| items(&variant["enum"]).iter().chain(variant.get("const")).chain(variant.get(ALIAS)));
        let names: Vec<_> = bare.cloned().chain(with_options().map(|(name, _)| json!(name))).collect();
        let one: Vec<_> = with_options().map(|(name, _)| json!({"required": [name]})).collect();
        if one.is_empty() {
            return json!({"enum": names});
        }
        let options = with_options().map(|(name, options)| (name.clone(), self.open(options, shared)));
        let fields: Fields = options.chain(shared.fields.clone()).collect();
        json!({"anyOf": [{"type": "object", "properties": fields, "additionalProperties": false, "oneOf": one}, {"enum": names}]})
    }
}
