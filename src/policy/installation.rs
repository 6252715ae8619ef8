//! Shows a host tool that is installed outside the system folders, and no more than that.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Draft, host_root, system};
use crate::error::{Context, Error, Result, Status};
use crate::origin::Origin;
use crate::plan::Root;
use crate::{host_programs, small_file, symlinks};

const PURPOSE: &str = "the tool's installation";
/// Linux follows no more `#!` lines either.
const MOST_INTERPRETERS: usize = 5;

/// What belongs to a prefix that has a certain entry. Its `etc` and `var` never do.
const PREFIX_PARTS: [(&str, &[&str]); 6] = [
    (
        "lib",
        &["bin", "include", "lib", "lib64", "libexec", "share"],
    ),
    ("libexec", &["bin", "libexec", "share"]),
    ("pyvenv.cfg", &["pyvenv.cfg"]),
    ("conda-meta", &["ssl"]),
    ("go.env", &["VERSION", "go.env", "pkg", "src"]),
    ("release", &["conf/security", "release"]),
];
/// pyenv and its relatives, whose `shims` are scripts that pick a version.
const VERSION_MANAGER_PARTS: [&str; 8] = [
    "bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "shims", "version", "versions",
];

pub fn show(draft: &mut Draft) -> Result<()> {
    if !matches!(draft.plan.root, Root::Empty) {
        return Ok(());
    }
    let name = draft.plan.command[0].value.clone();
    let is_path = name.as_bytes().contains(&b'/');
    // A package environment's programs come first, and are inside already.
    let base = draft.inputs.base;
    let is_added = |folder: &PathBuf| {
        let (target, mount) = base.mounts.covering(folder)?;
        let crate::plan::Content::Host { path, .. } = &mount.content else {
            return None;
        };
        Some(path.join(folder.strip_prefix(target).ok()?).join(&name))
            .filter(|file| file.symlink_metadata().is_ok())
    };
    let mut program = match base.path_first.iter().find_map(is_added) {
        Some(added) if !is_path => interpreter_of(&added),
        _ if is_path => Some(draft.inputs.cwd.join(&name)),
        _ => Some(host_programs::find(&name).ok_or_else(|| not_installed(&name))?),
    };
    for _ in 0..MOST_INTERPRETERS {
        let Some(file) = program.filter(|file| host_programs::is_executable(file)) else {
            break;
        };
        show_program(draft, &file)
            .context(|| format!("cannot find the installation of {}", file.display()))?;
        program = interpreter_of(&file);
    }
    follow_hosts_path(draft)
}

fn not_installed(name: &OsStr) -> Error {
    Error::new(format!(
        "cannot run {}@host: it is not on PATH",
        name.display()
    ))
    .hint("install it, or leave out @host to run it from an image")
    .with_status(Status::NotFound)
}

/// The program that a script's `#!` line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let head = small_file::head(script, 256)?;
    let line = head
        .strip_prefix(b"#!")?
        .split(|&byte| byte == b'\n')
        .next()?;
    let mut words = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let first = Path::new(OsStr::from_bytes(words.next()?));
    if !first.ends_with("env") {
        return first.is_absolute().then(|| first.into());
    }
    let name = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?;
    host_programs::find(OsStr::from_bytes(name))
}

pub fn show_program(draft: &mut Draft, file: &Path) -> std::io::Result<()> {
    let route = symlinks::follow(file)?;
    if draft.secrets.covers(&route.end) {
        return Ok(());
    }
    let links = route
        .links
        .iter()
        .map(|(place, _)| place)
        .filter(|place| !place.is_dir());
    for place in links.chain([&route.end]) {
        if !draft.is_from_host(place) {
            for part in installation_of(place, draft.home.as_deref()) {
                add(draft, &part);
            }
            add(draft, place);
        }
    }
    draft.repeat_links(&route, Origin::Host);
    show_rust_toolchains(draft, file);
    Ok(())
}

fn add(draft: &mut Draft, path: &Path) {
    if !draft.is_from_host(path) && !draft.secrets.covers(path) {
        host_root::mirror(draft, path, PURPOSE);
    }
}

/// What else a program at this place needs.
fn installation_of(program: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let package = program.ancestors().filter(|folder| {
        folder
            .parent()
            .is_some_and(|parent| parent.ends_with("node_modules"))
    });
    if let Some(package) = package.last() {
        return vec![package.into()];
    }
    let Some((folder, prefix)) = program
        .parent()
        .and_then(|folder| Some((folder, folder.parent()?)))
    else {
        return Vec::new();
    };
    // These hold many programs' data, and the user's own.
    let is_shared = prefix.parent().is_none()
        || home.is_some_and(|home| home.starts_with(prefix) || prefix == home.join(".local"));
    let parts: Vec<&str> = match folder.file_name().and_then(OsStr::to_str) {
        _ if is_shared => Vec::new(),
        Some("shims") => VERSION_MANAGER_PARTS.into(),
        Some("bin" | "sbin") => {
            let applying = PREFIX_PARTS
                .iter()
                .filter(|(marker, _)| prefix.join(marker).exists());
            applying
                .flat_map(|(_, parts)| parts.iter().copied())
                .collect()
        }
        _ => Vec::new(),
    };
    parts.into_iter().map(|part| prefix.join(part)).collect()
}

/// `cargo` and `rustc` are usually rustup under other names, and the real ones are in its home.
fn show_rust_toolchains(draft: &mut Draft, program: &Path) {
    let identity = |file: &Path| file.metadata().ok().map(|meta| (meta.dev(), meta.ino()));
    let rustup = identity(&program.with_file_name("rustup"));
    let home = env::var_os("RUSTUP_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(draft.home.as_ref()?.join(".rustup")));
    let (true, Some(home)) = (
        rustup.is_some() && rustup == identity(program),
        home.and_then(|home| home.canonicalize().ok()),
    ) else {
        return;
    };
    let siblings = program
        .parent()
        .and_then(|folder| folder.canonicalize().ok()?.read_dir().ok());
    let proxies = siblings
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|file| identity(file) == rustup);
    for part in proxies.chain(["toolchains", "settings.toml"].map(|part| home.join(part))) {
        add(draft, &part);
    }
    draft.set_env("RUSTUP_HOME", home, Origin::Host);
}

/// The caller's PATH, less the folders of which the sandbox has nothing.
fn follow_hosts_path(draft: &mut Draft) -> Result<()> {
    let is_inside = |folder: &PathBuf| {
        let mounts = &draft.plan.mounts;
        let is_system = mounts
            .covering(folder)
            .is_some_and(|(_, mount)| mount.origin == Origin::Host);
        is_system
            || mounts
                .within(folder)
                .any(|(_, mount)| mount.purpose == PURPOSE)
    };
    let is_shown =
        |folder: &PathBuf| draft.showing(folder).is_some() && folder != draft.inputs.shim_dir;
    let folders: Vec<_> = host_programs::folders()
        .into_iter()
        .filter(|folder| is_inside(folder) || is_shown(folder))
        .collect();
    if !folders.is_empty() {
        draft.set_env(
            "PATH",
            env::join_paths(folders).context(|| "cannot use PATH")?,
            Origin::Host,
        );
        let base = draft.inputs.base;
        system::extend_path(draft, &base.path_first, &base.path_last)?;
    }
    Ok(())
}
