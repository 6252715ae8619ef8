//! `seccomp-profiles/` in the engines' JSON.
//!
//! That format has no "otherwise" for one call, and cannot compare one argument twice. So each set
//! of arguments is spelled out as bit patterns, and so is what lies outside it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::backend::profile::{Condition, Errno, Profile};
use crate::plan::Filter;

/// Docker 20.10 answers EPERM by default whatever it is told, and programs would not fall back.
const MISSING: [&str; 4] = [
    "clone3",
    "io_uring_enter",
    "io_uring_register",
    "io_uring_setup",
];

fn source(name: &str) -> &'static str {
    match name {
        "base" => include_str!("../../../seccomp-profiles/base.toml"),
        "sockets" => include_str!("../../../seccomp-profiles/sockets.toml"),
        "ptrace" => include_str!("../../../seccomp-profiles/ptrace.toml"),
        "build" => include_str!("../../../seccomp-profiles/build.toml"),
        _ => unreachable!("`Filter::profiles` names only these"),
    }
}

/// Naming no architecture leaves only the native one.
pub fn profile(filter: Filter) -> Value {
    let mut calls = BTreeMap::<String, (Vec<Pattern>, Option<u32>)>::new();
    for name in filter.profiles() {
        let profile: Profile = toml::from_str(source(name)).expect("the profiles are valid");
        for rule in profile.allow {
            let patterns = rule.args.iter().fold(vec![Pattern::ANY], narrow);
            for call in rule.calls {
                calls.entry(call).or_default().0.extend(&patterns);
            }
        }
        for rule in profile.answer {
            for call in rule.calls {
                calls.entry(call).or_default().1 = rule.errno.map(|errno| errno as u32);
            }
        }
        for call in profile.fake.into_iter().flat_map(|rule| rule.calls) {
            calls.insert(call, (Vec::new(), Some(0)));
        }
    }
    for call in MISSING {
        calls.insert(call.into(), (Vec::new(), Some(Errno::Enosys as u32)));
    }
    let mut rules = Vec::new();
    for (call, (allowed, errno)) in calls {
        // Disjoint patterns mean the same in whatever order libseccomp puts them.
        let mut rest = vec![Pattern::ANY];
        for pattern in allowed {
            let new = rest.iter().filter_map(|rest| rest.meet(pattern));
            rules.extend(new.map(|new| new.rule(&call, None)));
            rest = without(rest, pattern);
        }
        if errno.is_some() {
            rules.extend(rest.iter().map(|rest| rest.rule(&call, errno)));
        }
    }
    json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": Errno::Enosys as u32,
        "syscalls": rules,
    })
}

/// For each argument, the bits that count and their values.
#[derive(Clone, Copy)]
struct Pattern([(u32, u32); 6]);

impl Pattern {
    const ANY: Self = Self([(0, 0); 6]);

    fn of(index: usize, mask: u32, value: u32) -> Self {
        let mut pattern = Self::ANY;
        pattern.0[index] = (mask, value);
        pattern
    }

    /// What matches both, if anything does.
    fn meet(mut self, other: Self) -> Option<Self> {
        for ((mask, value), (others_mask, others_value)) in self.0.iter_mut().zip(other.0) {
            if (*value ^ others_value) & *mask & others_mask != 0 {
                return None;
            }
            (*mask, *value) = (*mask | others_mask, *value | others_value);
        }
        Some(self)
    }

    fn rule(self, call: &str, errno: Option<u32>) -> Value {
        let compared = (0..).zip(self.0).filter(|(_, (mask, _))| *mask != 0);
        let args: Vec<_> = compared
            .map(|(index, (mask, value))| {
                json!({ "index": index, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value })
            })
            .collect();
        match errno {
            None => json!({ "names": [call], "args": args, "action": "SCMP_ACT_ALLOW" }),
            Some(errno) => {
                json!({ "names": [call], "args": args, "action": "SCMP_ACT_ERRNO", "errnoRet": errno })
            }
        }
    }
}

fn narrow(patterns: Vec<Pattern>, condition: &Condition) -> Vec<Pattern> {
    let index = condition.index.into();
    let forbidden = condition.not_in.iter();
    let forbidden = forbidden.map(|&value| Pattern::of(index, u32::MAX, value));
    let patterns = forbidden.fold(patterns, without);
    if condition.among.is_empty() {
        return patterns;
    }
    let mask = condition.mask.unwrap_or(u32::MAX);
    let permitted = |pattern: Pattern| {
        let values = condition.among.iter();
        values.filter_map(move |&value| pattern.meet(Pattern::of(index, mask, value)))
    };
    patterns.into_iter().flat_map(permitted).collect()
}

/// Splits each pattern that meets `hole` by the first bit in which it may differ from that.
fn without(patterns: Vec<Pattern>, hole: Pattern) -> Vec<Pattern> {
    let mut left = Vec::new();
    for mut pattern in patterns {
        if pattern.meet(hole).is_none() {
            left.push(pattern);
            continue;
        }
        for (index, (mask, value)) in hole.0.into_iter().enumerate() {
            let open = mask & !pattern.0[index].0;
            for bit in (0..32)
                .rev()
                .map(|bit| 1 << bit & open)
                .filter(|&bit| bit != 0)
            {
                left.extend(pattern.meet(Pattern::of(index, bit, !value & bit)));
                pattern.0[index].0 |= bit;
                pattern.0[index].1 |= value & bit;
            }
        }
    }
    left
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::backend::native::filter_tests::{telling_arguments, verdict};

    /// The verdict, and the comparisons that lead to it.
    fn parse(rule: &Value) -> (u32, Vec<[u64; 3]>) {
        let errno = rule["errnoRet"].as_u64().map(|errno| errno as u32);
        let numbers =
            |arg: &Value| ["index", "value", "valueTwo"].map(|key| arg[key].as_u64().unwrap());
        (
            errno.map_or(libc::SECCOMP_RET_ALLOW, |errno| {
                libc::SECCOMP_RET_ERRNO | errno
            }),
            rule["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(numbers)
                .collect(),
        )
    }

    #[test]
    fn every_call_gets_the_native_filters_verdict_from_at_most_one_rule() {
        let missing = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
        let all = Filter {
            sockets: true,
            ptrace: true,
            build: true,
        };
        for filter in [Filter::default(), all] {
            let (profile, telling) = (profile(filter), telling_arguments(filter));
            for call in syscalls::Sysno::iter() {
                let rules = profile["syscalls"].as_array().unwrap().iter();
                let rules = rules.filter(|rule| rule["names"][0] == call.name());
                let rules: Vec<_> = rules.map(parse).collect();
                let has_conditions = rules.iter().any(|(_, tests)| !tests.is_empty());
                for args in &telling[..if has_conditions { telling.len() } else { 2 }] {
                    let holds =
                        |&[index, mask, value]: &[u64; 3]| args[index as usize] & mask == value;
                    let mut matching = rules.iter().filter(|(_, tests)| tests.iter().all(holds));
                    let ours = matching.next().map_or(missing, |(verdict, _)| *verdict);
                    assert_eq!(
                        ours,
                        verdict(filter, call.id().into(), *args),
                        "{call} {args:x?}"
                    );
                    assert!(matching.next().is_none(), "{call} {args:x?}");
                }
            }
        }
    }
}
