//! `boks.toml` and `.boksrc` as types.

pub mod images;
