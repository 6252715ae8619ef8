//! Tests of the real binary on the real kernel that need nothing but Rust.

#[path = "../support/mod.rs"]
pub mod support;

mod images;
mod tools;
