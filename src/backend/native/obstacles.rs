//! What on this machine may have refused a namespace or a mount, and how to lift it.

use std::fs;
use std::path::Path;

use rustix::thread::CapabilitySet;

use super::wire::Step;

const DOCKER_OPTIONS: &str = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
/// `packaging/apparmor/boks`, in short.
const APPARMOR_PROFILE: &str =
    "abi <abi/4.0>, profile boks /usr/{,local/}bin/boks flags=(unconfined) { userns, }";
const APPARMOR_RULE: &str = "kernel.apparmor_restrict_unprivileged_userns";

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

/// Causes and fixes for a refusal at `step`. Several may apply, as in a container on Ubuntu.
pub fn behind(step: Step) -> Vec<String> {
    if step == Step::Namespaces && Path::new(crate::plan::WORKDIR).exists() {
        return vec![
            "boks cannot run inside boks; put the tool on the outer one's PATH with -e".into(),
        ];
    }
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let mut hints = Vec::new();
    if step == Step::IdMap && is_root_without(CapabilitySet::SETFCAP) {
        hints.push("root needs CAP_SETFCAP for that: run as another user, or start the container with --cap-add SETFCAP".into());
    }
    let container_rule = if read("/proc/self/attr/current").starts_with("docker-default") {
        Some("Docker's AppArmor profile forbids mounts")
    } else {
        let is_filtered = read("/proc/self/status").contains("\nSeccomp:\t2");
        (is_filtered && step == Step::Namespaces).then_some(
            "a seccomp filter forbids user namespaces here, as Docker's default one does",
        )
    };
    if let Some(rule) = container_rule {
        hints.push(rule.into());
        hints.push(format!("start the container with {DOCKER_OPTIONS}"));
    }
    if sysctl("kernel.unprivileged_userns_clone") == Some(0) {
        hints.push("as root: sysctl -w kernel.unprivileged_userns_clone=1".into());
    }
    if sysctl(APPARMOR_RULE) == Some(1) {
        hints.extend(apparmor_fixes());
    }
    if hints.is_empty() {
        hints.push(match step {
            Step::Namespaces => "user namespaces are not available in a chroot, or where the kernel was built without them",
            _ => "a security module (AppArmor, SELinux) or a seccomp filter may forbid this in user namespaces",
        }.into());
    }
    hints
}

fn is_root_without(capability: CapabilitySet) -> bool {
    rustix::process::geteuid().is_root()
        && rustix::thread::capabilities(None).is_ok_and(|has| !has.effective.contains(capability))
}

/// A profile for a path that its user can write would lift the rule for every program.
fn apparmor_fixes() -> Vec<String> {
    let own = crate::dirs::own_binary().unwrap_or_default();
    let is_covered = ["/usr/bin/boks", "/usr/local/bin/boks"].map(Path::new);
    let install = (!is_covered.contains(&own.as_path())).then(|| {
        let own = own.to_string_lossy();
        let own = shlex::try_quote(&own).unwrap_or_default();
        format!("as root: install {own} /usr/local/bin/boks, and use that copy")
    });
    ["AppArmor lets only programs with a profile use user namespaces".into()]
        .into_iter()
        .chain(install)
        .chain([
            format!("as root: echo '{APPARMOR_PROFILE}' >/etc/apparmor.d/boks && apparmor_parser -r /etc/apparmor.d/boks"),
            format!("or, on a throw-away machine: sysctl -w {APPARMOR_RULE}=0"),
        ])
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_advice_is_the_shipped_profile() {
        let shipped = include_str!("../../../packaging/apparmor/boks").lines();
        let rules = shipped.filter(|line| !line.starts_with('#') && !line.contains("include "));
        let words: Vec<_> = rules.flat_map(str::split_whitespace).collect();
        assert_eq!(words.join(" "), super::APPARMOR_PROFILE);
    }
}
