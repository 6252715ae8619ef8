//! Times boks beside its peers. `cargo bench` runs every section; `cargo bench -- NAME` runs one.

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod bubblewrap;
mod chart;
mod environments;
mod network;
mod order;
mod pull;
mod running;
mod scale;
mod start;
mod timing;
mod workspaces;

use std::os::unix::process::CommandExt;
use std::process::Command;

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    if std::env::var_os("BOKS_TEST_REGISTRY").is_none() {
        // The script installs the peers, serves the images and comes back here.
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real"));
        panic!("{}", script.arg("bench").args(&wanted).exec());
    }
    if wanted == ["order"] {
        return order::write();
    }
    let sections: [(&str, fn()); _] = [
        ("start", start::report),
        ("running", running::report),
        ("scale", scale::report),
        ("pull", pull::report),
        ("environments", environments::report),
        ("network", network::report),
        ("workspaces", workspaces::report),
    ];
    for (name, report) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            report();
        }
    }
}
