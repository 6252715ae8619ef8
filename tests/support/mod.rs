//! What the test suites and the benchmarks share.

pub mod fixture;
pub mod oci;
pub mod registry;

pub use fixture::{Fixture, Outcome, Run};
