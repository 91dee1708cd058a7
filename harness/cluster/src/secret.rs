//! Keeps keys, tokens and credentials out of a run's folder, which gets uploaded.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use parking_lot::{Mutex, RwLock};
use regex::Regex;
use serde_json::Value;

/// A shorter value could be an ordinary word of a log.
const SHORTEST: usize = 12;
const VARIABLE_ENDINGS: [&str; 5] = ["TOKEN", "SECRET", "PASSWORD", "_KEY", "CREDENTIALS"];

/// Each has one group, the secret. None splits an escape, so JSON stays JSON.
const SHAPES: [&str; 11] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[ \r\n]|\\+[nr])*[A-Za-z0-9+/]{16}(?:[A-Za-z0-9+/= \r\n]|\\+[nr])*(?:-----END [A-Z ]*KEY-----)?)",
    // The same in base64, as kubeconfigs and Secrets have it.
    r"(LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF)[A-Za-z0-9+/=]*)",
    // A JSON Web Token, and one in base64.
    r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.?[A-Za-z0-9_-]*)",
    r"(ZXlKaGJHY2lP[A-Za-z0-9+/=]{20,})",
    // Vault's and k3s's tokens.
    r"(hv[sbr]\.[A-Za-z0-9_-]{20,})",
    r"(K10[0-9a-f]{64}::[A-Za-z0-9:._-]+)",
    r"[Bb]earer ([A-Za-z0-9._~+/=-]{16,})",
    r"://[A-Za-z0-9._~%-]*:([A-Za-z0-9._~%!*+=-]+)@",
    // A value has any visible characters but quotes, commas, backslashes and most brackets.
    r#"--[a-z0-9-]*(?:token|password|secret)(?:=| |\n *- |",")([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{7,})"#,
    r#"(?:[Tt]oken|TOKEN)\\*"?: ?\\*["']?([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{15,})"#,
    r#"(?:[Pp]assword|PASSWORD)\\*"?: ?\\*["']?([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{7,})"#,
];

#[expect(clippy::expect_used, reason = "the patterns are constants, and every test of this file compiles them")]
static ANY_SHAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(&SHAPES.join("|")).expect("a shape is no pattern"));

/// Folders of format 1 have no numbers.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and a test of this file compiles it")]
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<hidden(-\d+)?>").expect("it is no pattern"));

pub fn has_placeholder(text: &str) -> bool {
    PLACEHOLDER.is_match(text)
}

/// Hides what looks like a secret, and the values that it has been told are.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Each spelling of a value, and the secret that it spells.
    known: Arc<RwLock<Vec<(String, String)>>>,
    /// In the order in which they were first hidden, so that a number tells nothing of its secret.
    numbers: Arc<Mutex<HashMap<String, usize>>>,
    /// Of etcd keys, longest first.
    prefixes: Arc<RwLock<Vec<String>>>,
}

impl Secrets {
    pub fn of_environment() -> Self {
        let variables = std::env::vars_os();
        Self::of_variables(variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())))
    }

    fn of_variables(variables: impl Iterator<Item = (String, String)>) -> Self {
        let this = Self::default();
        for (name, value) in variables.filter(|(_, value)| !value.starts_with('/')) {
            let name = name.to_uppercase();
            // Such as CACHE_KEY=rolling-upgrade.
            let is_label = name.ends_with("_KEY") && value.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            if VARIABLE_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !is_label {
                this.remember(value.trim());
            }
        }
        this
    }

    pub fn remember(&self, value: &str) {
        let in_json = Value::from(value).to_string();
        let encoded = BASE64_STANDARD_NO_PAD.encode(value);
        let forms = [(value, value), (&in_json[1..in_json.len() - 1], value), (&*encoded, &*encoded)];
        let mut known = self.known.write();
        for (form, secret) in forms.into_iter().filter(|_| value.len() >= SHORTEST) {
            if !known.iter().any(|(remembered, _)| remembered == form) {
                known.push((form.to_owned(), secret.to_owned()));
            }
        }
    }

    /// Plain text in YAML and in JSON alike. What differed still differs, or hiding would change verdicts.
    fn placeholder(&self, secret: &str) -> String {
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
        let mut text = ANY_SHAPE.replace_all(text, |found: &regex::Captures| {
            let (whole, secret) = (found.get_match(), found.iter().skip(1).flatten().next());
            let secret = secret.unwrap_or(whole);
            // A key with no end line has run on into the white space after it.
            let (start, secret) = (secret.start(), secret.as_str().trim_end());
            let (before, after) = (&text[whole.start()..start], &text[start + secret.len()..whole.end()]);
            format!("{before}{}{}{after}", self.shown_start(&text[..start], secret), self.placeholder(secret))
        });
        for (form, secret) in self.known.read_recursive().iter() {
            if text.contains(form) {
                let hide_end = |piece: &str| match piece.strip_suffix(form) {
                    Some(before) => format!("{before}{}{}", self.shown_start(before, form), self.placeholder(secret)),
                    None => piece.to_owned(),
                };
                text = text.split_inclusive(form).map(hide_end).collect::<String>().into();
            }
        }
        text
    }
}

