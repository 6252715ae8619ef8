//! `--chmod`, as a number or as in `u+x,go=rX`.

use crate::error::{Error, Result};

const OPERATORS: [char; 3] = ['+', '-', '='];

/// With no changes, modes stay as they are.
#[derive(Default)]
pub struct Chmod(Vec<Change>);

struct Change {
    clear: u32,
    set: u32,
    /// Also set on folders, and on files that someone may run.
    set_if_executable: u32,
}

impl Chmod {
    pub fn parse(text: &str) -> Result<Self> {
        let changes = match u32::from_str_radix(text, 8) {
            _ if text.is_empty() => Some(Vec::new()),
            Ok(set @ ..=0o7777) if !text.starts_with('+') => Some(vec![Change {
                clear: 0o7777,
                set,
                set_if_executable: 0,
            }]),
            _ => text.split(',').map(clause).collect(),
        };
        let wrong = || Error::new(format!("{text:?} is not a mode")).hint("write 755 or u+x,go=rX");
        changes.map(Self).ok_or_else(wrong)
    }

    pub fn apply(&self, mode: u32, is_folder: bool) -> u32 {
        self.0.iter().fold(mode, |mode, change| {
            let is_executable = is_folder || mode & 0o111 != 0;
            mode & !change.clear
                | change.set
                | if is_executable {
                    change.set_if_executable
                } else {
                    0
                }
        })
    }
}

fn clause(text: &str) -> Option<Change> {
    let (who, rest) = text.split_at(text.find(OPERATORS)?);
    let (operator, rights) = rest.split_at(1);
    let bits = |letters: &str, table: &[(char, u32)]| {
        letters.chars().try_fold(0, |bits, letter| {
            Some(bits | table.iter().find(|(known, _)| *known == letter)?.1)
        })
    };
    let who = if who.is_empty() { "a" } else { who };
    let who = bits(
        who,
        &[('u', 0o4700), ('g', 0o2070), ('o', 0o1007), ('a', 0o7777)],
    )?;
    let table = [
        ('r', 0o444),
        ('w', 0o222),
        ('x', 0o111),
        ('s', 0o6000),
        ('t', 0o1000),
        ('X', 0),
    ];
    let plain = who & bits(rights, &table)?;
    let conditional = if rights.contains('X') { who & 0o111 } else { 0 };
    let (clear, set, set_if_executable) = match operator {
        "+" => (0, plain, conditional),
        "=" => (who, plain, conditional),
        _ => (plain | conditional, 0, 0),
    };
    Some(Change {
        clear,
        set,
        set_if_executable,
    })
}
