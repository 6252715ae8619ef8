//! The ways into and out of a private network.

use crate::origin::Sourced;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Links {}

impl Links {
    /// For `--explain`, a line each.
    pub fn describe(&self) -> Vec<Sourced<String>> {
        Vec::new()
    }
}
