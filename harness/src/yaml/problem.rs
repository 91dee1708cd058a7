//! A mistake in a file, and how it is shown.

use crate::text::printable;

/// Counted from 1. The default stands for no place in particular.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub at: Position,
    pub message: String,
    pub help: String,
    /// It complains that something is not there, which may only be because that part could not be read.
    pub rests_on_absence: bool,
}

impl Problem {
    pub fn new(at: Position, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { at, message: message.into(), help: help.into(), rests_on_absence: false }
    }

    pub fn absence(at: Position, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { rests_on_absence: true, ..Self::new(at, message, help) }
    }

    /// `file:line:column: message`, then the line itself and the help.
    pub fn render(&self, file: &str, text: &str) -> String {
        let Position { line, column } = self.at;
        let mut shown = match line {
            0 => format!("{file}: {}", self.message),
            _ => format!("{file}:{line}:{column}: {}", self.message),
        };
        let source = line.checked_sub(1).and_then(|index| text.lines().nth(index));
        if let Some(source) = source.filter(|source| source.len() <= 200) {
            shown += &format!("\n{line:>5} | {source}\n      | {}^", " ".repeat(column.saturating_sub(1)));
        }
        if !self.help.is_empty() {
            shown += &format!("\n  help: {}", self.help);
        }
        printable(&shown)
    }
}
