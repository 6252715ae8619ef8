//! Links the binary statically against glibc, which spares every start the dynamic loader.
//!
//! The usual way, `-C target-feature=+crt-static`, lives in a cargo config file that
//! `cargo install --git` does not read. So the libraries that rustc asks for by their shared names
//! are shadowed here by linker scripts that name the static ones.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::cargo_var;

pub fn request(out: &Path) {
    println!("cargo::rerun-if-env-changed=BOKS_LINK_DYNAMIC");
    let native_glibc =
        cargo_var("CARGO_CFG_TARGET_ENV") == "gnu" && cargo_var("HOST") == cargo_var("TARGET");
    if !native_glibc || std::env::var_os("BOKS_LINK_DYNAMIC").is_some() {
        return;
    }
    if !has_static_glibc() {
        return println!(
            "cargo::warning=libc.a is not installed (package glibc-static), so boks is linked \
             dynamically and starts more slowly"
        );
    }
    let shadows = out.join("static");
    fs::create_dir_all(&shadows).expect("OUT_DIR is writable");
    for name in ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"] {
        let own = if name == "gcc_s" { "gcc" } else { name };
        let script = format!("GROUP(-l:lib{own}.a -l:libc.a -l:libgcc.a -l:libgcc_eh.a)\n");
        fs::write(shadows.join(format!("lib{name}.so")), script).expect("OUT_DIR is writable");
    }
    println!("cargo::rustc-cfg=static_glibc");
    println!("cargo::rustc-link-arg-bins=-L{}", shadows.display());
    println!("cargo::rustc-link-arg-bins=-static");
    println!("cargo::rustc-link-arg-bins=-no-pie");
    println!("cargo::rerun-if-changed=build/warm-path.ld");
    let map = out.join("boks.map");
    println!("cargo::rustc-env=BOKS_LINK_MAP={}", map.display());
    // mold and gold cannot read the script, and a user may have chosen either.
    let flags = cargo_var("CARGO_ENCODED_RUSTFLAGS");
    if !flags.contains("link")
        && std::env::var_os("RUSTC_LINKER").is_none()
        && cargo_var("PROFILE") == "release"
    {
        let script = Path::new(&cargo_var("CARGO_MANIFEST_DIR")).join("build/warm-path.ld");
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
        println!("cargo::rustc-link-arg-bins=-Wl,-Map={}", map.display());
    }
}

/// The compiler driver prints a bare name for a library that it cannot find.
fn has_static_glibc() -> bool {
    let linker = std::env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    let found = Command::new(linker).arg("-print-file-name=libc.a").output();
    found.is_ok_and(|found| found.stdout.starts_with(b"/"))
}
