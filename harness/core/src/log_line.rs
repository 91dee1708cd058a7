//! Takes a line of a log apart: klog's, etcd's JSON and capnslog, or any other.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Enough to tell two messages apart, and short of the lists that some end with.
const SHAPE_WORDS: usize = 40;
/// Other formats name their level within this many words.
const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    /// The line names none.
    Unstated,
    Warning,
    Error,
    Fatal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogLine<'a> {
    pub severity: Severity,
    /// The place in the program that printed it, if it says.
    pub source: &'a str,
    /// Without its time, level and source. Of a line in JSON, the fields from `msg` on.
    pub message: &'a str,
}

impl<'a> LogLine<'a> {
    pub fn parse(line: &'a str) -> Self {
        Self::klog(line)
            .or_else(|| Self::json(line))
            .or_else(|| Self::capnslog(line))
            .unwrap_or_else(|| Self::other(line))
    }

    /// `E1231 11:10:42.298569      20 controller.go:131] message`
    fn klog(line: &'a str) -> Option<Self> {
        let severity = Severity::of_letter(line.get(..1)?)?;
        line.get(1..5).filter(|date| date.bytes().all(|byte| byte.is_ascii_digit()))?;
        let (header, message) = line.split_once("] ")?;
        Some(Self { severity, source: header.rsplit(' ').next()?, message })
    }

    /// `{"level":"warn","ts":"…","caller":"embed/config.go:689","msg":"message"}`
    fn json(line: &'a str) -> Option<Self> {
        let field = |key: &str| line.strip_prefix('{')?.split_once(key)?.1.split('"').next();
        let severity = Severity::of_word(field("\"level\":\"")?)?;
        let message = line.find("\"msg\":").and_then(|start| line.get(start..)).unwrap_or(line);
        Some(Self { severity, source: field("\"caller\":\"").unwrap_or_default(), message })
    }

    /// `2020-01-02 03:04:05.678901 W | etcdserver: message`
    fn capnslog(line: &'a str) -> Option<Self> {
        let (header, message) = line.split_once(" | ").filter(|(header, _)| header.len() < 32)?;
        Some(Self { severity: Severity::of_letter(header.rsplit(' ').next()?)?, source: "", message })
    }

    fn other(line: &'a str) -> Self {
        if line.starts_with("panic: ") || line.starts_with("fatal error: ") {
            return Self { severity: Severity::Fatal, source: "", message: line };
        }
        let mut rest = line;
        for _ in 0..HEADER_WORDS {
            let Some((word, after)) = rest.trim_start().split_once(' ') else { break };
            let level = word.strip_prefix("level=").unwrap_or(word).trim_matches(['[', ']', ':']);
            // In the middle of a sentence, `error` is only a word.
            let is_marked = level.len() < word.len() || !word.contains(|c: char| c.is_ascii_lowercase());
            if let Some(severity) = Severity::of_word(level).filter(|_| is_marked) {
                return Self { severity, source: "", message: after.trim_start() };
            }
            if !word.contains(|c: char| c.is_ascii_digit()) {
                break;
            }
            rest = after;
        }
        Self { severity: Severity::Unstated, source: "", message: line }
    }
}

/// Equal for messages that differ only in times, addresses, ids and other words with digits.
pub fn shape(message: &str) -> u64 {
    let words = message.split(|c: char| !c.is_alphanumeric());
    let mut hasher = DefaultHasher::new();
    for word in words.filter(|word| word.len() > 2 && word.chars().all(char::is_alphabetic)).take(SHAPE_WORDS) {
        word.hash(&mut hasher);
    }
    hasher.finish()
}

impl Severity {
    fn of_letter(letter: &str) -> Option<Self> {
        Some(match letter {
            "D" | "I" | "N" => Self::Info,
            "W" => Self::Warning,
            "E" => Self::Error,
            "C" | "F" => Self::Fatal,
            _ => return None,
        })
    }

    fn of_word(word: &str) -> Option<Self> {
        Some(match &*word.to_ascii_lowercase() {
            "trace" | "debug" | "info" | "note" | "notice" => Self::Info,
            "warn" | "warning" => Self::Warning,
            "error" | "alert" => Self::Error,
            "fatal" | "panic" | "dpanic" => Self::Fatal,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Severity::*;
    use super::*;

    #[test]
    fn each_format_gives_its_severity_source_and_message() {
        for (line, severity, source, message) in [
            ("E1231 11:10:42.298569      20 run.go:72] it broke", Error, "run.go:72", "it broke"),
            (r#"{"level":"warn","ts":"1","caller":"a/b.go:6","msg":"slow"}"#, Warning, "a/b.go:6", r#""msg":"slow"}"#),
            ("2020-01-02 03:04:05.678901 C | etcdmain: no disk", Fatal, "", "etcdmain: no disk"),
            ("2026-01-02T03:04:05.6Z [ERROR] core: sealed", Error, "", "core: sealed"),
            ("time=\"2026-01-02T03:04:05Z\" level=warning msg=late", Warning, "", "msg=late"),
            ("raft2020/01/02 03:04:05 INFO: 8e9 became leader", Info, "", "8e9 became leader"),
            ("Error: unknown flag: --x", Error, "", "unknown flag: --x"),
            ("panic: removed all voters", Fatal, "", "panic: removed all voters"),
            ("error is only a word", Unstated, "", "error is only a word"),
            ("É", Unstated, "", "É"),
        ] {
            assert_eq!(LogLine::parse(line), LogLine { severity, source, message });
        }
    }

    #[test]
    fn a_shape_leaves_out_what_has_digits() {
        assert_eq!(
            shape("dial 10.0.0.1:2379 for pod-7f9x2: refused"),
            shape("dial 10.0.0.2:2379 for pod-0aa31: refused")
        );
        assert_ne!(shape("dial 10.0.0.1:2379: refused"), shape("dial 10.0.0.1:2379: timeout"));
    }
}
