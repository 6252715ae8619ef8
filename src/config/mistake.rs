//! How a mistake in a file is reported. The line itself is never shown: it may hold a secret.

use std::path::Path;

use crate::error::{Context, Error, Result};

/// Puts the file and the line in front of `cause`.
pub fn at<T>(file: &Path, line: Option<usize>, cause: Error) -> Result<T> {
    Err(cause).context(|| match line {
        Some(line) => format!("cannot use {}, line {line}", file.display()),
        None => format!("cannot use {}", file.display()),
    })
}

/// Rewords one of serde's complaints, adding the nearest valid key where it is about a key.
pub fn from_serde(message: &str) -> Error {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return Error::new(message);
    };
    if let Some(key) = found.strip_prefix("unknown field ") {
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        return unknown_key(key.trim_matches('`'), &known);
    }
    // serde would quote a value of the wrong type.
    Error::new(match expected {
        _ if !found.starts_with("invalid type") => message.to_owned(),
        "a sequence" => "expected a list".to_owned(),
        "a boolean" => "expected true or false, without quotes".to_owned(),
        _ if expected == "a map" || expected.starts_with("struct ") => {
            "expected a table".to_owned()
        }
        _ => format!("expected {expected}"),
    })
}

pub fn unknown_key(key: &str, known: &[&str]) -> Error {
    let error = Error::new(format!("unknown key `{key}`"));
    match nearest(key, known.iter().copied()) {
        Some(nearest) => error.hint(format!("did you mean `{nearest}`?")),
        None => error.hint(format!("the keys here are {}", known.join(", "))),
    }
}

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&word, known), known))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}
