//! Pins the wording of errors in `snapshots/`. Run the tests with `UPDATE_EXPECT=1` to rewrite the files.

/// What one table of bad inputs prints.
#[derive(Default)]
pub struct Snapshot(Vec<String>);

impl Snapshot {
    /// `shown` must be a single error that has `expected` in it, so that a rewrite cannot lose the point of the case.
    #[track_caller]
    pub fn add(&mut self, input: &str, shown: &str, expected: &str) {
        assert!(shown.contains(expected) && shown.matches("error: ").count() == 1, "{input}: {shown}");
        let heading: String = input.lines().map(|line| format!("### {line}\n")).collect();
        self.0.push(format!("{heading}{shown}\n"));
    }

    #[track_caller]
    pub fn assert_matches(self, name: &str) {
        // Messages show relative paths as absolute ones.
        let working_folder = std::env::current_dir().unwrap();
        let text = self.0.join("\n").replace(&format!("{}/", working_folder.display()), "$PWD/");
        expect_test::expect_file![format!("{}/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"))].assert_eq(&text);
    }
}
