//! Workspaces, on an image whose shell is the probe.

mod devcontainer;
mod lifecycle;
mod services;
mod visits;
