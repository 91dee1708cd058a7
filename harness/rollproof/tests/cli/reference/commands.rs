//! The page of commands and flags, from `--help`.

use indexmap::IndexMap;

use super::markdown::{code_list, one_line, table};
use super::output;

/// Flags that say nothing about rollproof. All but the first come with libtest's options.
const UNLISTED_FLAGS: [&str; 7] = ["-h,", "--test", "--bench", "--nocapture", "--show-output", "-Z", "--color"];

/// The name and the text of each entry under one of the `headings` of a help message.
fn help_entries(help: &str, headings: &[&str]) -> Vec<(String, String)> {
    let mut entries = Vec::<(String, String)>::new();
    for heading in headings {
        let lines = help.lines().skip_while(|line| line != heading).skip(1);
        for line in lines.take_while(|line| line.starts_with(' ')) {
            let (name, text) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
            match entries.last_mut() {
                Some((_, earlier)) if line.starts_with("        ") => *earlier = one_line(&format!("{earlier} {line}")),
                _ => entries.push((name.into(), one_line(text))),
            }
        }
    }
    entries
}

/// An argument that at least this many commands take is listed once, at the top.
const SHARED_BY: usize = 4;

pub fn commands() -> String {
    let arguments_of = |command: &str| {
        let mut entries = help_entries(&output(&[command, "-h"]), &["Arguments:", "Options:"]);
        entries.retain(|(flag, _)| !UNLISTED_FLAGS.iter().any(|unlisted| flag.split(' ').next() == Some(unlisted)));
        Vec::from_iter(entries.into_iter().map(|(flag, text)| [format!("`{flag}`"), text]))
    };
    let commands = help_entries(&output(&["-h"]), &["Commands:"]).into_iter().filter(|(name, _)| name != "help");
    let commands = Vec::from_iter(commands.map(|(name, about)| (arguments_of(&name), name, about)));

    let mut shared = IndexMap::<_, Vec<_>>::new();
    for (arguments, name, _) in &commands {
        arguments.iter().for_each(|argument| shared.entry(argument).or_default().push(name));
    }
    shared.retain(|_, takers| takers.len() >= SHARED_BY);
    let rows = shared.iter().map(|([flag, text], takers)| [flag.clone(), text.clone(), code_list(takers)]);
    let mut page = format!(
        "# Commands\n\n[Results](results.md) has the exit codes and the output formats. Several commands share these \
         arguments.\n\n{}",
        table(["argument", "meaning", "commands"], rows)
    );
    for (arguments, name, about) in &commands {
        page += &format!("\n## `{name}`\n\n{about}.\n");
        let particular = Vec::from_iter(arguments.iter().filter(|argument| !shared.contains_key(argument)).cloned());
        if !particular.is_empty() {
            page += &format!("\n{}", table(["argument", "meaning"], particular));
        }
    }
    page
}
