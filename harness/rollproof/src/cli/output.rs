//! Results go to standard output, as text or as JSON. All else goes to standard error.

use std::fmt::Display;
use std::io::Write;

use clap::{Args, ValueEnum};
use serde::Serialize;

use rollproof_core::text::printable;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// How to print the result; JSON is one object a line
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub fn show<T: Display>(self, value: &impl Serialize, text: impl FnOnce() -> T) {
        match self.format {
            Format::Text => say(text()),
            Format::Json => match serde_json::to_string(value) {
                Ok(line) => say(line),
                Err(error) => note(format!("error: cannot write the result as JSON: {error}")),
            },
        }
    }

    /// For what has no text, or has been told already.
    pub fn show_json(self, value: &impl Serialize) {
        if self.format == Format::Json {
            self.show(value, String::new);
        }
    }
}

/// `println!` panics when the reader has gone, as with `| head`.
pub fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&text.to_string()));
}