/// `place`, or the start of the secret that it falls in: half of one would not be recognized.
pub fn safe_cut(text: &str, place: usize) -> usize {
    let secrets = ANY_SHAPE.find_iter(text).take_while(|found| found.start() < place);
    secrets.last().filter(|found| found.end() > place).map_or(place, |found| found.start())
}

/// Hides the secrets of a text that comes some lines at a time.
#[derive(Default)]
pub struct LineRedactor {
    /// What has come so far of a key that is yet to end.
    key: Option<String>,
}

impl LineRedactor {
    pub fn redact<'a>(&mut self, secrets: &Secrets, lines: &'a str) -> Cow<'a, str> {
        const EDGE: &str = "PRIVATE KEY-----";
        if self.key.is_none() && !lines.contains(EDGE) {
            return secrets.hide(lines);
        }
        let mut kept = String::new();
        for line in lines.split_inclusive('\n') {
            // Each line may begin with a time, or the name of who printed it.
            let (whole, is_end) = (line.trim(), line.contains("-----END"));
            let prefix = whole.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c));
            let is_base64 = prefix.is_empty() || whole.len() - prefix.len() >= 20 || whole.ends_with('=');
            if let Some(key) = self.key.as_mut().filter(|_| is_base64 && !is_end) {
                *key += &whole[prefix.len()..];
                continue;
            }
            if let Some(key) = self.key.take() {
                kept += &(secrets.placeholder(&key) + "\n");
                if is_end {
                    continue;
                }
            }
            let opening =
                line.rfind("-----BEGIN").filter(|_| line.trim_end().ends_with(EDGE) && !line.contains("-END"));
            self.key = opening.map(|at| line[at..].to_owned());
            kept += &line[..opening.unwrap_or(line.len())];
        }
        secrets.hide(&kept).into_owned().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(kind: &str) -> String {
        rollproof_agent::net::new_key().unwrap().serialize_pem().replace("PRIVATE", &format!("{kind}PRIVATE"))
    }

    #[test]
    fn each_shape_is_hidden_in_text_and_in_json() {
        let encoded = |text: &str| BASE64_STANDARD_NO_PAD.encode(text);
        let (word, jwt) =
            ("0a1b2c3d4e5f6a7b8c9d0e1f", format!("{}.{}.c2ln", encoded(r#"{"alg":"ES256"}"#), "A".repeat(9)));
        let mut cases = vec![
            ("", jwt.clone(), ""),
            ("", encoded(&jwt), ""),
            ("", format!("hvs.{word}"), ""),
            ("", format!("K10{}::server:{word}", "a".repeat(64)), ""),
            ("Authorization: Bearer ", word.into(), ""),
            ("https://me:", word.into(), "@host"),
            ("--api-token=", word.into(), ""),
            ("- --password\n  - ", word.into(), ""),
            ("{\"token\":\"", word.into(), "\"}"),
            ("    token: ", "abcdefghijklmnopqrs123456".into(), ""),
            ("--oauth2-client-secret=", "pa$$w0rd!".into(), " next"),
            ("DB_PASSWORD: \"", word.into(), "\""),
        ];
        for kind in ["", "EC ", "RSA "] {
            cases.extend([("", key(kind).trim().to_owned(), ""), ("client-key-data: ", encoded(&key(kind)), "")]);
        }
        for (before, secret, after) in cases {
            let (text, wanted) = (format!("a\n{before}{secret}{after}\nb"), format!("a\n{before}<hidden-1>{after}\nb"));
            assert_eq!(Secrets::default().hide(&text), wanted);
            if !before.contains('\n') {
                let json = serde_json::to_string(&text).unwrap();
                assert_eq!(serde_json::from_str::<String>(&Secrets::default().hide(&json)).unwrap(), wanted);
            }
        }
    }

    #[test]
    fn a_key_that_comes_line_by_line_is_hidden() {
        let (mut redactor, text) = (LineRedactor::default(), format!("one\nkey: {}two\n", key("")));
        let passed: String =
            text.split_inclusive('\n').map(|line| redactor.redact(&Secrets::default(), line)).collect();
        assert_eq!(passed, "one\nkey: <hidden-1>\ntwo\n");
        let prefixed: String = text.lines().map(|line| format!("web | {line}\n")).collect();
        assert_eq!(redactor.redact(&Secrets::default(), &prefixed), "web | one\nweb | key: <hidden-1>\nweb | two\n");
        assert_eq!([2, 100, text.len() - 2].map(|place| safe_cut(&text, place)), [2, 9, text.len() - 2]);
    }

    #[test]
    fn variables_are_secret_by_their_names() {
        let variables = [
            ("CI_JOB_TOKEN", "a\"long-enough"),
            ("SSH_KEY", "/a/long/enough/path"),
            ("JOB", "another-long-one"),
            ("CACHE_KEY", "another-long-one"),
        ];
        let secrets = Secrets::of_variables(variables.map(|(name, value)| (name.into(), value.into())).into_iter());
        let hidden = secrets.hide(r#"a"long-enough a\"long-enough /a/long/enough/path another-long-one"#);
        assert_eq!(hidden, "<hidden-1> <hidden-1> /a/long/enough/path another-long-one");
    }

    #[test]
    fn ordinary_text_stays_as_it_is() {
        let log = "invalid bearer token; --enable-bootstrap-token-auth=true --token=$TOKEN https://10.0.0.1:6443/a@b";
        assert_eq!(Secrets::default().hide(log), log);
    }

    #[test]
    fn each_secret_has_one_placeholder_of_its_own() {
        let (secrets, key) = (Secrets::default(), key(""));
        let [alice, bob] = ["alice0000000", "bob000000000"].map(|name| format!("eyJhbGciOiJIUzI1NiJ9.{name}"));
        secrets.remember("a-known-value");
        assert_eq!(secrets.hide(&format!("{alice} {bob} {alice}")), "<hidden-1> <hidden-2> <hidden-1>");
        assert_eq!(secrets.clone().hide(&format!("{bob} a-known-value")), "<hidden-2> <hidden-3>");
        assert_eq!(secrets.hide("--token=a-known-value"), "--token=<hidden-3>");

        assert_eq!(secrets.hide(&key), "<hidden-4>\n");
        assert_eq!(secrets.hide(&serde_json::to_string(&key).unwrap()), r#""<hidden-4>\n""#);
        assert_eq!(LineRedactor::default().redact(&secrets, &key), "<hidden-4>\n");
        // The same in another run, whatever the secret, so that a guess cannot be checked against it.
        assert_eq!(Secrets::default().hide(&alice), Secrets::default().hide(&bob));
        assert!(has_placeholder("a <hidden-12>") && has_placeholder("<hidden>") && !has_placeholder("<hiddenness>"));
    }

    #[test]
    fn a_key_stays_under_a_prefix_that_ends_inside_its_secret() {
        let (secrets, jwt) = (Secrets::default(), "/s/eyJhbGciOiJIUzI1NiJ9");
        secrets.remember("a-known-value");
        let prefixes = ["/s/".to_owned(), "/s/eyJ".into(), "/s/a-kn".into(), format!("{jwt}.alice000")];
        secrets.keep_prefixes_of(&prefixes.iter().map(|key| serde_json::json!({"key": key, "prefix": true})).collect());
        for key in [format!("{jwt}.alice0001"), format!("{jwt}.bob000000"), "/s/a-known-value/x".into()] {
            let hidden = secrets.hide(&key);
            assert!(["alice", "bob", "value"].iter().all(|part| !hidden.contains(part)), "{hidden}");
            for prefix in &prefixes {
                assert_eq!(hidden.starts_with(&*secrets.hide(prefix)), key.starts_with(prefix), "{hidden} {prefix}");
            }
        }
    }

    #[test]
    fn the_value_of_a_flag_is_hidden_in_a_list_of_arguments() {
        let arguments = serde_json::to_string(&["--api-token", "Zq81hunter2", "--verbose"]).unwrap();
        assert_eq!(Secrets::default().hide(&arguments), r#"["--api-token","<hidden-1>","--verbose"]"#);
    }
}
