//! `boks.toml` and `.boksrc` as types.

pub mod entry;
pub mod file;
pub mod images;
pub mod mistake;
#[cfg(test)]
mod schema;
pub mod spec;
pub mod user;
pub mod values;
