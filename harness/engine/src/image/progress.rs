//! Tells the user about slow work: one log line each, and a bar on a terminal.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Clone)]
pub struct DownloadBars {
    bars: MultiProgress,
}

impl DownloadBars {
    pub fn new(bars: MultiProgress) -> Self {
        Self { bars }
    }

    /// For work that is measured in bytes. The bar goes when it is dropped.
    pub fn bar(&self, message: String) -> ProgressBar {
        self.show(message, "{spinner} {msg} [{bar:24}] {bytes}/{total_bytes} {bytes_per_sec}")
    }

    /// For work of unknown length. The spinner goes when it is dropped.
    pub fn spinner(&self, message: String) -> ProgressBar {
        self.show(message, "{spinner} {msg} {elapsed}")
    }

    fn show(&self, message: String, template: &str) -> ProgressBar {
        tracing::info!("{message}");
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = self.bars.add(ProgressBar::no_length());
        let bar = bar.with_style(style.progress_chars("=> ")).with_message(message);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        bar.with_finish(ProgressFinish::AndClear)
    }
}
