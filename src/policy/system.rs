//! What every sandbox has, whatever it was granted: private folders, `/dev`, `/proc`, accounts.

use std::path::{Path, PathBuf};

use super::{Draft, accounts, host_root};
use crate::error::{Context, Result};
use crate::origin::Origin;
use crate::plan::{Access, Content, HOME, Kind, Root};

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const SCRATCH: [&str; 5] = ["/tmp", "/var/tmp", "/run", "/dev/shm", HOME];
const DEVICES: [&str; 6] = [
    "/dev/full",
    "/dev/null",
    "/dev/random",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

pub fn furnish(draft: &mut Draft) -> Result<()> {
    draft.set_env("PATH", DEFAULT_PATH, Origin::Default);
    if let Root::Empty = draft.plan.root {
        host_root::show(draft);
    }
    let base = draft.inputs.base;
    for (target, mount) in base.mounts.iter() {
        draft
            .plan
            .mounts
            .set(target, mount.content.clone(), mount.origin, mount.purpose);
    }
    for variable in &base.env {
        draft.set_env(&variable.value.0, &variable.value.1, variable.origin);
    }
    extend_path(draft, &base.path_first, &base.path_last)?;
    draft.set_env("HOME", HOME, Origin::Default);

    let mounts = &mut draft.plan.mounts;
    mounts.set(
        "/boks",
        Content::Unlisted,
        Origin::Default,
        "boks's own folder",
    );
    for folder in SCRATCH {
        mounts.set(
            folder,
            Content::Scratch { listable: true },
            Origin::Default,
            "scratch space",
        );
    }
    devices(draft);
    kernel_views(draft);
    if !draft.plan.filter.build {
        accounts::write(draft);
    }
    Ok(())
}

pub fn extend_path(draft: &mut Draft, first: &[PathBuf], last: &[PathBuf]) -> Result<()> {
    if first.is_empty() && last.is_empty() {
        return Ok(());
    }
    let path = draft
        .plan
        .env
        .get_mut(std::ffi::OsStr::new("PATH"))
        .expect("PATH is set first");
    let folders = first
        .iter()
        .cloned()
        .chain(std::env::split_paths(&path.value));
    path.value = std::env::join_paths(folders.chain(last.iter().cloned()))
        .context(|| "cannot extend PATH")?;
    Ok(())
}

fn devices(draft: &mut Draft) {
    let mut set = |target: &str, content| {
        draft
            .plan
            .mounts
            .set(target, content, Origin::Default, "devices")
    };
    let device = |path: PathBuf| Content::Host {
        path,
        kind: Kind::File,
        access: Access::Device,
    };
    set("/dev", Content::Folder);
    set("/dev/pts", Content::Pts);
    for path in DEVICES {
        set(path, device(path.into()));
    }
    for (link, target) in DEVICE_LINKS {
        set(link, Content::Link(target.into()));
    }
    // The sandbox's own /dev/pts lacks the caller's terminal, and `ttyname` has to find it.
    if let Some(terminal) = crate::terminal::callers() {
        set("/dev/console", device(terminal));
    }
}

fn kernel_views(draft: &mut Draft) {
    const CPUS: &str = "/sys/devices/system/cpu";
    const CGROUP: &str = "/sys/fs/cgroup";
    const CGROUP2_MAGIC: i64 = 0x6367_7270;

    let mut set = |target: &str, content, purpose| {
        draft
            .plan
            .mounts
            .set(target, content, Origin::Default, purpose)
    };
    // Whoever owns /proc is the machine's root, who can write its sysctls with no capability.
    let owns_proc = rustix::fs::stat("/proc")
        .is_ok_and(|stat| stat.st_uid == rustix::process::geteuid().as_raw());
    set(
        "/proc",
        Content::Proc {
            writable: !owns_proc,
        },
        "the sandbox's processes",
    );
    set("/sys", Content::Folder, "CPU count and limits");
    if Path::new(CPUS).is_dir() {
        set(
            CPUS,
            Content::Host {
                path: CPUS.into(),
                kind: Kind::Folder,
                access: Access::Read,
            },
            "CPU count",
        );
    }
    #[allow(
        clippy::unnecessary_cast,
        reason = "the field's type differs between platforms"
    )]
    if rustix::fs::statfs(CGROUP).is_ok_and(|fs| fs.f_type as i64 == CGROUP2_MAGIC) {
        set(CGROUP, Content::Cgroup, "CPU and memory limits");
    }
}
