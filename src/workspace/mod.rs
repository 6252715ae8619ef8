//! Workspaces: one long-lived sandbox for each worktree. `docs/workspaces.md` has the behaviour.
//!
//! A [`Blueprint`] says what one is to be, and its [`Place`] holds what lasts. While it is up, a
//! `supervisor` process keeps the sandbox and its services, and answers on a socket (`control`).
//! The verbs are in `session`, `summary`, `log` and `removal`.

pub mod agent;
mod blueprint;
mod control;
mod instance;
mod log;
pub mod nearest;
mod place;
mod removal;
mod sandbox;
mod services;
mod session;
mod start;
mod summary;
pub mod supervisor;

pub use blueprint::{Blueprint, Source};
pub use control::{Call, Phase, Service, ServiceState, Status};
pub use place::Place;
pub use removal::collect_garbage;
pub use session::Session;
pub use summary::{Summary, summaries};
