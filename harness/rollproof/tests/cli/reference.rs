//! The generated pages of `docs/reference`, made from what the binary prints.
//!
//! The test fails if a page is out of date. With `UPDATE_EXPECT=1` it rewrites the page instead.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ROOT;
use crate::common::{exits, without_engine};

const REGENERATE: &str = "UPDATE_EXPECT=1 ci/test --quick";

#[test]
fn the_generated_pages_are_current() {
    let mut fields = FieldPages::new(json(&["schema"]));
    let pages = [
        ("commands.md", commands()),
        ("scenario-fields.md", fields.scenario()),
        ("step-fields.md", fields.steps()),
        ("invariant-fields.md", fields.invariants()),
        ("built-in.md", built_in()),
        ("driver-support.md", driver_support()),
    ];

    for (name, body) in pages {
        let path = format!("{ROOT}/docs/reference/{name}");
        let page = format!("<!-- Generated from the source. To update it, run: {REGENERATE} -->\n\n{body}");
        expect_test::expect_file![path].assert_eq(&page);
    }
}

fn output(arguments: &[&str]) -> String {
    // Help is wrapped to COLUMNS.
    exits(0, without_engine(arguments).env("COLUMNS", "1000").env("NO_COLOR", "1").env_remove("ROLLPROOF_LOG"))
}

fn json<T: DeserializeOwned>(arguments: &[&str]) -> T {
    serde_json::from_str(&output(arguments)).unwrap()
}

// Markdown

fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        let cells =
            cells.map(|cell| if cell.is_empty() { " ".into() } else { format!(" {} ", cell.replace('|', "\\|")) });
        format!("|{}|\n", cells.join("|"))
    };
    line(heading.map(String::from)) + &"|---".repeat(N) + "|\n" + &rows.into_iter().map(line).collect::<String>()
}

fn code_list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(words.into_iter().map(|word| format!("`{}`", word.as_ref()))).join(", ")
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// A string without its quotes, or else JSON.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

// Commands

/// Flags that say nothing about rollproof. All but the first come with libtest's options.
const UNLISTED_FLAGS: [&str; 7] = ["-h,", "--test", "--bench", "--nocapture", "--show-output", "-Z", "--color"];

/// The name and the text of each entry under one of the `headings` of a help message.
fn help_entries(help: &str, headings: &[&str]) -> Vec<(String, String)> {
    let mut entries = Vec::<(String, String)>::new();
    for heading in headings {
        let lines = help.lines().skip_while(|line| line != heading).skip(1);
        for line in lines.take_while(|line| line.starts_with(' ')) {
            let (name, text) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
            match entries.last_mut() {
                Some((_, earlier)) if line.starts_with("        ") => *earlier = one_line(&format!("{earlier} {line}")),
                _ => entries.push((name.into(), one_line(text))),
            }
        }
    }
    entries
}

/// An argument that at least this many commands take is listed once, at the top.
const SHARED_BY: usize = 4;

fn commands() -> String {
    let arguments_of = |command: &str| {
        let mut entries = help_entries(&output(&[command, "-h"]), &["Arguments:", "Options:"]);
        entries.retain(|(flag, _)| !UNLISTED_FLAGS.iter().any(|unlisted| flag.split(' ').next() == Some(unlisted)));
        Vec::from_iter(entries.into_iter().map(|(flag, text)| [format!("`{flag}`"), text]))
    };
    let commands = help_entries(&output(&["-h"]), &["Commands:"]).into_iter().filter(|(name, _)| name != "help");
    let commands = Vec::from_iter(commands.map(|(name, about)| (arguments_of(&name), name, about)));

    let mut shared = IndexMap::<_, Vec<_>>::new();
    for (arguments, name, _) in &commands {
        arguments.iter().for_each(|argument| shared.entry(argument).or_default().push(name));
    }
    shared.retain(|_, takers| takers.len() >= SHARED_BY);
    let rows = shared.iter().map(|([flag, text], takers)| [flag.clone(), text.clone(), code_list(takers)]);
    let mut page = format!(
        "# Commands\n\n[Results](results.md) has the exit codes and the output formats. Several commands share these \
         arguments.\n\n{}",
        table(["argument", "meaning", "commands"], rows)
    );
    for (arguments, name, about) in &commands {
        page += &format!("\n## `{name}`\n\n{about}.\n");
        let own = Vec::from_iter(arguments.iter().filter(|argument| !shared.contains_key(argument)).cloned());
        if !own.is_empty() {
            page += &format!("\n{}", table(["argument", "meaning"], own));
        }
    }
    page
}

