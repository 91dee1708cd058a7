//! Results go to standard output, as text or as JSON. All else goes to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use clap::{Args, ValueEnum};
use serde::Serialize;

use rollproof_core::text::{printable, without_ci_commands};

/// Why a result did not reach standard output.
static LOST: OnceLock<String> = OnceLock::new();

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
                Err(error) => note_written(Err(error.into())),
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
    note_written(writeln!(io::stdout(), "{}", without_ci_commands(&text.to_string())));
}

/// A reader that has gone has all that it wanted. Any other error is kept for [`all_written`].
pub fn note_written(written: io::Result<()>) {
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        LOST.get_or_init(|| error.to_string());
    }
}

pub fn all_written() -> anyhow::Result<()> {
    note_written(io::stdout().flush());
    LOST.get().map_or(Ok(()), |why| Err(anyhow::anyhow!("cannot write to standard output: {why}")))
}

pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}
