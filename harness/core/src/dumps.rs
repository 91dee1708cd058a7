//! kube and tonic print their errors' Rust structures along with their messages. This leaves only the messages.

use std::sync::LazyLock;

use regex::{Captures, Regex};

#[expect(clippy::expect_used, reason = "the patterns are constants, and the test of this file compiles them")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is no pattern")
}

/// A dump that has been cut short runs to the end of its line.
static OF_KUBE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"ApiError: ((?s).*?)(?:: )? \(Status \{(?:.*\}\)|.*)|(?:Api|Service|Hyper|Http)Error: "));
static OF_TONIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:grpc request error: )?code: '((?:'s |[^'])*)'(?:, message: "((?:[^"\\]|\\.)*)"?)?(?:, source: (.*))?"#,
    )
});
/// A text, or the name of a type or variant.
static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r#""((?:[^"\\]|\\.)+)"|\b((?:[A-Z][a-z]+)+)\b"#));

pub fn without_dumps(text: &str) -> String {
    let text = OF_KUBE.replace_all(text, "$1");
    let plain = OF_TONIC.replace_all(&text, |status: &Captures| {
        let message = status.get(2).or(status.get(1)).map_or("", |found| found.as_str()).replace("\\\"", "\"");
        match status.get(3).and_then(|source| innermost(source.as_str())) {
            Some(reason) if !message.to_lowercase().contains(&reason.to_lowercase()) => format!("{message}: {reason}"),
            _ => message,
        }
    });
    plain.into_owned()
}

/// The last text in a dump, or else its last name, in words.
fn innermost(dump: &str) -> Option<String> {
    let last = |group| PART.captures_iter(dump).filter_map(|part| part.get(group)).last().map(|found| found.as_str());
    let in_words = |name: &str| {
        let spaced = name.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase()));
        spaced.skip(1).collect()
    };
    last(1).map(str::to_owned).or_else(|| last(2).map(in_words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_message_stays() {
        for (dump, plain) in [
            (
                r#"cp-1: ApiError: no "x": NotFound (Status { code: 404, details: Some(StatusDetails { uid: "" }) })"#,
                r#"cp-1: no "x": NotFound"#,
            ),
            ("ApiError: shutting down:  (Status { status: Some(Failure), co…", "shutting down"),
            ("ServiceError: client error (Connect)", "client error (Connect)"),
            (
                r#"grpc request error: code: 'Some resource has been exhausted', message: "etcdserver: no \"space\"""#,
                r#"etcdserver: no "space""#,
            ),
            (
                r#"grpc request error: code: 'The service is currently unavailable', message: "tcp connect error", source: tonic::transport::Error(Transport, ConnectError("tcp connect error", 10.0.0.1:2379, Os { code: 111, kind: ConnectionRefused, message: "Connection refused" }))"#,
                "tcp connect error: Connection refused",
            ),
            (
                r#"code: 'Unknown error', message: "transport error", source: Error(Io, AlertReceived(BadCertificate))"#,
                "transport error: bad certificate",
            ),
            (r#"code: 'Not in a state required for the operation's execution', message: "not in sync""#, "not in sync"),
            ("it exited with code: 1", "it exited with code: 1"),
        ] {
            assert_eq!(without_dumps(dump), plain);
        }
    }
}
