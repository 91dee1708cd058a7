//! Keeps keys, tokens and credentials out of a run's folder, which gets uploaded.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use parking_lot::RwLock;
use regex::Regex;

/// Plain text in YAML and in JSON alike.
pub const HIDDEN: &str = "<hidden>";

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
    r"--[a-z0-9-]*(?:token|password|secret)(?:=| |\n *- )([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{7,})",
    r#"(?:[Tt]oken|TOKEN)\\*"?: ?\\*["']?([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{15,})"#,
    r#"(?:[Pp]assword|PASSWORD)\\*"?: ?\\*["']?([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{7,})"#,
];

#[expect(clippy::expect_used, reason = "the patterns are constants, and every test of this file compiles them")]
static ANY_SHAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(&SHAPES.join("|")).expect("a shape is no pattern"));

/// Hides what looks like a secret, and the values that it has been told are.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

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
        let in_json = serde_json::Value::from(value).to_string();
        let forms = [value, &in_json[1..in_json.len() - 1], &BASE64_STANDARD_NO_PAD.encode(value)];
        let mut known = self.0.write();
        for form in forms.into_iter().filter(|_| value.len() >= SHORTEST) {
            if !known.iter().any(|remembered| remembered == form) {
                known.push(form.to_owned());
            }
        }
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = ANY_SHAPE.replace_all(text, |found: &regex::Captures| {
            let (whole, secret) = (found.get_match(), found.iter().skip(1).flatten().next());
            let secret = secret.unwrap_or(whole);
            // A key with no end line has run on into the white space after it.
            let end = secret.start() + secret.as_str().trim_end().len();
            [&text[whole.start()..secret.start()], HIDDEN, &text[end..whole.end()]].concat()
        });
        for value in self.0.read().iter() {
            if text.contains(value) {
                text = text.replace(value, HIDDEN).into();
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
    is_in_key: bool,
}

impl LineRedactor {
    pub fn redact<'a>(&mut self, secrets: &Secrets, lines: &'a str) -> Cow<'a, str> {
        const EDGE: &str = "PRIVATE KEY-----";
        if !self.is_in_key && !lines.contains(EDGE) {
            return secrets.hide(lines);
        }
        let mut kept = String::new();
        for line in lines.split_inclusive('\n') {
            // Each line may begin with a time, or the name of who printed it.
            let (whole, is_end) = (line.trim(), line.contains("-----END"));
            let prefix = whole.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c));
            let is_base64 = prefix.is_empty() || whole.len() - prefix.len() >= 20 || whole.ends_with('=');
            if self.is_in_key && (is_base64 || is_end) {
                self.is_in_key = !is_end;
                continue;
            }
            let opening =
                line.rfind("-----BEGIN").filter(|_| line.trim_end().ends_with(EDGE) && !line.contains("-END"));
            self.is_in_key = opening.is_some();
            kept += &opening.map_or_else(|| line.to_owned(), |at| format!("{}{HIDDEN}\n", &line[..at]));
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
            let (text, wanted) = (format!("a\n{before}{secret}{after}\nb"), format!("a\n{before}{HIDDEN}{after}\nb"));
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
        assert_eq!(passed, "one\nkey: <hidden>\ntwo\n");
        let prefixed: String = text.lines().map(|line| format!("web | {line}\n")).collect();
        assert_eq!(redactor.redact(&Secrets::default(), &prefixed), "web | one\nweb | key: <hidden>\nweb | two\n");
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
        assert_eq!(hidden, "<hidden> <hidden> /a/long/enough/path another-long-one");
    }

    #[test]
    fn ordinary_text_stays_as_it_is() {
        let log = "invalid bearer token; --enable-bootstrap-token-auth=true --token=$TOKEN https://10.0.0.1:6443/a@b";
        assert_eq!(Secrets::default().hide(log), log);
    }
}