// What `list` prints

#[derive(Deserialize)]
struct Library {
    scenarios: Vec<Scenario>,
}

#[derive(Deserialize)]
struct Scenario {
    name: String,
    description: String,
    params: IndexMap<String, Value>,
    variants: Vec<Variant>,
}

#[derive(Deserialize)]
struct Variant {
    name: String,
}

fn built_in() -> String {
    let Library { scenarios } = json(&["list", "--format", "json"]);
    let scenarios = scenarios.iter().map(|Scenario { name, description, params, variants }| {
        let summary = description.lines().next().unwrap_or_default().to_owned();
        [format!("`{name}`"), summary, code_list(params.keys()), code_list(variants.iter().map(|one| &one.name))]
    });
    let versions: IndexMap<String, Vec<String>> = json(&["list", "--versions", "--format", "json"]);
    format!(
        "# Built-in scenarios\n\nTheir files, in [`scenarios/`](../../scenarios), say what each variant expects.\n\n{}\n\
         ## Versions\n\nThe catalogue pins these. [Components](components.md) says where they come from.\n\n{}",
        table(["scenario", "description", "params", "variants"], scenarios),
        table(["product", "versions"], versions.into_iter().map(|(product, all)| [product, all.join(", ")])),
    )
}

#[derive(Deserialize)]
struct Drivers {
    drivers: Vec<Driver>,
}

#[derive(Deserialize)]
struct Driver {
    name: String,
    steps: Vec<String>,
    faults: Vec<String>,
    invariants: Vec<String>,
}

fn drivers() -> Vec<Driver> {
    json::<Drivers>(&["list", "--capabilities", "--format", "json"]).drivers
}

fn driver_support() -> String {
    let drivers = drivers();
    let section = |title: &str, names_of: fn(&Driver) -> &Vec<String>| {
        let mut supporters = IndexMap::<&String, Vec<&String>>::new();
        for driver in &drivers {
            names_of(driver).iter().for_each(|name| supporters.entry(name).or_default().push(&driver.name));
        }
        let mut groups = IndexMap::<_, Vec<_>>::new();
        supporters.into_iter().for_each(|(name, drivers)| groups.entry(drivers).or_default().push(name));
        let rows = groups.into_iter().map(|(drivers, names)| [code_list(names), code_list(drivers)]);
        format!("\n## {title}\n\n{}", table([&title.to_lowercase(), "drivers"], rows))
    };
    "# Driver support\n\n`validate` refuses what a [driver](drivers.md) does not support.\n".to_owned()
        + &section("Steps", |driver| &driver.steps)
        + &section("Faults", |driver| &driver.faults)
        + &section("Invariants", |driver| &driver.invariants)
}

// The JSON Schema

/// Definitions that the manual explains in one place, and what the tables call them.
const NAMED_TYPES: [(&str, &str); 19] = [
    ("Step", "[step](step-fields.md)"),
    ("Condition", "[condition](step-fields.md#conditions)"),
    ("Invariant", "[invariant](invariant-fields.md)"),
    ("Component", "[component](scenario-fields.md#components)"),
    ("Phase", "[phase](upgrades.md#phases)"),
    ("Identity", "[identity](clients.md#kubernetes-requests)"),
    ("Target", "target"),
    ("NodeName", "node"),
    ("Name", "name"),
    ("Period", "duration"),
    ("Offset", "duration"),
    ("Share", "share"),
    ("Pattern", "pattern"),
    ("Build", "version"),
    ("Version", "version"),
    ("Flags", "flags"),
    ("Revision", "revision"),
    ("LocalPath", "path"),
    ("KindFile", "path"),
];

const LEGEND: &str = "[Scenarios](scenarios.md#values) explains the types. A field marked † can be given alone, as in \
                      `crash: cp-1` for `crash: {node: cp-1}`.";

/// A type, without the other spellings that the schema allows for it.
#[derive(Clone, PartialEq)]
enum Shape {
    Simple(String),
    List(Box<Shape>),
    Map(Box<Shape>),
    Record(Vec<Field>),
    /// One of `variants`, by name, with the fields that all of them share.
    Choice {
        variants: IndexMap<String, Option<Shape>>,
        shared: Vec<Field>,
    },
}

