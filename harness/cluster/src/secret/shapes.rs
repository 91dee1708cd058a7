//! The second line of defence: what a secret of unknown origin looks like.

use std::sync::LazyLock;

use regex::Regex;

/// Each has one group, the secret. None splits an escape, so JSON stays JSON.
const SHAPES: [&str; 17] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[ \r\n]|\\+[nr])*[A-Za-z0-9+/]{16}(?:[A-Za-z0-9+/= \r\n]|\\+[nr])*(?:-----END [A-Z ]*KEY-----)?)",
    // The same in base64, as kubeconfigs and Secrets have it, or in lines.
    r"(LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF)[A-Za-z0-9+/=]*(?:(?:\r?\n|\\+n)(?:[A-Za-z0-9+/]{20,}=*|[A-Za-z0-9+/]*(?:=+|LS0K)))*)",
    // A JSON Web Token, and one in base64.
    r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.?[A-Za-z0-9_-]*)",
    r"(ZXlKaGJHY2lP[A-Za-z0-9+/=]{20,})",
    // Vault's and k3s's tokens.
    r"(hv[sbr]\.[A-Za-z0-9_-]{20,})",
    r"(K10[0-9a-f]{64}::[A-Za-z0-9:._-]+)",
    // A bootstrap token, and the key to kubeadm's uploaded certificates.
    r"--(?:discovery-|tls-bootstrap-)?token[= ]([a-z0-9]{6}\.[a-z0-9]{16})",
    r#"[Cc]ertificate[- ]?[Kk]ey\\*"?[:= ](?:\s|\\+n|\\*")*([0-9a-f]{64})"#,
    // A key of an EncryptionConfiguration.
    r#"secret\\*"?: ?\\*["']?([A-Za-z0-9+/]{22,}=)"#,
    r"::add-mask::([!#-&(-\[\]-~]{4,})",
    r"[Bb]earer ([A-Za-z0-9._~+/=-]{16,})",
    r"://[A-Za-z0-9._~%-]*:([A-Za-z0-9._~%!*+=-]+)@",
    // A value has any visible characters but quotes, commas, backslashes and most brackets.
    r#"--[a-z0-9-]*(?:token|password|secret)(?:=| |\n *- |",")([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{7,})"#,
    r#"(?:[Tt]oken|TOKEN)\\*"?: ?\\*["']?([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{15,})"#,
    r#"(?:[Pp]assword|PASSWORD)\\*"?: ?\\*["']?([A-Za-z0-9][!#-&(-+\--;=?-\[^-z|~]{7,})"#,
    r#"[Cc]lient[_-]?[Ss]ecret\\*"?(?:: ?|=)\\*["']?([A-Za-z0-9][!#-%(-+\--;=?-\[^-z|~]{7,})"#,
    r#"(?:PASSWORD|PASSWD|TOKEN|SECRET)=["']?([A-Za-z0-9][!#-%(-+\--;=?-\[^-z|~]{7,})"#,
];

#[expect(clippy::expect_used, reason = "the patterns are constants, and every test of this module compiles them")]
pub(super) static ANY_SHAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&SHAPES.join("|")).expect("a shape is no pattern"));

/// `place`, or the start of the secret that it falls in: half of one would not be recognized.
pub fn safe_cut(text: &str, place: usize) -> usize {
    let secrets = ANY_SHAPE.find_iter(text).take_while(|found| found.start() < place);
    secrets.last().filter(|found| found.end() > place).map_or(place, |found| found.start())
}
