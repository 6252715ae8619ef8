//! What the user sees of a pull: a bar on a terminal, and otherwise one line.

use std::io::{IsTerminal, Read};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ui::{self, Verbosity};

/// It starts no thread, and is wiped when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(name: &str, total_bytes: u64) -> Self {
        if !ui::shows(Verbosity::Normal) || !std::io::stderr().is_terminal() {
            ui::notice(format_args!("pulling {name}"));
            return Self(ProgressBar::hidden());
        }
        let template = "boks: pulling {msg} {wide_bar} {bytes}/{total_bytes}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(total_bytes)
            .with_style(style)
            .with_message(ui::printable_line(name))
            .with_finish(ProgressFinish::AndClear);
        bar.tick();
        Self(bar)
    }

    pub fn watch<R: Read>(&self, download: R) -> impl Read + use<R> {
        self.0.wrap_read(download)
    }

    /// Counts what needed no download.
    pub fn skip(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}
