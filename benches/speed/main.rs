//! Times boks beside its peers. `cargo bench` runs every section; `cargo bench -- NAME` runs one.

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod pull;

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let sections: [(&str, fn()); 1] = [("pull", pull::report)];
    for (name, report) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            report();
        }
    }
}
