//! boks runs a command-line tool from an OCI image as if it were installed, but sandboxed.
//!
//! The library exists for the binary, its tests and its fuzzers; it has no stable interface.
//! `docs/architecture.md` explains how the modules fit together.

pub mod backend;
pub mod build;
pub mod cli;
pub mod config;
pub mod dirs;
pub mod engine;
pub mod error;
pub mod grants;
pub mod host_programs;
pub mod image;
pub mod memo;
pub mod net;
pub mod origin;
#[cfg(target_os = "linux")]
pub mod overlap;
pub mod own_files;
pub mod plan;
pub mod policy;
pub mod repo;
pub mod run;
pub mod small_file;
pub mod store;
pub mod symlinks;
pub mod sys;
pub mod terminal;
pub mod tools;
pub mod ui;
pub mod workspace;
