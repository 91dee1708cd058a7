use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::*;

fn key(kind: &str) -> String {
    rollproof_agent::net::new_key().unwrap().serialize_pem().replace("PRIVATE", &format!("{kind}PRIVATE"))
}

#[test]
fn each_shape_is_hidden_in_text_and_in_json() {
    let encoded = |text: &str| BASE64_STANDARD_NO_PAD.encode(text);
    let (word, jwt) = ("0a1b2c3d4e5f6a7b8c9d0e1f", format!("{}.{}.c2ln", encoded(r#"{"alg":"ES256"}"#), "A".repeat(9)));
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
        ("Using certificate key:\n", "0a".repeat(32), ""),
        ("--certificate-key ", "0a".repeat(32), ""),
        ("{\"client_secret\": \"", word.into(), "\"}"),
        ("client_secret=", word.into(), "&scope=a"),
        ("::add-mask::", "hunter2".into(), ""),
        ("", wrapped(&encoded(&key("")), 76), "\n"),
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
    let passed: String = text.split_inclusive('\n').map(|line| redactor.redact(&Secrets::default(), line)).collect();
    assert_eq!(passed, "one\nkey: <hidden-1>\ntwo\n");
    let prefixed: String = text.lines().map(|line| format!("web | {line}\n")).collect();
    assert_eq!(redactor.redact(&Secrets::default(), &prefixed), "web | one\nweb | key: <hidden-1>\nweb | two\n");
    assert_eq!([2, 100, text.len() - 2].map(|place| safe_cut(&text, place)), [2, 9, text.len() - 2]);
}

#[test]
fn variables_are_secret_by_their_names() {
    let variables = [
        ("CI_JOB_TOKEN", "a\"long-enough"),
        ("SSH_KEY", "/usr/bin/env"),
        ("JOB", "another-long-one"),
        ("CACHE_KEY", "another-long-one"),
    ];
    let secrets =
        Secrets::default().with_variables(variables.map(|(name, value)| (name.into(), value.into())).into_iter());
    let hidden = secrets.hide(r#"a"long-enough a\"long-enough /usr/bin/env another-long-one"#);
    assert_eq!(hidden, "<hidden-1> <hidden-1> /usr/bin/env another-long-one");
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

fn wrapped(text: &str, width: usize) -> String {
    let padded = format!("{text}{}", "=".repeat(text.len().next_multiple_of(4) - text.len()));
    padded.as_bytes().chunks(width).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n")
}

#[test]
fn every_kind_of_name_and_value_in_the_environment_is_hidden() {
    for (name, value) in [
        ("AWS_SECRET_ACCESS_KEY", "/K7MDENGbPxRfiCYx1"),
        ("DB_PASSWORD", "ten-chars1"),
        ("DB_PASS", "it's a password"),
        ("DB_PASSWD", "correct-horse"),
        ("GH_PAT", "ghp_0123456789"),
        ("APIKEY", "0123456789abcdef"),
        ("APP_SECRET_B64", "Q0FOQVJZMTIzNDU2"),
    ] {
        let secrets = Secrets::default().with_variables([(name.to_owned(), value.to_owned())].into_iter());
        let traced = format!("+ login '{}'", value.replace('\'', r"'\''"));
        assert_eq!(secrets.hide(&traced), "+ login '<hidden-1>'", "{name}");
    }
}

#[test]
fn a_known_value_is_found_in_base64_at_any_offset_in_lines_and_cut_short() {
    let (secrets, value) = (Secrets::default(), "Zq81hunter2Xy77".repeat(9));
    secrets.remember(&value);
    for before in ["", "a", "ab"] {
        let encoded = BASE64_STANDARD_NO_PAD.encode(format!("{before}{value}, and the rest"));
        for text in [encoded.clone(), wrapped(&encoded, 64)] {
            let hidden = secrets.hide(&text);
            assert!((4..160).step_by(4).all(|at| !hidden.contains(&encoded[at..at + 12])), "{hidden}");
        }
    }
    assert!(!secrets.hide(&rollproof_core::text::brief(&value, 12)).contains("hunter"));
}

#[test]
fn a_secrets_plain_words_and_the_scenarios_names_stay_readable() {
    let secrets = Secrets::default();
    secrets.declare_public(["my-namespace".to_owned()]);
    let file = "apiVersion: monitoring.example/v1alpha1\nreceivers:\n        - password: hunter2hunter2";
    [file, "kube-scheduler", "my-namespace", "admin", "worker-1"]
        .into_iter()
        .for_each(|value| secrets.remember_data(value));
    let log = "admin: worker-1, kube-scheduler in my-namespace:         apiVersion: monitoring.example/v1alpha1";
    assert_eq!(secrets.hide(&format!("{log} hunter2hunter2")), format!("{log} <hidden-1>"));
}

#[test]
fn a_secret_from_the_api_is_hidden_however_short_and_is_then_known() {
    let secrets = Secrets::default();
    let list = r#"{"kind":"SecretList","items":[{"data":{"a":"eA==","b":"Q0FOQVJZdGhyZWU="}}]}"#;
    let hidden = r#"{"kind":"SecretList","items":[{"data":{"a":"<hidden-1>","b":"<hidden-2>"}}]}"#;
    assert_eq!(secrets.hide_in_answer(list), hidden);
    let events = r#"{"object":{"kind":"Secret","data":{"a":"eXo="}}}"#.repeat(2);
    assert!([&events[..], &events[..90]].iter().all(|body| !secrets.hide_in_answer(body).contains("eXo=")));
    assert_eq!(secrets.hide("got CANARYthree"), "got <hidden-4>");
}
