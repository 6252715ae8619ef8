//! Workspaces, on an image whose shell is the probe.

mod devcontainer;
mod dockerfile;
mod lifecycle;
mod services;
mod visits;
