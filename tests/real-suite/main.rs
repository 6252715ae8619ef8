//! Tests with real tools, images and registries. `tests/real` prepares them and runs this.

#[path = "../support/mod.rs"]
pub mod support;

mod images;
mod tools;
