//! Workspaces with real services.

mod agents;
mod databases;
mod dockerfile;
