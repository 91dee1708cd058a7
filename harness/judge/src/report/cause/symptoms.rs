//! What is known of messages beforehand. The table is `symptoms.yaml`.

use std::sync::LazyLock;

use serde::Deserialize;

use rollproof_core::value::Pattern;
use rollproof_core::yaml;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    noise: Vec<Pattern>,
    telling: Vec<Pattern>,
    advice: Vec<Advice>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Advice {
    when: Vec<Pattern>,
    say: String,
}

const TEXT: &str = include_str!("symptoms.yaml");

// The text is fixed when the program is built, and a test proves that it parses.
static TABLE: LazyLock<Table> = LazyLock::new(|| yaml::from_str(TEXT).unwrap_or_default());

/// Sound clusters print it too.
pub fn is_noise(line: &str) -> bool {
    TABLE.noise.iter().any(|pattern| pattern.is_in(line)) && reason_in(line).is_none()
}

/// The words in which it names a reason, and not only a failure.
pub fn reason_in(line: &str) -> Option<&str> {
    TABLE.telling.iter().find_map(|pattern| pattern.find(line))
}

pub fn advice(cause: &str) -> Option<&'static str> {
    let fits = |advice: &&Advice| advice.when.iter().all(|pattern| pattern.is_in(cause));
    TABLE.advice.iter().find(fits).map(|advice| advice.say.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_parses_and_a_reason_outweighs_noise() {
        yaml::from_str::<Table>(TEXT).unwrap();
        assert!(is_noise(r#""msg":"rejected connection on client endpoint","error":"EOF""#));
        assert!(!is_noise(
            r#""msg":"rejected connection on peer endpoint","error":"remote error: tls: bad certificate""#
        ));
    }
}
