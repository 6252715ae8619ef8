//! Puts a failed step of the set-up into words, with the fix.

use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::StatVfsMountFlags;
use rustix::io::Errno;

use super::Launch;
use super::obstacles::{self, forbidden_namespace};
use super::operation::{NEW_ROOT, Operation, Source};
use super::trial::{is_trial, trial};
use super::wire::{Failure, Step};
use crate::backend::locate;
use crate::error::{Error, Refused};
use crate::plan::Plan;

pub fn explain(failure: Failure, launch: &Launch) -> Error {
    let errno = failure.errno();
    let cannot =
        |action: &str| Error::new(format!("cannot {action}: {}", std::io::Error::from(errno)));
    let refused = matches!(errno, Errno::PERM | Errno::ACCESS);
    let error = match failure.step {
        Step::Exec | Step::Interpreter => return command(failure, launch.plan),
        Step::Namespaces if errno == Errno::NOSPC => return refusal(too_many_namespaces(), launch),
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
            cannot(&format!("pass {path} to the tool read-only"))
                .hint("pipe it in instead: cat FILE | boks ...")
        }
        Step::Mount(index) => match &launch.operations[index] {
            Operation::Mount {
                source: Source::Proc { .. },
                ..
            } if refused => {
                let error = cannot("mount a fresh /proc")
                    .hint("the kernel refuses while parts of this /proc are masked, as in a container")
                    .hint("start the container with --security-opt systempaths=unconfined (Docker) or --security-opt unmask=ALL (podman)");
                return refusal(error, launch);
            }
            Operation::Mount {
                source: Source::Overlay,
                ..
            } => return cannot("mount an overlay on the image").refusing(Refused::Overlay),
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
    // One path may be to blame rather than the machine, which a trial tells apart.
    if refused && matches!(failure.step, Step::Mount(_) | Step::Stream(_)) && !is_trial(launch.plan)
    {
        return trial(launch.kernel).err().unwrap_or(error);
    }
    let hints = match errno {
        Errno::NOSYS => {
            vec!["boks needs Linux 5.12 or later, and no filter that hides its system calls".into()]
        }
        Errno::INVAL if failure.step == Step::Namespaces => obstacles::behind(failure.step),
        _ if refused => obstacles::behind(failure.step),
        _ => return error,
    };
    refusal(hints.into_iter().fold(error, Error::hint), launch)
}

/// Finishes an error for which the machine is to blame, not the run.
fn refusal(error: Error, launch: &Launch) -> Error {
    let error = match launch.has_let_go.load(Relaxed) {
        true => error,
        false => error.refusing(Refused::Sandbox),
    };
    match launch.kernel.has_landlock() {
        true => error.hint("or take a weaker sandbox that needs no namespaces: BOKS_BACKEND=landlock; boks --doctor compares them"),
        false => error,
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

fn command(failure: Failure, plan: &Plan) -> Error {
    let cannot = |cause| locate::cannot_run(plan, cause);
    match (failure.step, failure.errno()) {
        (Step::Interpreter, _) => cannot("its interpreter or dynamic loader is not in the sandbox")
            .hint("check its #! line, and that it was built for this image's libc"),
        (_, Errno::NOENT) => locate::not_found(plan),
        (_, Errno::ACCESS) => (plan.root.tree())
            .and_then(|image| noexec_store(plan, image))
            .unwrap_or_else(|| locate::denied(plan)),
        (_, Errno::NOEXEC) => cannot("it is not a program for this machine")
            .hint("a script needs a #! line, and an image has to match this CPU"),
        (_, errno) => locate::cannot_run(plan, std::io::Error::from(errno)),
    }
}

/// The error for an `image` from which no program can run, if it is one.
pub fn noexec_store(plan: &Plan, image: &Path) -> Option<Error> {
    is_noexec(image).then(|| {
        locate::cannot_run(plan, "the store is on a file system mounted noexec")
            .hint("set BOKS_CACHE_DIR to a folder from which programs may run")
    })
}

pub fn is_noexec(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|fs| fs.f_flag.contains(StatVfsMountFlags::NOEXEC))
}
