//! Reading `boks.toml` as its author meant it, with the line of each mistake.

use std::mem;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::entry::Entry;
use super::images::Registry;
use super::{file, mistake};
use crate::error::Result;

/// `file` is only for naming in errors.
pub fn from_toml<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T> {
    let parsed = tree(text).and_then(|tree| T::deserialize(toml::Deserializer::from(tree)));
    parsed.or_else(|error| {
        let line = error
            .span()
            .map(|span| file::line_at(text.as_bytes(), span.start));
        let mut cause = mistake::from_serde(error.message());
        if error.message().contains("dotted key") {
            cause = cause.hint("put a name that holds a dot in quotes");
        }
        mistake::at(file, line, cause)
    })
}

/// The line of the deepest of `keys` that the file has, for mistakes that show only later.
pub fn line_of(text: &str, keys: &[&str]) -> Option<usize> {
    let tree = tree(text).ok()?;
    let (mut table, mut offset) = (Some(tree.get_ref()), None);
    for key in keys {
        let Some((key, value)) = table.and_then(|table| table.get_key_value(*key)) else {
            break;
        };
        (table, offset) = (value.get_ref().as_table(), Some(key.span().start));
    }
    offset.map(|offset| file::line_at(text.as_bytes(), offset))
}

fn tree(text: &str) -> Result<Spanned<DeTable<'_>>, toml::de::Error> {
    let mut root = DeTable::parse(text)?;
    for (section, value) in root.get_mut().iter_mut() {
        keep_spelling(value, text);
        match (section.get_ref().as_ref(), value.get_mut()) {
            ("tools", DeValue::Table(named)) => join_names::<Entry>(named, text),
            ("registries", DeValue::Table(named)) => join_names::<Registry>(named, text),
            _ => {}
        }
    }
    Ok(root)
}

/// Turns numbers and dates into the text that was written, so that `3.10` does not become `3.1`.
fn keep_spelling<'a>(value: &mut Spanned<DeValue<'a>>, text: &'a str) {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => table
            .iter_mut()
            .for_each(|(_, value)| keep_spelling(value, text)),
        DeValue::Array(list) => list.iter_mut().for_each(|value| keep_spelling(value, text)),
        DeValue::String(_) | DeValue::Boolean(_) => {}
        scalar => *scalar = DeValue::String(text[span].into()),
    }
}

/// Undoes TOML's nesting of an unquoted name such as `python-3.9`, in a table of `T`s by name.
fn join_names<T: Default + Serialize>(named: &mut DeTable<'_>, text: &str) {
    let fields = serde_json::to_value(T::default()).unwrap_or_default();
    let fields = fields
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let fields: Vec<_> = fields.map(String::as_str).collect();
    // What follows a dot is more of the name, unless it is a key or looks like a slip for one.
    let continues_name = |key: &Spanned<DeString<'_>>| {
        text[..key.span().start].ends_with('.')
            && mistake::nearest(key.get_ref(), fields.iter().copied()).is_none()
    };
    let mut pending: Vec<_> = mem::take(named).into_iter().collect();
    while let Some((name, mut value)) = pending.pop() {
        if let DeValue::Table(table) = value.get_mut()
            && table.keys().any(continues_name)
        {
            for (key, value) in mem::take(table) {
                if continues_name(&key) {
                    let joined = format!("{}.{}", name.get_ref(), key.get_ref());
                    pending.push((Spanned::new(key.span(), joined.into()), value));
                } else {
                    table.insert(key, value);
                }
            }
            if table.is_empty() {
                continue;
            }
        }
        named.insert(name, value);
    }
}
