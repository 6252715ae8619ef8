//! `boks.toml` and `.boksrc` as types.

pub mod devcontainer;
pub mod dotenv;
pub mod entry;
pub mod file;
pub mod images;
pub mod mistake;
pub mod project;
#[cfg(test)]
mod schema;
pub mod spec;
pub mod toml;
pub mod user;
pub mod values;
pub mod workspace;
pub mod worktrees;
pub mod yaml;
