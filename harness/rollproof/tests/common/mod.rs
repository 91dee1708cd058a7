//! Runs the `rollproof` binary as a user would.

use std::process::{Command, Output};

pub fn rollproof(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rollproof"));
    command.args(arguments);
    command
}

pub fn without_engine(arguments: &[&str]) -> Command {
    let mut command = rollproof(arguments);
    command.env("DOCKER_HOST", concat!("unix://", env!("CARGO_TARGET_TMPDIR"), "/no-engine.sock"));
    command
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

/// Asserts the exit code, and returns all that was printed.
#[track_caller]
pub fn exits(code: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", printed(&output));
    printed(&output)
}
