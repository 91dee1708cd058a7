//! Keeps secrets out of a run's folder, which gets uploaded. It knows them by where they come from, or else by their shape.

mod environment;
mod known;
mod lines;
mod shapes;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::{Mutex, RwLock};
use regex::Regex;
use serde_json::Value;

use rollproof_core::history::Csr;
use rollproof_core::node::NodeName;
use rollproof_core::text::count;
use rollproof_scenario::spec::private;

use known::Known;
use shapes::ANY_SHAPE;

pub use lines::LineRedactor;
pub use shapes::safe_cut;

/// Every cluster's logs have these, so that a Secret which holds one gives nothing away by it.
const COMMON_WORDS: &str = "kubernetes.io kubernetes.default.svc.cluster.local kube-system kube-public kube-node-lease \
                            kube-apiserver kube-controller-manager kube-scheduler containerd \
                            rollproof localhost 127.0.0.1 application/json cluster-admin";
/// A password within a longer value, such as a URL or a configuration file.
const SHORTEST_WORD: usize = 10;
const MOST_LEARNT: usize = 1000;

/// Folders of format 1 have no numbers.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and a test of this file compiles it")]
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<hidden(-\d+)?>").expect("it is no pattern"));

pub fn has_placeholder(text: &str) -> bool {
    PLACEHOLDER.is_match(text)
}

/// Hides what looks like a secret, and the values that it has been told are.
#[derive(Clone, Default)]
pub struct Secrets {
    known: Arc<RwLock<Known>>,
    /// The names that the folder shows anyway.
    public: Arc<RwLock<Vec<String>>>,
    /// In the order in which they were first hidden, so that a number tells nothing of its secret.
    numbers: Arc<Mutex<HashMap<String, usize>>>,
    /// Of etcd keys, longest first.
    prefixes: Arc<RwLock<Vec<String>>>,
}

impl Secrets {
    /// A copy that can be told more, and numbers its placeholders in step with this one.
    fn widened(&self) -> Self {
        Self { known: Arc::new(RwLock::new(self.known.read_recursive().copy())), ..self.clone() }
    }

    /// Hiding a name everywhere would make logs unreadable, and part the history from its scenario.
    pub fn declare_public(&self, names: impl IntoIterator<Item = String>) {
        self.public.write().extend(names);
    }

    pub fn is_public(&self, value: &str) -> bool {
        // Any word could name a controller's node.
        let is_node = value.parse().is_ok_and(|node| !matches!(node, NodeName::Controller(_)));
        is_node
            || value == Csr::PROBE
            || COMMON_WORDS.contains(value)
            || self.public.read().iter().any(|name| name.contains(value))
    }

    /// From now on `value` is hidden wherever it shows, unless it is too short to be told from other text.
    pub fn remember(&self, value: &str) {
        if value.len() >= known::SHORTEST && !self.is_public(value) {
            self.known.write().add(value);
        }
    }

    /// For a Secret's data, which may be in base64, and may hold a password among other text.
    pub fn remember_data(&self, value: &str) {
        let decoded = BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let text = decoded.as_deref().unwrap_or(value);
        let is_mixed = |word: &&str| word.contains(char::is_numeric) && word.contains(char::is_alphabetic);
        let words = text.split(|c: char| !c.is_alphanumeric() && !"+_".contains(c));
        let words = words.filter(|word| (SHORTEST_WORD..64).contains(&word.len())).filter(is_mixed).take(64);
        [value, text.trim()].into_iter().chain(words).for_each(|part| self.remember(part));
    }

    /// So that a value which one line shows to be a secret is hidden in the others too.
    pub fn remember_shapes_in(&self, text: &str) {
        let found = ANY_SHAPE.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
        found.take(MOST_LEARNT).for_each(|secret| self.remember(secret.as_str()));
    }

    /// Hides, and remembers, the data of the Secrets in something that the API has sent.
    pub fn hide_data_in(&self, object: &mut Value) {
        private::visit(object, &mut |value| {
            let text = rollproof_core::text::spelled(value);
            self.remember_data(&text);
            *value = self.placeholder(&text).into();
        });
    }

    /// The same, for a successful answer's body, which has many objects if it is a watch's.
    pub fn hide_in_answer(&self, body: &str) -> String {
        match serde_json::Deserializer::from_str(body).into_iter().collect::<Result<Vec<Value>, _>>() {
            Ok(mut objects) if body.contains("Secret") || body.contains("\"env\"") => {
                objects.iter_mut().for_each(|object| self.hide_data_in(object));
                self.hide(&Vec::from_iter(objects.iter().map(Value::to_string)).join("\n")).into_owned()
            }
            // In protobuf or YAML, or cut short, a Secret's data cannot be told from the rest.
            Err(_) if body.contains("Secret") => count(body.len(), "byte"),
            _ => self.hide(body).into_owned(),
        }
    }

