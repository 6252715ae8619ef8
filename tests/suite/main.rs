//! Tests of the real binary on the real kernel that need nothing but Rust.

#[path = "../support/mod.rs"]
pub mod support;

mod backends;
mod environments;
mod images;
mod network;
mod sandbox;
mod tools;
mod workspaces;
