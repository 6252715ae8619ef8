//! Prepares at build time what would otherwise cost time on every start.

#[cfg(target_os = "linux")]
mod compact;
#[cfg(target_os = "linux")]
#[path = "../src/backend/profile.rs"]
mod profile;
#[cfg(target_os = "linux")]
mod profiles;
#[cfg(target_os = "linux")]
mod static_link;

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

fn main() {
    let mut sources = DefaultHasher::new();
    hash_tree(Path::new("src"), &mut sources);
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(static_glibc)");
    println!(
        "cargo::rustc-env=BOKS_SOURCE_HASH={:016x}",
        sources.finish()
    );

    #[cfg(target_os = "linux")]
    if cargo_var("CARGO_CFG_TARGET_OS") == "linux" {
        let out = std::path::PathBuf::from(cargo_var("OUT_DIR"));
        profiles::compile(&cargo_var("CARGO_CFG_TARGET_ARCH"), &out);
        static_link::request(&out);
    }
}

/// Memos carry this hash, so no build reads what another build derived.
fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = fs::read_dir(path) else {
        return hasher.write(&fs::read(path).expect("sources are readable"));
    };
    let mut children: Vec<_> = entries
        .map(|entry| entry.expect("sources are readable").path())
        .collect();
    children.sort();
    for child in children {
        hash_tree(&child, hasher);
    }
}

#[cfg(target_os = "linux")]
fn cargo_var(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
