//! Small helpers for words that people read.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};

use crate::dumps::without_dumps;

/// GitHub Actions obeys `::name` at the start of a line. It, Azure Pipelines and TeamCity obey `##…[` anywhere.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and a test of this file compiles it")]
static CI_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(^\s*:)(:)([A-Za-z])|(#)(#)([A-Za-z]*\[)").expect("it is no pattern"));

/// Escapes what a CI runner would take for a command in its log. JSON keeps its meaning.
pub fn without_ci_commands(text: &str) -> Cow<'_, str> {
    CI_COMMAND.replace_all(text, |found: &Captures| {
        let (_, [before, mark, after]) = found.extract();
        format!("{before}\\u00{}{after}", hex::encode(mark))
    })
}

/// Makes text from a user or a cluster safe to print: it cannot move the cursor, recolour the terminal, or command
/// a CI runner.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let is_barred_from_xml = matches!(c, '\u{fffe}' | '\u{ffff}');
        if (c.is_control() && c != '\n' && c != '\t') || reorders_text || is_barred_from_xml {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    if safe.contains("::") || safe.contains("##") { without_ci_commands(&safe).into_owned() } else { safe }
}

/// One line of at most `limit` characters.
pub fn brief(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// An error and its causes on one short line.
pub fn cause(error: &anyhow::Error) -> String {
    brief(&in_full(error), 400)
}

/// An error and its causes. Libraries often repeat a cause in their own message; that is left out.
pub fn in_full(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for part in error.chain().map(|part| without_dumps(&part.to_string())) {
        let part = part.trim_end_matches([':', ' ']).to_owned();
        if !line.contains(&part) {
            line = if line.is_empty() { part } else { format!("{line}: {part}") };
        }
    }
    line
}

/// `16.2s`, `60s`, `15m`: a tenth of a second is as fine as the observers see.
pub fn seconds(duration: Duration) -> String {
    let tenths = (duration.as_millis() + 50) / 100;
    match (tenths / 10, tenths % 10) {
        (0, _) if !duration.is_zero() && duration.as_millis() < 100 => format!("{}ms", duration.as_millis()),
        (whole, 0) if whole >= 120 && whole % 60 == 0 => format!("{}m", whole / 60),
        (whole, 0) => format!("{whole}s"),
        (whole, tenth) => format!("{whole}.{tenth}s"),
    }
}

/// Such as `2027-12-26T09:30:00Z`.
pub fn date(time: std::time::SystemTime) -> String {
    let seconds = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs();
    // humantime cannot write a year beyond 9999.
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + Duration::from_secs(seconds.min(253_402_300_799)))
        .to_string()
}

/// `1 exit`, `2 exits`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The candidate that `given` is most likely a slip for.
pub fn closest<'a>(given: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let given = fold(given);
    let likeness = |candidate: &str| {
        let candidate = fold(candidate);
        let contained = given.len() > 3 && candidate.contains(&given);
        strsim::normalized_damerau_levenshtein(&given, &candidate).max(if contained { 0.7 } else { 0.0 })
    };
    let scored = candidates.iter().map(|candidate| (likeness(candidate), *candidate));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

pub fn suggestion(given: &str, candidates: &[&str]) -> String {
    match closest(given, candidates) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None if candidates.is_empty() => "there is none to choose from; remove it".to_owned(),
        None => format!("use one of: {}", list(candidates)),
    }
}

/// Quotes a word for a POSIX shell, where it needs it.
pub fn shell_word(word: &str) -> String {
    // A NUL is all that it can refuse, and no path or argument has one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// A JSON value as text, with no quotes around a string. So `3` and `"3"` come out the same.
pub fn spelled(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_shown_not_obeyed() {
        assert_eq!(printable("a\u{1b}[2Jb\r"), r"a\u{1b}[2Jb\r");
    }

    #[test]
    fn a_shell_reads_a_quoted_word_back() {
        let shown = ["runs/a-1.2", "runs/to=1.34.3,n=2", "my runs", "it's", ""].map(shell_word);
        assert_eq!(shown, ["runs/a-1.2", "'runs/to=1.34.3,n=2'", "'my runs'", "\"it's\"", "''"]);
    }

    #[test]
    fn durations_read_naturally() {
        let shown = [0, 40, 16_240, 60_000, 900_000].map(|ms| seconds(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "40ms", "16.2s", "60s", "15m"]);
    }

    #[test]
    fn suggests_across_case_styles_and_short_forms() {
        assert_eq!(closest("control_planes", &["workers", "controlPlanes"]), Some("controlPlanes"));
        assert_eq!(closest("scheduler", &["etcd", "kube-scheduler"]), Some("kube-scheduler"));
        assert_eq!(closest("banana", &["workers", "controlPlanes"]), None);
    }

    #[test]
    fn a_ci_runners_commands_stay_text() {
        for (text, shown) in [
            ("a\n \t::error::b", "a\n \t:\\u003aerror::b"),
            ("a ##[error]b ###vso[c] ##teamcity[d]", r"a #\u0023[error]b ##\u0023vso[c] #\u0023teamcity[d]"),
            ("::1 and a::b ## c", "::1 and a::b ## c"),
        ] {
            assert_eq!([printable(text), printable(shown)], [shown; 2]);
        }
        assert_eq!(serde_json::from_str::<String>(&without_ci_commands("\"##[a]\"")).unwrap(), "##[a]");
    }
}
