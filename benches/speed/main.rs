//! Times boks beside its peers. `cargo bench` runs every section; `cargo bench -- NAME` runs one.

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod environments;
mod network;
mod pull;
mod start;
mod timing;

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let sections: [(&str, fn()); 4] = [
        ("start", start::report),
        ("pull", pull::report),
        ("environments", environments::report),
        ("network", network::report),
    ];
    for (name, report) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            report();
        }
    }
}
