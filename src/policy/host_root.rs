//! The host's system folders as an image, for `TOOL@host`.

use std::fs;
use std::path::Path;

use super::Draft;
use super::draft::kind_of;
use super::protected::matches;
use crate::origin::Origin;
use crate::plan::{Access, Content};

const SYSTEM: [&str; 9] = [
    "/bin",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/sbin",
    "/usr",
];

/// What programs need of `/etc` in order to start. None of it names the machine or holds a login.
const HARMLESS: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "groff",
    "inputrc",
    "java*",
    "ld-musl-*",
    "ld.so.cache",
    "locale.alias",
    "magic",
    "manpath.config",
    "mime.types",
    "os-release",
    "perl",
    "protocols",
    "python3*",
    "services",
    "terminfo",
    "vim",
];
/// Beside these are private keys.
const HARMLESS_DEEPER: [&str; 6] = [
    "/etc/pki/ca-trust",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

pub fn show(draft: &mut Draft) {
    for path in SYSTEM {
        mirror(draft, path.as_ref(), "the host's system");
    }
    for entry in fs::read_dir("/etc").into_iter().flatten().flatten() {
        let name = entry.file_name();
        if HARMLESS.iter().any(|pattern| matches(pattern, &name)) {
            mirror(draft, &entry.path(), "the host's system");
        }
    }
    for path in HARMLESS_DEEPER {
        mirror(draft, path.as_ref(), "the host's system");
    }
    // It is to /usr/local what /etc is to /usr.
    if fs::symlink_metadata("/usr/local/etc").is_ok_and(|meta| meta.is_dir()) {
        draft.plan.mounts.set(
            "/usr/local/etc",
            Content::Folder,
            Origin::Default,
            "the host's settings",
        );
    }
}

/// Gives the sandbox what the host has at `path`, read-only. A symlink stays a symlink.
pub fn mirror(draft: &mut Draft, path: &Path, purpose: &'static str) {
    let Ok(metadata) = path.symlink_metadata() else {
        return;
    };
    let content = if metadata.is_symlink() {
        fs::read_link(path).ok().map(Content::Link)
    } else {
        let real = crate::symlinks::follow(path).ok();
        real.map(|route| Content::Host {
            path: route.end,
            kind: kind_of(&metadata),
            access: Access::Read,
        })
    };
    if let Some(content) = content {
        draft.plan.mounts.set(path, content, Origin::Host, purpose);
    }
}
