//! The built-in scenarios as tests. `rollproof test` takes libtest's arguments, so this only passes them on.

use std::os::unix::process::CommandExt;
use std::process::Command;

fn main() -> std::io::Result<()> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rollproof"));
    command.arg("test").args(std::env::args_os().skip(1));
    Err(command
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
        .env("ROLLPROOF_TEST_MAY_BE_EMPTY", "1")
        .exec())
}
