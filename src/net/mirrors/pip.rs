//! pip's `index-url` and its kin.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Findings, User, netrc, required_address, web_address};
use crate::error::Result;

pub fn find(user: &User, found: &mut Findings) -> Result<()> {
    let settings = settings(user);
    let netrc = user.variable("NETRC").and_then(|file| user.path(file));
    let netrc = netrc.or_else(|| user.in_home(".netrc"));
    let netrc = netrc.and_then(|file| user.system.text(file));
    let with_login = |url| netrc::with_login(url, netrc.as_deref().unwrap_or_default());
    let words = |key: &str| {
        settings
            .get(key)
            .into_iter()
            .flat_map(|v| v.split_whitespace())
    };

    if let Some(index) = words("index-url").next() {
        let index = found.source(with_login(required_address(index, "index-url")?));
        found.mirrors.replaces_default = true;
        found.mirrors.env.push(("UV_INDEX_URL", index.clone()));
        found.mirrors.env.push(("PIP_INDEX_URL", index));
    }
    for (key, variable) in [
        ("extra-index-url", "PIP_EXTRA_INDEX_URL"),
        ("find-links", "PIP_FIND_LINKS"),
    ] {
        let mut addresses = Vec::new();
        for word in words(key) {
            addresses.extend(web_address(word, key)?.map(|url| found.source(with_login(url))));
        }
        if !addresses.is_empty() {
            found.mirrors.env.push((variable, addresses.join(" ")));
        }
    }
    let trusted: Vec<_> = words("trusted-host").collect();
    if !trusted.is_empty() {
        found
            .mirrors
            .env
            .push(("PIP_TRUSTED_HOST", trusted.join(" ")));
    }
    found.authority(user, "PIP_CERT", settings.get("cert"));
    Ok(())
}

/// As `pip install` ranks them: variables, then `[install]`, then `[global]`.
fn settings(user: &User) -> BTreeMap<String, String> {
    let mut by_section = BTreeMap::new();
    for text in files(user).iter().filter_map(|file| user.system.text(file)) {
        read_ini(&text, &mut by_section);
    }
    let section = |wanted: &'static str| {
        let entries = by_section
            .iter()
            .filter(move |((name, _), _)| name == wanted);
        entries.map(|((_, key), value)| (key.clone(), value))
    };
    let variables = user.variables.iter();
    let variables = variables.filter_map(|(name, v)| Some((key(name.strip_prefix("PIP_")?), v)));
    let all = section("global").chain(section("install")).chain(variables);
    all.filter(|(_, value)| !value.trim().is_empty())
        .map(|(key, value)| (key, value.trim().to_owned()))
        .collect()
}

/// Weakest first. A virtual environment's file is the project's.
fn files(user: &User) -> Vec<PathBuf> {
    let named = user.variable("PIP_CONFIG_FILE");
    if named == Some("/dev/null") {
        return Vec::new();
    }
    let shared = user.variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg");
    let shared = shared.split(':').filter_map(|folder| user.path(folder));
    let mut files: Vec<_> = shared.map(|folder| folder.join("pip/pip.conf")).collect();
    files.push("/etc/pip.conf".into());
    match named.and_then(|file| user.system.resolve(user.path(file)?)) {
        Some(file) => files.push(file),
        None => {
            files.extend(user.in_home(".pip/pip.conf"));
            files.extend(user.in_config("pip/pip.conf"));
        }
    }
    files
}

/// Python's dialect: a line that is indented further than its key continues the value.
fn read_ini(text: &str, settings: &mut BTreeMap<(String, String), String>) {
    let mut section = "";
    let mut open: Option<(usize, &mut String)> = None;
    for line in text.lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((_, value)) = open.as_mut().filter(|(outer, _)| indent > *outer) {
            value.extend(["\n", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|l| l.split_once(']')) {
            (section, open) = (name, None);
        } else if let Some((name, text)) = line.split_once(['=', ':']) {
            let value = settings.entry((section.into(), key(name))).or_default();
            *value = text.into();
            open = Some((indent, value));
        }
    }
}

fn key(name: &str) -> String {
    let name = name.trim().trim_start_matches("--");
    name.to_lowercase().replace('_', "-")
}