#[derive(Clone, PartialEq)]
struct Field {
    name: String,
    shape: Shape,
    is_short_form: bool,
    default: String,
    meaning: String,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

struct Schema(Value);

impl Schema {
    fn definition(&self, name: &str) -> Shape {
        self.shape(&self.0["definitions"][name])
    }

    /// The first alternative of an `anyOf` is the full spelling.
    fn shape(&self, schema: &Value) -> Shape {
        let ways = items(&schema["anyOf"]);
        let full = ways.first().unwrap_or(schema);
        if let Some(name) = full["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            let named = NAMED_TYPES.iter().find(|(own, _)| *own == name);
            return named.map_or_else(|| self.definition(name), |(_, label)| Shape::Simple(label.to_string()));
        }
        if let Some(words) = ways.iter().find_map(|way| way["enum"].as_array()) {
            let mut shared = self.fields(full, false);
            shared.retain(|field| words.iter().all(|word| *word != field.name));
            let options = |word: &str| full["properties"].get(word).map(|options| self.shape(options));
            let variants = words.iter().map(plain).map(|word| (word.clone(), options(&word))).collect();
            return Shape::Choice { variants, shared };
        }
        match items(&full["type"]).first().unwrap_or(&full["type"]).as_str() {
            Some("array") => Shape::List(self.shape(&full["items"]).into()),
            Some("object") if full["additionalProperties"] == false => {
                Shape::Record(self.fields(full, ways.iter().any(|way| way.get("allOf").is_some())))
            }
            Some("object") => Shape::Map(self.shape(&full["additionalProperties"]).into()),
            Some("string") => Shape::Simple("text".into()),
            other => Shape::Simple(other.unwrap_or("any").into()),
        }
    }

    fn fields(&self, object: &Value, has_short_form: bool) -> Vec<Field> {
        let properties = object["properties"].as_object().into_iter().flatten();
        let field = |(index, (name, schema)): (usize, (&String, &Value))| Field {
            name: name.clone(),
            shape: self.shape(schema),
            is_short_form: has_short_form && index == 0,
            default: match &schema["default"] {
                _ if items(&object["required"]).iter().any(|required| required == name) => "required".into(),
                Value::Null => String::new(),
                default => format!("`{}`", plain(default)),
            },
            meaning: one_line(schema["description"].as_str().unwrap_or_default()),
        };
        properties.enumerate().map(field).collect()
    }

    /// The variants of a choice, each without the fields that all share, and those fields.
    fn variants(&self, definition: &str) -> (IndexMap<String, Shape>, Vec<Field>) {
        let Shape::Choice { variants, shared } = self.definition(definition) else {
            panic!("{definition} is no longer an enum");
        };
        let without_shared = |(name, options): (String, Option<Shape>)| {
            let mut shape = options.unwrap_or(Shape::Record(Vec::new()));
            if let Shape::Record(fields) | Shape::Choice { shared: fields, .. } = &mut shape {
                fields.retain(|field| shared.iter().all(|one| one.name != field.name));
            }
            (name, shape)
        };
        (variants.into_iter().map(without_shared).collect(), shared)
    }
}

/// A field's name, type, default and meaning.
type Row = [String; 4];

/// Three or more rows that an earlier variant has too become one row that refers to it.
fn without_repeats(rows: &[Row], listed: &[(String, Vec<Row>)]) -> Vec<Row> {
    for (name, earlier) in listed {
        let (repeated, mut own): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|row| earlier.contains(row));
        if repeated.len() >= 3 {
            let fields = Vec::from_iter(repeated.into_iter().map(|[field, ..]| field)).join(", ");
            own.push([fields, String::new(), String::new(), format!("As for `{name}`.")]);
            return own;
        }
    }
    rows.to_vec()
}

/// Gives each record one table, where it is first used, and links to that from everywhere else.
struct FieldPages {
    schema: Schema,
    page: &'static str,
    links: Vec<(Vec<Field>, String)>,
    /// Records that have been linked to and have no table yet, by their path in a scenario.
    pending: Vec<(String, Vec<Field>)>,
}

impl FieldPages {
    fn new(schema: Value) -> Self {
        Self { schema: Schema(schema), page: "", links: Vec::new(), pending: Vec::new() }
    }

    fn scenario(&mut self) -> String {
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

    fn steps(&mut self) -> String {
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

    fn invariants(&mut self) -> String {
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
            let own = match &shape {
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
            rows.extend(without_repeats(&own, &listed).into_iter().map(labelled));
            listed.push((names[0].clone(), own));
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
