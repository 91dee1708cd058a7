//! Tables, lists and cells.

use serde_json::Value;

pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        let cells =
            cells.map(|cell| if cell.is_empty() { " ".into() } else { format!(" {} ", cell.replace('|', "\\|")) });
        format!("|{}|\n", cells.join("|"))
    };
    line(heading.map(String::from)) + &"|---".repeat(N) + "|\n" + &rows.into_iter().map(line).collect::<String>()
}

pub fn code_list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(words.into_iter().map(|word| format!("`{}`", word.as_ref()))).join(", ")
}

pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// A string without its quotes, or else JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
