//! The variables that a tool's entry or the command line grants.

use std::env;
use std::ffi::{OsStr, OsString};

use super::Draft;
use super::protected::{is_secret_variable, matches};
use crate::origin::{Origin, Sourced};

/// These describe the host, and would break the sandbox if a wide glob let them in.
const ONLY_BY_NAME: [&str; 12] = [
    "BOKS_*",
    "DBUS_SESSION_BUS_ADDRESS",
    "HOME",
    "LD_*",
    "OLDPWD",
    "PATH",
    "PWD",
    "SHELL",
    "SSH_AUTH_SOCK",
    "SSL_CERT_*",
    "TMPDIR",
    "XDG_*",
];

pub fn grant(draft: &mut Draft) {
    let grants = draft.inputs.grants;
    let passed = grants
        .pass_env
        .iter()
        .flat_map(|entry| passed_by(draft, entry));
    let mut all: Vec<_> = grants.env.iter().cloned().chain(passed).collect();
    // The sort is stable, so within one source the caller's value beats a set one.
    all.sort_by_key(|variable| variable.origin);
    for Sourced {
        value: (name, value),
        origin,
    } in all
    {
        draft.set_env(name, value, origin);
    }
}

fn passed_by(draft: &Draft, entry: &Sourced<String>) -> Vec<Sourced<(OsString, OsString)>> {
    let is_glob = entry.value.contains(['*', '?']);
    let may_pass = |name: &OsStr| match (is_glob, entry.origin) {
        (true, _) if ONLY_BY_NAME.iter().any(|pattern| matches(pattern, name)) => false,
        (true, _) | (_, Origin::Global) => !is_secret_variable(draft.inputs.protection, name),
        _ => true,
    };
    let found: Vec<_> = match is_glob {
        true => env::vars_os()
            .filter(|(name, _)| matches(&entry.value, name))
            .collect(),
        false => env::var_os(&entry.value)
            .map(|value| (entry.value.clone().into(), value))
            .into_iter()
            .collect(),
    };
    found
        .into_iter()
        .filter(|(name, _)| may_pass(name))
        .map(|variable| entry.origin.with(variable))
        .collect()
}
