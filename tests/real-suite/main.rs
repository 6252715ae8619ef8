//! Tests with real tools, images and registries. `tests/real` prepares them and runs this.

#[path = "../support/mod.rs"]
pub mod support;

mod backends;
mod environments;
mod images;
mod network;
mod sandbox;
mod tools;
mod workspaces;
