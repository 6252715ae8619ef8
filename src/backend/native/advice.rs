//! Puts a failed step of the set-up into words, with the fix.

use std::ffi::CStr;
use std::fs;

use rustix::fs::StatVfsMountFlags;
use rustix::io::Errno;

use super::Launch;
use super::operation::{NEW_ROOT, Operation, Source};
use super::wire::{Failure, Step};
use crate::error::{Error, Status};
use crate::plan::Root;

pub fn explain(failure: Failure, launch: &Launch) -> Error {
    let errno = failure.errno();
    let cannot =
        |action: &str| Error::new(format!("cannot {action}: {}", std::io::Error::from(errno)));
    let refused = matches!(errno, Errno::PERM | Errno::ACCESS);
    let error = match failure.step {
        Step::Exec | Step::Interpreter => return command(failure, launch),
        Step::Namespaces if errno == Errno::NOSPC => return too_many_namespaces(),
        Step::Namespaces => cannot("create the sandbox's namespaces"),
        Step::IdMap => cannot("map your user into the sandbox"),
        Step::Processes => cannot("start the sandbox"),
        Step::Landlock => cannot("apply the Landlock rules"),
        Step::Staging => cannot("mount the sandbox's private folders"),
        Step::Loopback => cannot("bring up the sandbox's loopback interface"),
        Step::Relay => cannot("connect the sandbox's network to the relay"),
        Step::Capabilities => cannot("drop the sandbox's capabilities"),
        Step::Filter => cannot("install the seccomp filter"),
        Step::Workdir => return cannot(&format!("enter {}", launch.plan.cwd.display())),
        Step::SwitchRoot if errno == Errno::INVAL => {
            return cannot("switch to the sandbox's root")
                .hint("this cannot be done from an initramfs; run boks on a mounted root");
        }
        Step::SwitchRoot => cannot("switch to the sandbox's root"),
        Step::Stream(index) => {
            let path = launch.reopens[index].path.to_string_lossy();
            return cannot(&format!("pass {path} to the tool read-only"))
                .hint("pipe it in instead: cat FILE | boks ...");
        }
        Step::Mount(index) => match &launch.operations[index] {
            Operation::Mount {
                source: Source::Proc,
                ..
            } if refused => {
                return cannot("mount a fresh /proc")
                    .hint("the kernel refuses while parts of this /proc are masked, as in a container")
                    .hint("start the container with --security-opt systempaths=unconfined (Docker) or --security-opt unmask=ALL (podman)");
            }
            Operation::Mount {
                source: Source::Overlay,
                ..
            } => return cannot("mount an overlay on the image"),
            Operation::Mount { target, .. } => {
                cannot(&format!("mount {} in the sandbox", inside(target)))
            }
            Operation::Folder { path, .. }
            | Operation::File { path, .. }
            | Operation::Link { path, .. } => cannot(&format!(
                "create the mount point {}",
                path.to_string_lossy()
            )),
        },
    };
    match (errno, failure.step) {
        (Errno::NOSYS, _) => {
            error.hint("boks needs Linux 5.12 or later, and no filter that hides its system calls")
        }
        (_, step) if refused => why_refused(error, step),
        _ => error,
    }
}

fn inside(target: &CStr) -> String {
    let target = target.to_string_lossy();
    match target.strip_prefix(&*NEW_ROOT.to_string_lossy()) {
        Some("") => "/".into(),
        Some(path) => path.into(),
        None => target.into_owned(),
    }
}

fn sysctl(name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?;
    text.trim().parse().ok()
}

/// The sysctl that allows none of a namespace that boks needs, if there is one.
pub fn forbidden_namespace() -> Option<String> {
    let limits = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
        .map(|kind| format!("user.max_{kind}_namespaces"));
    limits.into_iter().find(|limit| sysctl(limit) == Some(0))
}

fn too_many_namespaces() -> Error {
    let cannot =
        |cause: &str| Error::new(format!("cannot create the sandbox's namespaces: {cause}"));
    match forbidden_namespace() {
        Some(limit) => {
            cannot(&format!("{limit} is 0")).hint(format!("as root: sysctl -w {limit}=15000"))
        }
        None => cannot("a limit on their number is reached").hint(
            "raise user.max_user_namespaces, user.max_net_namespaces and their kin with sysctl",
        ),
    }
}

fn why_refused(error: Error, step: Step) -> Error {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if sysctl("kernel.apparmor_restrict_unprivileged_userns") == Some(1) {
        error
            .hint("AppArmor lets only programs with a profile use user namespaces")
            .hint("as root: sysctl -w kernel.apparmor_restrict_unprivileged_userns=0, or give boks a profile")
    } else if sysctl("kernel.unprivileged_userns_clone") == Some(0) {
        error.hint("as root: sysctl -w kernel.unprivileged_userns_clone=1")
    } else if step != Step::Namespaces {
        error.hint("a security module (AppArmor, SELinux) or a seccomp filter may forbid this in user namespaces")
    } else if std::path::Path::new(crate::plan::WORKDIR).exists() {
        error.hint("boks cannot run inside boks; put the tool on the outer one's PATH with -e")
    } else if status.lines().any(|line| line == "Seccomp:\t2") {
        error
            .hint("a seccomp filter forbids user namespaces here, as Docker's default one does")
            .hint("start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined")
    } else {
        error.hint("user namespaces are not available in a chroot, or where the kernel was built without them")
    }
}

fn command(failure: Failure, launch: &Launch) -> Error {
    let name = launch.plan.command[0].value.display();
    let cannot = |cause: &str| {
        Error::new(format!("cannot run {name}: {cause}")).with_status(Status::NotExecutable)
    };
    let is_noexec = |path| {
        rustix::fs::statvfs(path).is_ok_and(|fs| fs.f_flag.contains(StatVfsMountFlags::NOEXEC))
    };
    match (failure.step, failure.errno(), &launch.plan.root) {
        (Step::Interpreter, ..) => cannot("its interpreter or dynamic loader is not in the sandbox")
            .hint("check its #! line, and that it was built for this image's libc"),
        (_, Errno::NOENT, _) => cannot("the sandbox has no such command")
            .hint("check the spelling, and that the image has it; --explain shows the command and the mounts")
            .with_status(Status::NotFound),
        (_, Errno::ACCESS, Root::Image(root)) if is_noexec(root) => cannot("the store is on a file system mounted noexec")
            .hint("set BOKS_CACHE_DIR to a folder from which programs may run"),
        (_, Errno::ACCESS, _) => cannot("permission denied").hint("it has to be an executable file inside the sandbox"),
        (_, Errno::NOEXEC, _) => cannot("it is not a program for this machine")
            .hint("a script needs a #! line, and an image has to match this CPU"),
        (_, errno, _) => cannot(&std::io::Error::from(errno).to_string()),
    }
}
