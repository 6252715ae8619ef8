//! Compiles `seccomp-profiles/` into one filter for each combination of profiles.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use crate::compact::compact;
use crate::profile::{Errno, Profile, Rule};

/// Profile `n` is bit `n` of a filter's index. `backend::native::filter` has the same order.
const OPTIONAL: [&str; 3] = ["sockets", "ptrace", "build"];
/// `backend::landlock` has the same order.
const LANDLOCK: [&str; 4] = ["always", "read-only", "offline", "no-unix"];
const ENOSYS: u32 = Errno::Enosys as u32;

/// Writes `filters.rs`, and `reference_filters.rs` with seccompiler's own output for the tests.
pub fn compile(arch: &str, out: &Path) {
    println!("cargo::rerun-if-changed=seccomp-profiles");
    let target = TargetArch::try_from(arch).expect("boks supports x86-64 and arm64");
    let (mut filters, mut references) = (String::from("["), String::from("["));
    for index in 0..1 << OPTIONAL.len() {
        let chosen = (0..).zip(OPTIONAL).filter(|(bit, _)| index >> bit & 1 == 1);
        let names = ["base"].into_iter().chain(chosen.map(|(_, name)| name));
        let profiles: Vec<_> = names.map(read).collect();

        let mut allowed: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
        let mut answers = BTreeMap::new();
        for profile in &profiles {
            for (call, rule) in each_call(&profile.allow, target) {
                allowed.entry(call).or_default().extend(alternatives(rule));
            }
            for (call, rule) in each_call(&profile.answer, target) {
                answers.insert(call, rule.errno.expect("an answer has an errno") as u32);
            }
            for (call, _) in each_call(&profile.fake, target) {
                allowed.remove(&call);
                answers.insert(call, 0);
            }
        }
        let (refuse, allow) = (SeccompAction::Errno(ENOSYS), SeccompAction::Allow);
        let chain = SeccompFilter::new(allowed, refuse.clone(), allow, target)
            .and_then(BpfProgram::try_from)
            .expect("the profiles compile");
        // seccompiler has one verdict for all that it refuses, so the answers go in here.
        let tree = compact(&chain, |call, verdict| match answers.get(&call.into()) {
            Some(&errno) if verdict == refuse.clone().into() => SeccompAction::Errno(errno).into(),
            _ => verdict,
        });
        write_program(&mut filters, &tree);
        write_program(&mut references, &chain);
    }
    fs::write(out.join("filters.rs"), filters + "]").expect("OUT_DIR is writable");
    fs::write(out.join("reference_filters.rs"), references + "]").expect("OUT_DIR is writable");

    let mut filters = String::from("[");
    for name in LANDLOCK {
        let profile = read(&format!("landlock/{name}"));
        write_program(&mut filters, &deny_list(&profile, target));
    }
    fs::write(out.join("landlock_filters.rs"), filters + "]").expect("OUT_DIR is writable");
}

/// Only sound on top of an allow list, which shuts the x32 numbers.
fn deny_list(profile: &Profile, target: TargetArch) -> Vec<sock_filter> {
    let rules: BTreeMap<_, _> = each_call(&profile.deny, target).collect();
    let denied = rules.iter().map(|(&call, rule)| (call, alternatives(rule)));
    let refuse = SeccompAction::Errno(ENOSYS);
    let chain = SeccompFilter::new(
        denied.collect(),
        SeccompAction::Allow,
        refuse.clone(),
        target,
    )
    .and_then(BpfProgram::try_from)
    .expect("the profiles compile");
    compact(&chain, |call, verdict| match rules.get(&call.into()) {
        Some(rule) if verdict == refuse.clone().into() => {
            SeccompAction::Errno(rule.errno.expect("a denial has an errno") as u32).into()
        }
        _ => verdict,
    })
}

fn read(name: &str) -> Profile {
    let file = format!("seccomp-profiles/{name}.toml");
    let text = fs::read_to_string(&file).unwrap_or_else(|error| panic!("{file}: {error}"));
    toml::from_str(&text).unwrap_or_else(|error| panic!("{file}: {error}"))
}

/// Leaves out the calls that only the other architecture has.
fn each_call(rules: &[Rule], target: TargetArch) -> impl Iterator<Item = (i64, &Rule)> {
    let number = move |name: &String| {
        let x86 = name
            .parse::<syscalls::x86_64::Sysno>()
            .ok()
            .map(|call| call.id());
        let arm = name
            .parse::<syscalls::aarch64::Sysno>()
            .ok()
            .map(|call| call.id());
        assert!(x86.or(arm).is_some(), "unknown system call {name}");
        if target == TargetArch::x86_64 {
            x86
        } else {
            arm
        }
    };
    rules.iter().flat_map(move |rule| {
        let numbers = rule.calls.iter().filter_map(number);
        numbers.map(move |call| (call.into(), rule))
    })
}

/// seccompiler's rules are alternatives, each a list of conditions that must all hold.
fn alternatives(rule: &Rule) -> Vec<SeccompRule> {
    if rule.args.is_empty() {
        return Vec::new();
    }
    let mut alternatives = vec![Vec::new()];
    for arg in &rule.args {
        let compare = |op, value: u32| {
            SeccompCondition::new(arg.index, SeccompCmpArgLen::Dword, op, value.into())
                .expect("a call has six arguments")
        };
        for conditions in &mut alternatives {
            conditions.extend(
                arg.not_in
                    .iter()
                    .map(|&value| compare(SeccompCmpOp::Ne, value)),
            );
        }
        if !arg.among.is_empty() {
            let equal = arg
                .mask
                .map(u64::from)
                .map_or(SeccompCmpOp::Eq, SeccompCmpOp::MaskedEq);
            let with = |conditions: &Vec<_>, value| {
                [conditions.clone(), vec![compare(equal.clone(), value)]].concat()
            };
            alternatives = (alternatives.iter())
                .flat_map(|conditions| arg.among.iter().map(|&value| with(conditions, value)))
                .collect();
        }
    }
    let rules = alternatives.into_iter().map(SeccompRule::new);
    rules
        .collect::<Result<_, _>>()
        .expect("a condition has `in` or `not_in`")
}

fn write_program(source: &mut String, program: &[sock_filter]) {
    source.push_str("&[");
    for sock_filter { code, jt, jf, k } in program {
        write!(source, "op({code},{jt},{jf},{k}),").expect("a string grows");
    }
    source.push_str("],\n");
}
