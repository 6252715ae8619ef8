//! What the test suites and the benchmarks share.

pub mod fixture;
pub mod oci;
pub mod registry;
pub mod session;
pub mod workspace;

pub use fixture::{Fixture, Outcome, Run};
pub use session::{Session, eventually};
pub use workspace::Workspaces;
