//! Boils a line of a log down to what a person would read out.

use rollproof_core::log_line::{LogLine, Severity};
use rollproof_core::text::brief;

use super::symptoms;

/// Go wraps errors from the outside in, so of a long one the end says most.
const HEAD: usize = 110;
const TAIL: usize = 150;
const WORDS_OF_A_KIND: usize = 12;

/// The string that `text` begins with, as far as it goes.
fn string_at(text: &str) -> String {
    let (mut string, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next().filter(|c| *c != '"') {
        string.extend(if c == '\\' {
            chars.next().map(|c| if matches!(c, 'n' | 't') { ' ' } else { c })
        } else {
            Some(c)
        });
    }
    string
}

fn string_after(text: &str, key: &str) -> Option<String> {
    Some(string_at(text.split_once(key)?.1))
}

/// Of a message with fields, in JSON or as klog writes them, the message and its error.
fn without_fields(message: &str) -> String {
    let (title, keys) = match (message.strip_prefix("\"msg\":\""), message.strip_prefix('"')) {
        (Some(rest), _) => (string_at(rest), ["\"error\":\"", "\"err\":\""]),
        (None, Some(rest)) => (string_at(rest), [" err=\"", " message=\""]),
        (None, None) => return message.to_owned(),
    };
    match keys.iter().find_map(|key| string_after(message, key)) {
        Some(detail) if ["Unhandled Error", "Event occurred", "command failed"].contains(&title.as_str()) => detail,
        Some(detail) => format!("{title}: {detail}"),
        None if message.starts_with("\"msg\"") => title,
        None => message.to_owned(),
    }
}

pub fn readable(line: &str) -> String {
    let mut text = without_fields(LogLine::parse(line).message);
    // Go prints some errors as whole structures.
    if let Some((before, dump)) = text.split_once("&errors.StatusError{")
        && let Some(message) = string_after(dump, "Message:\"")
    {
        text = if message.contains("webhook") { message } else { format!("{before}{message}") };
    }
    shortened(&text)
}

pub fn shortened(text: &str) -> String {
    let chars: Vec<char> = brief(text, usize::MAX).replace('`', "'").chars().collect();
    match chars.len().checked_sub(TAIL).filter(|start| *start > HEAD + 20) {
        Some(start) => format!("{} … {}", String::from_iter(&chars[..HEAD]), String::from_iter(&chars[start..])),
        None => String::from_iter(chars),
    }
}

/// Of a process's last lines, the one that says why it ended.
pub fn last_words(lines: &[String]) -> Option<String> {
    let rank = |(place, line): &(usize, &String)| match LogLine::parse(line).severity {
        // What follows the first is its echo.
        Severity::Fatal => (3, usize::MAX - place),
        Severity::Error => (2, *place),
        Severity::Unstated if line.contains("flag provided but not defined") => (2, *place),
        Severity::Unstated | Severity::Warning => (1, *place),
        Severity::Info => (0, *place),
    };
    let telling = lines.iter().enumerate().filter(|(_, line)| !symptoms::is_noise(line));
    telling.max_by_key(rank).filter(|best| rank(best).0 > 0).map(|(_, line)| readable(line))
}

/// Its first words, without those that differ from run to run.
pub fn kind_of(message: &str) -> String {
    let words = message.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.take(WORDS_OF_A_KIND).collect::<Vec<_>>().join(" ")
}
