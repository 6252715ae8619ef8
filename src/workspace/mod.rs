//! Workspaces: one long-lived sandbox for each worktree. `docs/workspaces.md` has the behaviour.
//!
//! A [`Blueprint`] says what one is to be, and its [`Place`] holds what lasts. While it is up, a
//! `supervisor` process keeps the sandbox and its services, and answers on a socket (`control`).
//! The verbs are in `lifecycle`.

pub mod agent;
mod blueprint;
mod control;
mod instance;
mod lifecycle;
mod log;
mod place;
mod sandbox;
mod services;
pub mod supervisor;

pub use blueprint::{Blueprint, Source};
pub use control::{Call, Phase, Service, ServiceState, Status};
pub use lifecycle::{Session, Summary, collect_garbage};
pub use place::Place;
