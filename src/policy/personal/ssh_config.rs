//! A copy of `~/.ssh/config` that works in the sandbox.
//!
//! The file itself would not: what it includes is out of sight, and it names the host's paths.

use std::path::{Path, PathBuf};

use super::{Copies, in_home, in_real_folder, matching};
use crate::error::Result;
use crate::origin::Origin;
use crate::plan::{Content, HOME};
use crate::policy::Draft;
use crate::small_file;

pub const FILE: &str = ".ssh/config";
const PURPOSE: &str = "a copy of your ssh config";

/// The sandbox has its own path to the agent, and no shared connection of the host's.
const HOST_SOCKETS: [&str; 2] = ["ControlPath", "IdentityAgent"];
const FILES: [&str; 4] = [
    "CertificateFile",
    "IdentityFile",
    "RevokedHostKeys",
    "UserKnownHostsFile",
];

pub fn copy(draft: &mut Draft, home: &Path, origin: Origin) -> Result<()> {
    let target = in_home(FILE);
    let is_mounted = |path: &Path| draft.plan.mounts.get(path).is_some();
    let mut text = Vec::new();
    // ssh would try to replace the file after each login, and complain. The first value wins.
    if is_mounted(&target.with_file_name("known_hosts")) {
        text.extend(b"UpdateHostKeys no\n");
    }
    let folder_is_shown = target.parent().is_some_and(is_mounted);
    if !is_mounted(&target) && (text.is_empty() || folder_is_shown) {
        return Ok(());
    }
    let mut copies = Copies::new("/boks/ssh", PURPOSE);
    text.extend(rewrite(home, &mut copies, &home.join(FILE)));
    let mounts = &mut draft.plan.mounts;
    mounts.set(target, Content::File(text), origin, PURPOSE);
    copies.make(draft, |_, copies, file| Ok(rewrite(home, copies, file)))
}

fn rewrite(home: &Path, copies: &mut Copies, file: &Path) -> Vec<u8> {
    let bytes = small_file::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    // A wide `Include` can match a key.
    if text.contains("PRIVATE KEY-----") {
        return Vec::new();
    }
    // Line for line, so that ssh's messages give the right numbers.
    let lines = text
        .lines()
        .map(|line| rewrite_line(home, copies, line) + "\n");
    lines.collect::<String>().into()
}

fn rewrite_line(home: &Path, copies: &mut Copies, line: &str) -> String {
    let is_separator = |c: char| c.is_whitespace() || c == '=';
    let line = line.trim();
    let (keyword, rest) = line.split_once(is_separator).unwrap_or((line, ""));
    let is_one_of = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(keyword));
    if line.starts_with('#') || is_one_of(&HOST_SOCKETS) {
        String::new()
    } else if is_one_of(&FILES) {
        line.replace(&format!("{}/", home.display()), &format!("{HOME}/"))
    } else if is_one_of(&["Include"])
        && let Some(patterns) = shlex::split(rest.trim_start_matches(is_separator))
    {
        let files = patterns.iter().flat_map(|pattern| included(home, pattern));
        let places: Vec<_> = files.map(|file| copies.place_of(file)).collect();
        match places.is_empty() {
            true => String::new(),
            false => format!("Include {}", places.join(" ")),
        }
    } else {
        line.to_owned()
    }
}

fn included(home: &Path, pattern: &str) -> Vec<PathBuf> {
    let (start, rest) = match pattern.split_once('/') {
        Some(("~" | "%d" | "${HOME}", rest)) => (home.to_owned(), rest),
        Some(("", rest)) => ("/".into(), rest),
        _ => (home.join(".ssh"), pattern),
    };
    let paths = rest.split('/').fold(vec![start], |folders, part| {
        let within = |folder: PathBuf| {
            let names = matching(&folder, part).into_iter();
            names.map(move |name| folder.join(name))
        };
        folders.into_iter().flat_map(within).collect()
    });
    paths
        .iter()
        .filter_map(|path| in_real_folder(path))
        .collect()
}
