//! npm's `registry`, the registries of scopes, and their tokens.

use std::collections::BTreeMap;
use std::path::PathBuf;

use url::Url;

use super::{Findings, User, required_address, unquoted};
use crate::error::Result;

const SECRETS: [&str; 4] = ["_authToken", "_auth", "username", "_password"];

pub fn find(user: &User, found: &mut Findings) -> Result<()> {
    let settings = settings(user);
    let mut npmrc = String::new();
    for (key, value) in &settings {
        if key == "registry" {
            let registry = found.source(required_address(value, key)?);
            found.mirrors.replaces_default = true;
            found.mirrors.env.push(("npm_config_registry", registry));
        } else if key.starts_with('@') && key.ends_with(":registry") {
            npmrc += &line(key, &found.source(required_address(value, key)?));
        }
    }
    for (key, value) in &settings {
        let is_for = |source: &Url| is_secret_for(key, source);
        if found.mirrors.sources.iter().any(is_for) && found.may_tell_secret() {
            npmrc += &line(key, value);
        }
    }
    if !npmrc.is_empty() {
        found.file("npm_config_globalconfig", "npmrc", npmrc);
    }
    found.authority(user, "npm_config_cafile", settings.get("cafile"));
    Ok(())
}

/// npm reads a value in double quotes as JSON.
fn line(key: &str, value: &str) -> String {
    format!("{key}={}\n", serde_json::Value::from(value))
}

/// Such a key reads `//HOST/PATH/:_authToken`.
fn is_secret_for(key: &str, source: &Url) -> bool {
    key.rsplit_once(':').is_some_and(|(place, name)| {
        let place = format!("{}:{}/", source.scheme(), place.trim_end_matches('/'));
        let is_above = |place: Url| format!("{source}/").starts_with(place.as_str());
        SECRETS.contains(&name) && Url::parse(&place).is_ok_and(is_above)
    })
}

fn settings(user: &User) -> BTreeMap<String, String> {
    // `npm run` exports the project's .npmrc to its scripts, in lower case.
    let is_in_script = user.variable("npm_execpath").is_some();
    let variables = user.variables.iter().filter_map(|(name, value)| {
        let (prefix, key) = name.split_at_checked("npm_config_".len())?;
        let counts = prefix.eq_ignore_ascii_case("npm_config_")
            && !(is_in_script && prefix == "npm_config_")
            && !value.is_empty();
        let key = match key.starts_with("//") {
            true => key.to_owned(),
            false => key.to_lowercase(),
        };
        counts.then(|| (key, value.clone()))
    });
    let variables: BTreeMap<_, _> = variables.collect();

    let named = |key: &str| user.path(variables.get(key)?);
    let mut files = match named("globalconfig") {
        Some(file) => vec![file],
        None => ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"]
            .map(PathBuf::from)
            .into(),
    };
    files.extend(named("userconfig").or_else(|| user.in_home(".npmrc")));

    let mut settings = BTreeMap::new();
    for text in files.iter().filter_map(|file| user.system.text(file)) {
        let lines = text.lines().map(str::trim);
        let lines = lines.take_while(|line| !line.starts_with('['));
        let lines = lines.filter(|line| !line.starts_with(['#', ';']));
        for (key, value) in lines.filter_map(|line| line.split_once('=')) {
            settings.insert(expand(user, plain(key)), expand(user, plain(value)));
        }
    }
    settings.extend(variables);
    settings.retain(|_, value| !value.is_empty());
    settings
}

/// Without its quotes, or else without its comment.
fn plain(text: &str) -> &str {
    let text = text.trim();
    match unquoted(text) {
        within if within != text => within,
        _ => unquoted(text.split(['#', ';']).next().unwrap_or(text).trim_end()),
    }
}

/// Fills in `${NAME}`, and `${NAME?}`, which may be unset.
fn expand(user: &User, mut text: &str) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        expanded += before;
        match user.variable(name.trim_end_matches('?')) {
            Some(value) => expanded += value,
            None if name.ends_with('?') => {}
            None => expanded += &format!("${{{name}}}"),
        }
        text = after;
    }
    expanded + text
}
