//! The log of a workspace: its commands' output and the supervisor's notes, with no secret in it.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use super::{Call, Place};
use crate::backend::output;
use crate::ui;

/// The log then moves aside, and replaces the one before it.
const LARGEST: u64 = 8 << 20;
const LONGEST_LINE: u64 = 64 << 10;
const LINES_KEPT: usize = 40;

pub struct Log {
    path: PathBuf,
    /// The longest first, in case one holds another.
    secrets: Vec<String>,
    latest: Mutex<(File, VecDeque<String>)>,
}

/// The older part of the log at `path`.
fn older(path: &Path) -> PathBuf {
    path.with_extension("old")
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

impl Log {
    pub fn open(path: PathBuf, secrets: impl Iterator<Item = String>) -> io::Result<Self> {
        // The log goes line by line, and so must a secret that has several.
        let lines = secrets.flat_map(|secret| secret.lines().map(String::from).collect::<Vec<_>>());
        let mut secrets: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self {
            latest: Mutex::new((append_to(&path)?, VecDeque::new())),
            path,
            secrets,
        })
    }

    /// Gives the text as it was logged.
    pub fn write(&self, source: &str, text: &str) -> String {
        let redact = |text: String| {
            let secrets = self.secrets.iter();
            secrets.fold(text, |text, secret| text.replace(secret, "[secret]"))
        };
        // A secret may hold a control character, or be split by one, as in grep's colours.
        let text = redact(without_colours(&redact(text.into())));
        let text = ui::printable_line(&text.replace('\t', "    "));
        let line = format!("[{source}] {text}");
        let (file, latest) = &mut *self.latest.lock().expect("nothing here panics");
        if file.metadata().is_ok_and(|meta| meta.len() > LARGEST)
            && let Ok(next) =
                fs::rename(&self.path, older(&self.path)).and_then(|()| append_to(&self.path))
        {
            *file = next;
        }
        // A full disk must not stop the services.
        let _ = file.write_all(
            format!(
                "{} {line}\n",
                humantime::format_rfc3339_seconds(SystemTime::now())
            )
            .as_bytes(),
        );
        if latest.len() == LINES_KEPT {
            latest.pop_front();
        }
        latest.push_back(line);
        text
    }

    pub fn note(&self, text: impl std::fmt::Display) {
        self.write("boks", &text.to_string());
    }

    /// The last lines of this supervisor's.
    pub fn tail(&self) -> String {
        let (_, latest) = &mut *self.latest.lock().expect("nothing here panics");
        latest.make_contiguous().join("\n")
    }

    /// A pipe whose lines are logged and then given to `echo`, by a thread that ends with it.
    pub fn pipe(
        self: &Arc<Self>,
        source: String,
        echo: fn(String),
    ) -> io::Result<(PipeWriter, JoinHandle<()>)> {
        let ((reader, writer), log) = (io::pipe()?, self.clone());
        let copy = move || {
            for line in output::lines(reader, LONGEST_LINE) {
                echo(log.write(&source, &line));
            }
        };
        Ok((writer, std::thread::Builder::new().spawn(copy)?))
    }
}

impl Place {
    /// Copies the log to `out`. With `follow` that goes on while the workspace is up.
    pub fn show_log(&self, follow: bool, out: &mut impl Write) -> io::Result<()> {
        if let Ok(mut older) = File::open(older(&self.log())) {
            io::copy(&mut older, out)?;
        }
        let Ok(mut file) = File::open(self.log()) else {
            return Ok(());
        };
        loop {
            let goes_on = follow && matches!(Call::to(self), Ok(Some(_)));
            let next = File::open(self.log()).ok().filter(|next| {
                next.metadata().ok().map(|meta| meta.ino())
                    != file.metadata().ok().map(|meta| meta.ino())
            });
            io::copy(&mut file, out)?;
            out.flush()?;
            match next {
                Some(next) => file = next,
                None if goes_on => std::thread::sleep(Duration::from_millis(200)),
                None => return Ok(()),
            }
        }
    }
}

fn without_colours(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}
