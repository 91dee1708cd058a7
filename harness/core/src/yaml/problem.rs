//! A mistake in a file, and how it is shown.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::text::printable;

/// Characters kept on each side of a mistake. The renderer trims by width, and some characters have none.
const CONTEXT: usize = 200;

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
    pub is_about_absence: bool,
}

impl Problem {
    pub fn new(at: Position, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { at, message: message.into(), help: help.into(), is_about_absence: false }
    }

    pub fn absence(at: Position, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { is_about_absence: true, ..Self::new(at, message, help) }
    }

    /// `file:line:column: message`, then the line itself and the help.
    pub fn render(&self, file: &str, text: &str) -> String {
        let Position { line, column } = self.at;
        let mut shown = match line {
            0 => format!("{file}: {}", self.message),
            _ => format!("{file}:{line}:{column}: {}", self.message),
        };
        let source = line.checked_sub(1).and_then(|index| text.lines().nth(index));
        if let Some(source) = source {
            shown += &format!("\n{}", excerpt(source, self.at));
        }
        if !self.help.is_empty() {
            shown += &format!("\n  help: {}", self.help);
        }
        printable(&shown)
    }
}

fn excerpt(line: &str, at: Position) -> String {
    let split = line.char_indices().nth(at.column.saturating_sub(1)).map_or(line.len(), |(index, _)| index);
    let (before, after) = line.split_at(split);
    // Escaped before it is drawn, so that the caret stays under its character.
    let before = printable(&before.chars().skip(before.chars().count().saturating_sub(CONTEXT)).collect::<String>());
    let after = printable(&after.chars().take(CONTEXT).collect::<String>());
    let caret = AnnotationKind::Primary.span(before.len()..before.len());
    let snippet = Snippet::source(format!("{before}{after}\n")).line_start(at.line).annotation(caret);
    Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, line: usize, column: usize) -> String {
        Problem::new(Position { line, column }, "wrong", "mend it").render("s.yaml", text)
    }

    #[test]
    fn shows_the_place_the_line_and_the_help() {
        assert_eq!(shown("a: 1\né: x\n", 2, 4), "s.yaml:2:4: wrong\n  |\n2 | é: x\n  |    ^\n  help: mend it");
        assert_eq!(shown("a: 1\n", 0, 0), "s.yaml: wrong\n  help: mend it");
        assert_eq!(shown("a: 1\n", 9, 1), "s.yaml:9:1: wrong\n  help: mend it");
    }

    #[test]
    fn the_caret_allows_for_an_escaped_character() {
        assert!(shown("\u{1b}: x", 1, 4).contains("1 | \\u{1b}: x\n  |         ^"));
    }

    #[test]
    fn any_place_in_any_line_gives_a_short_text() {
        for piece in ["", "a", " ", "\t", "é", "漢", "\u{301}", "\u{200d}", "\u{1b}", "\u{a0}", "\u{3000}", "\t漢 a"]
        {
            for length in [1, 30, 150, 5000] {
                for column in [0, 1, 2, 31, 75, 140, 152, 2500, 5001, usize::MAX] {
                    for end in ["\n", "x: 漢"] {
                        let shown = shown(&(piece.repeat(length) + end), 1, column);
                        assert!(shown.len() < 2000 && !shown.contains('\u{1b}'), "{piece:?} {length} {column}");
                    }
                }
            }
        }
    }
}
