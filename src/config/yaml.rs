//! Reading `.boksrc` and templates, with the line of each mistake.

use std::path::Path;

use super::mistake;
use crate::error::{Error, Result};

/// An empty file gives the default. `file` is only for naming in errors.
pub fn from_yaml<T: Default + serde::de::DeserializeOwned>(file: &Path, text: &str) -> Result<T> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        // A key with nothing after it is an empty string, list or mapping.
        null_as_string: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: 16,
            max_nodes: 100_000,
            max_total_scalar_bytes: 2 << 20,
        },
    };
    match serde_saphyr::from_str_with_options::<Option<T>>(text, options) {
        Ok(value) => Ok(value.unwrap_or_default()),
        Err(error) => {
            let line = error.location().map(|place| place.line() as usize);
            mistake::at(file, line, cause(error.original_error()))
        }
    }
}

fn cause(error: &serde_saphyr::Error) -> Error {
    match error {
        serde_saphyr::Error::SerdeUnknownField { field, .. }
            if field == "image" || field == "command" =>
        {
            Error::new(format!("a project cannot set `{field}`"))
                .hint("what a tool runs is up to each user's boks.toml")
        }
        serde_saphyr::Error::SerdeUnknownField {
            field, expected, ..
        } => mistake::unknown_key(field, expected),
        _ => {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let message = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            match message {
                _ if error.budget_breach().is_some() => {
                    Error::new("it is too large or too deeply nested")
                }
                "expected sequence start" => Error::new("expected a list, such as [a, b]"),
                "expected mapping start" => {
                    Error::new("expected keys and values, such as { key: value }")
                }
                "invalid u8" => Error::new("expected a number from 0 to 255"),
                "unexpected character: `@'" => {
                    Error::new(message).hint("put a value that starts with @ in quotes")
                }
                _ => Error::new(message),
            }
        }
    }
}
