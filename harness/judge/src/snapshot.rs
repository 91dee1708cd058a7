//! Pins what a test's verdicts and reports say, in `snapshots/MODULE/TEST.txt`. `UPDATE_EXPECT=1` rewrites the files.
//!
//! Each test has its own file, so that tests can run alone, in parallel or in separate processes.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

thread_local! {
    // The test harness gives each test a thread, and names it after the test.
    static PINNED: RefCell<String> = const { RefCell::new(String::new()) };
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// Fails the test unless `text` comes next in its snapshot.
pub fn pin(text: &str) {
    if IS_PAUSED.get() {
        return;
    }
    let (path, is_updating) = (path(), std::env::var("UPDATE_EXPECT").is_ok());
    if is_updating {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    }
    let snapshot = expect_test::expect_file![path];
    PINNED.with_borrow_mut(|pinned| {
        *pinned += &format!("{}\n~~~\n", text.trim_end());
        // Nothing can fail a test once it has ended, so each call compares as far as the test has got.
        if is_updating || !snapshot.data().starts_with(pinned.as_str()) {
            snapshot.assert_eq(pinned);
        }
    });
}

fn path() -> PathBuf {
    let test = std::thread::current().name().expect("a test's thread has a name").replace("::tests::", "::");
    Path::new(env!("CARGO_MANIFEST_DIR")).join("snapshots").join(test.replace("::", "/") + ".txt")
}

/// Nothing is pinned while this lives. For a test that says the same thing for many seeds.
pub struct Paused;

pub fn pause() -> Paused {
    IS_PAUSED.set(true);
    Paused
}

impl Drop for Paused {
    fn drop(&mut self) {
        IS_PAUSED.set(false);
    }
}