    /// Plain text in YAML and in JSON alike. What differed still differs, or hiding would change verdicts.
    pub fn placeholder(&self, secret: &str) -> String {
        let secret = match secret.strip_prefix("-----BEGIN").and_then(|key| key.split("-----").nth(1)) {
            // A key is the same however its lines are broken, indented or escaped.
            Some(body) => body.replace("\\n", "").replace("\\r", "").replace([' ', '\r', '\n', '\\'], ""),
            None => secret.to_owned(),
        };
        let mut numbers = self.numbers.lock();
        let next = numbers.len() + 1;
        format!("<hidden-{}>", numbers.entry(secret).or_insert(next))
    }

    /// A key that is under one of the scenario's prefixes must stay under it, even if that ends inside a secret.
    pub fn keep_prefixes_of(&self, scenario: &Value) {
        match scenario {
            Value::Object(fields) => {
                if let (Some(Value::String(key)), Some(Value::Bool(true))) = (fields.get("key"), fields.get("prefix")) {
                    let mut prefixes = self.prefixes.write();
                    prefixes.push(key.clone());
                    prefixes.sort_by_key(|prefix| Reverse(prefix.len()));
                }
                fields.values().for_each(|value| self.keep_prefixes_of(value));
            }
            Value::Array(items) => items.iter().for_each(|item| self.keep_prefixes_of(item)),
            _ => {}
        }
    }

    /// The end of a prefix that reaches into `secret`, as the folder shows that prefix anyway.
    fn shown_start(&self, before: &str, secret: &str) -> String {
        let prefixes = self.prefixes.read_recursive();
        let mut splits = prefixes.iter().flat_map(|prefix| prefix.char_indices().map(|(at, _)| prefix.split_at(at)));
        let found = splits.find(|(outside, inside)| {
            before.ends_with(outside) && secret.starts_with(inside) && inside.len() < secret.len()
        });
        let shown = |(outside, inside): (&str, &str)| {
            Some(self.hide(&[outside, inside].concat()).strip_prefix(&*self.hide(outside))?.to_owned())
        };
        found.and_then(shown).unwrap_or_default()
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.hide_shapes(text);
        self.hide_known(&text).map_or(text, Cow::Owned)
    }

    pub fn hide_shapes<'a>(&self, text: &'a str) -> Cow<'a, str> {
        ANY_SHAPE.replace_all(text, |found: &regex::Captures| {
            let (whole, secret) = (found.get_match(), found.iter().skip(1).flatten().next());
            let secret = secret.unwrap_or(whole);
            // A key with no end line has run on into the white space after it.
            let (start, secret) = (secret.start(), secret.as_str().trim_end());
            let (before, after) = (&text[whole.start()..start], &text[start + secret.len()..whole.end()]);
            format!("{before}{}{}{after}", self.shown_start(&text[..start], secret), self.placeholder(secret))
        })
    }

    /// `None` if it has none.
    fn hide_known(&self, text: &str) -> Option<String> {
        let (known, mut shown, mut done) = (self.known.read_recursive(), String::new(), 0);
        for found in known.find(text) {
            let start = self.shown_start(&text[..found.bytes.start], &text[found.bytes.clone()]);
            shown.extend([&text[done..found.bytes.start], &start, &self.placeholder(found.secret)]);
            done = found.bytes.end;
        }
        (done > 0).then(|| shown + &text[done..])
    }

    pub fn has_known(&self, text: &str) -> bool {
        !self.known.read_recursive().find(text).is_empty()
    }

    /// Hides the known values in the texts of a document, but not in one that `reads` then refuses. That is a word of
    /// the format which happens to equal a secret, and gives none away.
    pub fn hide_in_document(&self, document: &mut Value, reads: impl Fn(&Value) -> bool) {
        let mut changes = Vec::new();
        self.find_changes(document, &mut String::new(), &mut changes);
        let swap = |document: &mut Value, (pointer, other): &mut (String, Value)| {
            document.pointer_mut(pointer).into_iter().for_each(|text| std::mem::swap(text, other));
        };
        changes.iter_mut().for_each(|change| swap(document, change));
        if changes.is_empty() || reads(document) {
            return;
        }
        changes.iter_mut().for_each(|change| swap(document, change));
        for change in &mut changes {
            swap(document, change);
            if !reads(document) {
                swap(document, change);
            }
        }
    }

    fn find_changes(&self, value: &Value, pointer: &mut String, changes: &mut Vec<(String, Value)>) {
        let parts: Vec<_> = match value {
            Value::String(text) => {
                return changes.extend(self.hide_known(text).map(|hidden| (pointer.clone(), hidden.into())));
            }
            Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
            Value::Object(fields) => {
                // The names of Nodes are also the keys of a map beside them.
                let fields = fields.iter().filter(|(key, value)| *key != "expected" || !value.is_array());
                fields.map(|(key, value)| (key.replace('~', "~0").replace('/', "~1"), value)).collect()
            }
            _ => return,
        };
        for (name, part) in parts {
            let length = pointer.len();
            pointer.extend(["/", &name]);
            self.find_changes(part, pointer, changes);
            pointer.truncate(length);
        }
    }
}

#[cfg(test)]
mod tests;
