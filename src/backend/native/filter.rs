//! The seccomp filters, compiled from `seccomp-profiles/` at build time.

use crate::plan::Filter;
use crate::sys::seccomp::{Instruction, op};

static FILTERS: [&[Instruction]; 8] = include!(concat!(env!("OUT_DIR"), "/filters.rs"));

pub fn program(filter: Filter) -> &'static [Instruction] {
    FILTERS[index(filter)]
}

/// The order of `OPTIONAL` in the build script.
fn index(
    Filter {
        sockets,
        ptrace,
        build,
    }: Filter,
) -> usize {
    usize::from(sockets) | usize::from(ptrace) << 1 | usize::from(build) << 2
}

#[cfg(test)]
pub mod tests {
    use std::collections::BTreeSet;

    use super::*;

    static REFERENCES: [&[Instruction]; 8] =
        include!(concat!(env!("OUT_DIR"), "/reference_filters.rs"));

    const X32: u32 = 0x4000_0000;
    const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

    fn errno(errno: i32) -> u32 {
        libc::SECCOMP_RET_ERRNO | errno as u32
    }

    /// The program's first comparison is with its architecture.
    fn native_arch() -> u32 {
        REFERENCES[0][1].k
    }

    /// Interprets classic BPF. Also says whether an argument was looked at.
    fn evaluate(program: &[Instruction], arch: u32, call: u32, args: [u64; 6]) -> (u32, bool) {
        let (mut next, mut held, mut read_argument) = (0, 0, false);
        loop {
            let step = program[next];
            let branch = |taken| usize::from(if taken { step.jt } else { step.jf });
            next += 1;
            match (step.code, step.k) {
                (0x20, 0) => held = call,
                (0x20, 4) => held = arch,
                (0x20, offset) => {
                    read_argument = true;
                    held = (args[offset as usize / 8 - 2] >> (offset % 8 * 8)) as u32;
                }
                (0x54, mask) => held &= mask,
                (0x05, skip) => next += skip as usize,
                (0x15, value) => next += branch(held == value),
                (0x35, value) => next += branch(held >= value),
                (0x06, verdict) => return (verdict, read_argument),
                (code, _) => panic!("unknown instruction {code:#x}"),
            }
        }
    }

    pub fn verdict(filter: Filter, call: libc::c_long, args: [u64; 6]) -> u32 {
        evaluate(program(filter), native_arch(), call as u32, args).0
    }

    /// Every constant that an argument is compared with, and every single bit.
    fn telling_values(reference: &[Instruction]) -> Vec<u64> {
        let compared = reference.windows(2).filter(|pair| match pair[0].code {
            0x20 => pair[0].k >= 16,
            code => code == 0x54,
        });
        let constants = compared.map(|pair| u64::from(pair[1].k));
        let values: BTreeSet<_> = constants.flat_map(|k| [k, k + 1, k | 1 << 32]).collect();
        values
            .into_iter()
            .chain((0..32).map(|bit| 1 << bit))
            .collect()
    }

    /// No rule looks at more than two arguments.
    pub fn telling_arguments(filter: Filter) -> Vec<[u64; 6]> {
        telling_pairs(&telling_values(REFERENCES[index(filter)]))
    }

    fn telling_pairs(values: &[u64]) -> Vec<[u64; 6]> {
        let mut all = vec![[0; 6], [u64::MAX; 6]];
        for (first, second) in [(0, 1), (0, 2), (1, 4)] {
            for (&a, &b) in values
                .iter()
                .flat_map(|a| values.iter().map(move |b| (a, b)))
            {
                let mut args = [0; 6];
                (args[first], args[second]) = (a, b);
                all.push(args);
            }
        }
        all
    }

    #[test]
    fn compacted_filters_agree_with_seccompilers_own() {
        for (compact, reference) in FILTERS.iter().zip(REFERENCES) {
            assert!(compact.len() < reference.len() / 8);
            let telling = telling_pairs(&telling_values(reference));
            let far = [X32, X32 | 1, X32 | 59, 1 << 31, u32::MAX];
            for call in (0..1100).chain(far) {
                let agree = |args| {
                    let (ours, _) = evaluate(compact, native_arch(), call, args);
                    let (theirs, read_argument) = evaluate(reference, native_arch(), call, args);
                    assert_eq!(ours == ALLOW, theirs == ALLOW, "call {call}, {args:x?}");
                    assert!(ours == ALLOW || ours & !0xffff == errno(0), "call {call}");
                    read_argument
                };
                if agree([0; 6]) {
                    telling.iter().for_each(|&args| _ = agree(args));
                } else {
                    agree([u64::MAX; 6]);
                }
            }
        }
    }

    #[test]
    fn other_interfaces_are_shut_in_every_filter() {
        const I386: u32 = 0x4000_0003;
        for filter in FILTERS {
            assert_eq!(
                evaluate(filter, I386, 1, [0; 6]).0,
                libc::SECCOMP_RET_KILL_PROCESS
            );
            for call in [
                X32,
                X32 | 1,
                1000,
                libc::SYS_clone3 as u32,
                libc::SYS_io_uring_setup as u32,
            ] {
                assert_eq!(
                    evaluate(filter, native_arch(), call, [0; 6]).0,
                    errno(libc::ENOSYS)
                );
            }
        }
    }

    #[test]
    fn each_profile_changes_its_own_calls() {
        let base = Filter::default();
        let tcp = [libc::AF_INET as u64, libc::SOCK_STREAM as u64, 0, 0, 0, 0];
        for (filter, call, args, without, with) in [
            (
                Filter {
                    sockets: true,
                    ..base
                },
                libc::SYS_socket,
                tcp,
                errno(libc::EPERM),
                ALLOW,
            ),
            (
                Filter {
                    ptrace: true,
                    ..base
                },
                libc::SYS_ptrace,
                [0; 6],
                errno(libc::EPERM),
                ALLOW,
            ),
            (
                Filter {
                    build: true,
                    ..base
                },
                libc::SYS_fchownat,
                [0; 6],
                ALLOW,
                errno(0),
            ),
        ] {
            assert_eq!(verdict(base, call, args), without);
            assert_eq!(verdict(filter, call, args), with);
        }
    }
}
