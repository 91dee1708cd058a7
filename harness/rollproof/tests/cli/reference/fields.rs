//! The pages of fields, from the JSON Schema.

use indexmap::IndexMap;
use serde_json::Value;

use super::library::drivers;
use super::markdown::{code_list, table};
use super::schema::{Field, Schema, Shape};

const LEGEND: &str = "[Scenarios](scenarios.md#values) explains the types. A field marked † can be given alone, as in \
                      `crash: cp-1` for `crash: {node: cp-1}`.";

/// A field's name, type, default and meaning.
type Row = [String; 4];

/// Three or more rows that an earlier variant has too become one row that refers to it.
fn without_repeats(rows: &[Row], listed: &[(String, Vec<Row>)]) -> Vec<Row> {
    for (name, earlier) in listed {
        let (repeated, mut rest): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|row| earlier.contains(row));
        if repeated.len() >= 3 {
            let fields = Vec::from_iter(repeated.into_iter().map(|[field, ..]| field)).join(", ");
            rest.push([fields, String::new(), String::new(), format!("As for `{name}`.")]);
            return rest;
        }
    }
    rows.to_vec()
}

/// Gives each record one table, where it is first used, and links to that from everywhere else.
pub struct FieldPages {
    schema: Schema,
    page: &'static str,
    links: Vec<(Vec<Field>, String)>,
    /// Records that have been linked to and have no table yet, by their path in a scenario.
    pending: Vec<(String, Vec<Field>)>,
}

impl FieldPages {
    pub fn new(schema: Value) -> Self {
        Self { schema: Schema(schema), page: "", links: Vec::new(), pending: Vec::new() }
    }

    pub fn scenario(&mut self) -> String {
        self.page = "scenario-fields.md";
        let Shape::Choice { variants: components, .. } = self.schema.definition("Component") else {
            panic!("Component is no longer an enum");
        };
        format!(
            "# Scenario fields\n\n{LEGEND}\n\n{}{}\n## Components\n\n{}\n",
            self.record("", &self.schema.fields(&self.schema.0, false)),
            self.nested(),
            code_list(components.keys()),
        )
    }

    pub fn steps(&mut self) -> String {
        self.page = "step-fields.md";
        // `Step` inlines the types of the actions, and so loses their names.
        let ((all, _), (_, shared)) = (self.schema.variants("Action"), self.schema.variants("Step"));
        let fault_names = Vec::from_iter(drivers().into_iter().flat_map(|driver| driver.faults));
        let (faults, steps) = all.into_iter().partition(|(name, _)| fault_names.contains(name));
        format!(
            "# Step fields\n\n{LEGEND}\n\nEvery [step](steps.md) and [fault](faults.md) takes these, beside its name or \
             among its fields.\n\n{}{}{}{}{}",
            self.record("", &shared),
            self.section("Steps", steps),
            self.section("Faults", faults),
            self.section("Conditions", self.schema.variants("Condition").0),
            self.nested(),
        )
    }

    pub fn invariants(&mut self) -> String {
        self.page = "invariant-fields.md";
        let (all, shared) = self.schema.variants("Invariant");
        format!(
            "# Invariant fields\n\n{LEGEND}\n\nEvery [invariant](invariants.md) takes these.\n\n{}{}{}",
            self.record("", &shared),
            self.section("Invariants", all),
            self.nested(),
        )
    }

    /// One table for many variants. Those with the same fields share their rows.
    fn section(&mut self, title: &str, variants: IndexMap<String, Shape>) -> String {
        let mut groups = Vec::<(Vec<String>, Shape)>::new();
        for (name, shape) in variants {
            match groups.iter_mut().find(|(_, other)| *other == shape) {
                Some((names, _)) => names.push(name),
                None => groups.push((vec![name], shape)),
            }
        }
        let (mut rows, mut listed) = (Vec::new(), Vec::new());
        for (names, shape) in groups {
            let whole = |kind: String| [String::new(), kind, String::new(), String::new()];
            let variant_rows = match &shape {
                Shape::Record(fields) if fields.is_empty() => vec![whole("no fields".into())],
                // A link to a single field would be longer than the field.
                Shape::Record(fields) if fields.len() == 1 || self.link_to(fields).is_none() => {
                    let link = format!("[`{}`'s fields]({}#{})", names[0], self.page, title.to_lowercase());
                    self.links.push((fields.clone(), link));
                    self.rows(&names[0], fields)
                }
                // The steps that take a choice all take a condition.
                Shape::Choice { shared, .. } => {
                    [vec![whole("a [condition](#conditions)".into())], self.rows(&names[0], shared)].concat()
                }
                other => vec![whole(self.type_of(&names[0], other))],
            };
            let mut label = Some(format!("**{}**", code_list(&names)));
            let labelled = |[a, b, c, d]: Row| [label.take().unwrap_or_default(), a, b, c, d];
            rows.extend(without_repeats(&variant_rows, &listed).into_iter().map(labelled));
            listed.push((names[0].clone(), variant_rows));
        }
        format!("\n## {title}\n\n{}", table(["name", "field", "type", "default", "meaning"], rows))
    }

    fn nested(&mut self) -> String {
        let mut text = String::new();
        for (path, fields) in std::mem::take(&mut self.pending) {
            text += &format!("\n## `{path}`\n\n{}", self.record(&path, &fields));
            text += &self.nested();
        }
        text
    }

    fn record(&mut self, path: &str, fields: &[Field]) -> String {
        table(["field", "type", "default", "meaning"], self.rows(path, fields))
    }

    /// Neighbours that differ only in their names share a row.
    fn rows(&mut self, path: &str, fields: &[Field]) -> Vec<Row> {
        let alike = |a: &Field, b: &Field| *a == Field { name: a.name.clone(), ..b.clone() };
        let row = |group: &[Field]| {
            let Field { name, shape, is_short_form, default, meaning } = &group[0];
            let names = code_list(group.iter().map(|field| &field.name)) + if *is_short_form { " †" } else { "" };
            let kind = self.type_of(format!("{path}.{name}").trim_start_matches('.'), shape);
            [names, kind, default.clone(), meaning.clone()]
        };
        fields.chunk_by(alike).map(row).collect()
    }

    fn link_to(&self, fields: &[Field]) -> Option<String> {
        self.links.iter().find(|(known, _)| known == fields).map(|(_, link)| link.clone())
    }

    fn type_of(&mut self, path: &str, shape: &Shape) -> String {
        match shape {
            Shape::Simple(name) => name.clone(),
            Shape::List(item) => format!("list of {}", self.type_of(path, item)),
            Shape::Map(value) => format!("map of {}", self.type_of(path, value)),
            Shape::Record(fields) => self.link_to(fields).unwrap_or_else(|| {
                let link = format!("[fields]({}#{})", self.page, path.to_lowercase().replace('.', ""));
                self.links.push((fields.clone(), link.clone()));
                self.pending.push((path.to_owned(), fields.clone()));
                link
            }),
            Shape::Choice { variants, .. } => {
                let variant = |(name, options): (&String, &Option<Shape>)| match options {
                    Some(options) => format!("`{name}:` {}", self.type_of(&format!("{path}.{name}"), options)),
                    None => format!("`{name}`"),
                };
                Vec::from_iter(variants.iter().map(variant)).join(" or ")
            }
        }
    }
}
