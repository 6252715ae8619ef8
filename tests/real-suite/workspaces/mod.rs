//! Workspaces with real services.

mod databases;
