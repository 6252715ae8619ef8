//! Rewrites a seccomp program as a binary search over ranges of call numbers.
//!
//! The kernel checks, compiles and dry-runs a filter each time it is installed, at a cost that
//! grows with the length of the program times the number of calls.

use std::collections::HashMap;

use seccompiler::sock_filter;

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP: u16 = 0x05;
const JUMP_IF_EQUAL: u16 = 0x15;
const JUMP_IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;

/// Offsets into `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;

/// No profile names a call from here up, so this number stands for all of them.
const FIRST_UNKNOWN: u32 = 1024;

/// The bits of one word of `seccomp_data` that a test looks at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Field {
    offset: u32,
    mask: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Decision {
    Verdict(u32),
    Test {
        field: Field,
        jump: u16,
        value: u32,
        yes: Box<Decision>,
        no: Box<Decision>,
    },
}

/// `chain` is seccompiler's output. `adjust` maps a call number and a verdict to the final verdict.
pub fn compact(chain: &[sock_filter], adjust: impl Fn(u32, u32) -> u32) -> Vec<sock_filter> {
    let (arch_check, body) = chain.split_at(3);
    assert!(arch_check[0].k == ARCH && arch_check[2].code == RETURN);

    let mut ranges: Vec<(u32, Decision)> = Vec::new();
    for call in 0..=FIRST_UNKNOWN {
        let decision = decide(body, call, whole(NUMBER), &|verdict| adjust(call, verdict));
        if ranges.last().is_none_or(|(_, last)| *last != decision) {
            ranges.push((call, decision));
        }
    }
    let mut emitter = Emitter::default();
    emitter.emit(&search(&ranges), None);
    emitter.reversed.extend(arch_check.iter().rev().cloned());
    emitter.reversed.into_iter().rev().collect()
}

fn whole(offset: u32) -> Field {
    Field { offset, mask: !0 }
}

/// Runs `program` for one call, taking both branches wherever an argument decides.
fn decide(
    mut program: &[sock_filter],
    call: u32,
    mut field: Field,
    adjust: &dyn Fn(u32) -> u32,
) -> Decision {
    loop {
        let (step, rest) = program.split_first().expect("a program ends by returning");
        program = rest;
        match step.code {
            LOAD => field = whole(step.k),
            AND => field.mask &= step.k,
            JUMP => program = &rest[step.k as usize..],
            RETURN => return Decision::Verdict(adjust(step.k)),
            JUMP_IF_EQUAL if field == whole(NUMBER) => {
                program = &rest[usize::from(if call == step.k { step.jt } else { step.jf })..];
            }
            JUMP_IF_EQUAL => {
                let branch = |skip: u8| Box::new(decide(&rest[skip.into()..], call, field, adjust));
                return Decision::Test {
                    field,
                    jump: step.code,
                    value: step.k,
                    yes: branch(step.jt),
                    no: branch(step.jf),
                };
            }
            code => panic!("seccompiler emitted the unexpected instruction {code:#x}"),
        }
    }
}

/// Each range is its first call number and what to do up to the next range.
fn search(ranges: &[(u32, Decision)]) -> Decision {
    if let [(_, only)] = ranges {
        return only.clone();
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    Decision::Test {
        field: whole(NUMBER),
        jump: JUMP_IF_AT_LEAST,
        value: high[0].0,
        yes: Box::new(search(high)),
        no: Box::new(search(low)),
    }
}

/// Jumps only go forward, so the program is written from its end.
#[derive(Default)]
struct Emitter {
    reversed: Vec<sock_filter>,
    written: HashMap<(Decision, bool), usize>,
}

impl Emitter {
    /// Returns the distance from the decision's first instruction to the program's end.
    /// `loaded` is what the accumulator holds on the way in.
    fn emit(&mut self, decision: &Decision, loaded: Option<Field>) -> usize {
        let must_load = matches!(decision, Decision::Test { field, .. } if loaded != Some(*field));
        let key = (decision.clone(), must_load);
        if let Some(&position) = self.written.get(&key) {
            return position;
        }
        match decision {
            Decision::Verdict(verdict) => self.push(RETURN, 0, 0, *verdict),
            Decision::Test {
                field,
                jump,
                value,
                yes,
                no,
            } => {
                let (yes, no) = (self.emit(yes, Some(*field)), self.emit(no, Some(*field)));
                let skip =
                    |to: usize| u8::try_from(self.reversed.len() - to).expect("a short jump");
                self.push(*jump, skip(yes), skip(no), *value);
                if must_load && field.mask != !0 {
                    self.push(AND, 0, 0, field.mask);
                }
                if must_load {
                    self.push(LOAD, 0, 0, field.offset);
                }
            }
        }
        self.written.insert(key, self.reversed.len());
        self.reversed.len()
    }

    fn push(&mut self, code: u16, jt: u8, jf: u8, k: u32) {
        self.reversed.push(sock_filter { code, jt, jf, k });
    }
}
