//! From what the user wrote to host rules.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use url::Url;

use super::Draft;
use crate::config::spec::Provider;
use crate::error::{Context, Error, Result};
use crate::net::addresses::reach_needed;
use crate::net::mirrors::{Credentials, User};
use crate::origin::{Origin, Sourced};
use crate::plan::{Content, Host, HostRule, Network, Pattern, Reach};
use crate::policy::host_network;

const GITHUB: [&str; 4] = [
    "github.com",
    "*.github.com:443",
    "api.github.com:443",
    "*.githubusercontent.com:443",
];
const MANAGERS: [(&str, Provider); 4] = [
    ("alpine", Provider::Apk),
    ("debian", Provider::Apt),
    ("npm", Provider::Npm),
    ("pypi", Provider::Pip),
];

/// Also gives the tool what it needs to use those hosts: CA trust, and the user's mirrors.
pub fn expand(draft: &mut Draft, hosts: &[Sourced<String>]) -> Result<Vec<Sourced<HostRule>>> {
    if !hosts.is_empty() && draft.plan.network != Network::Host {
        host_network::trust(draft);
        host_network::trust_in_place(draft);
    }
    let mut all: Vec<Sourced<HostRule>> = Vec::new();
    for Sourced { value, origin } in hosts {
        let rules = rules(draft, value, &[]);
        for rule in rules.context(|| format!("cannot allow `{value}` ({origin})"))? {
            if all.iter().all(|known| known.value != rule) {
                all.push(origin.with(rule));
            }
        }
    }
    Ok(all)
}

/// `within` has the user's presets that led here. One that names itself means the built-in one.
fn rules(draft: &mut Draft, text: &str, within: &[&str]) -> Result<Vec<HostRule>> {
    let Some(name) = text.strip_prefix('@') else {
        return Ok(vec![rule(text)?]);
    };
    let presets = draft.inputs.presets;
    if let Some(entries) = presets.get(name).filter(|_| !within.contains(&name)) {
        let (within, mut all) = ([within, &[name]].concat(), Vec::new());
        for entry in entries {
            all.extend(rules(draft, entry, &within).context(|| format!("`{entry}` in [presets]"))?);
        }
        return Ok(all);
    }
    match MANAGERS.iter().find(|(known, _)| *known == name) {
        Some(&(_, manager)) => downloads_of(draft, manager, name),
        None if name == "github" => GITHUB.into_iter().map(rule).collect(),
        None if within.contains(&name) => Err(Error::new("it includes itself")),
        None => {
            let built_in = MANAGERS.iter().map(|(name, _)| *name).chain(["github"]);
            let names = built_in.chain(presets.keys().map(String::as_str));
            let names: std::collections::BTreeSet<_> =
                names.map(|name| format!("@{name}")).collect();
            let names = Vec::from_iter(names).join(", ");
            Err(Error::new(format!("there is no such preset, only {names}")))
        }
    }
}

fn rule(text: &str) -> Result<HostRule> {
    let rule: HostRule = text.parse()?;
    match &rule.pattern {
        Pattern::Exact(Host::Address(address)) if reach_needed(*address).is_none() => {
            Err(Error::new("it is a link-local or reserved address"))
        }
        Pattern::Exact(host) if host.is_loopback() && rule.port.is_none() => {
            Err(Error::new("the sandbox has a loopback of its own")
                .hint("--forward PORT makes one of the host's ports reachable there"))
        }
        _ => Ok(rule),
    }
}

fn downloads_of(draft: &mut Draft, manager: Provider, preset: &str) -> Result<Vec<HostRule>> {
    let user = User::current(draft.inputs.dirs.home.as_deref());
    let root = draft.plan.root.tree().unwrap_or(Path::new("/")).to_owned();
    let mirrors = user.mirrors(manager, &root, Credentials::Withhold)?;
    let defaults = user.defaults(manager, &mirrors, &root, &prefixes(draft));

    let trusted = mirrors.sources.iter().chain(&defaults.from_host);
    let trusted = trusted.flat_map(|url| rules_for(url, Reach::Private));
    // An image must not be able to point the preset at this machine or its neighbours.
    let untrusted = defaults
        .from_image
        .iter()
        .flat_map(|url| rules_for(url, Reach::Public));
    let rules: Vec<_> = trusted.chain(untrusted).collect();
    if rules.is_empty() && draft.plan.network != Network::Host {
        return Err(Error::new(
            "neither your settings, this machine nor the image say where it downloads from",
        )
        .hint(format!(
            "list the hosts in boks.toml, as `{preset} = [...]` under [presets]"
        )));
    }
    for (name, value) in mirrors.env {
        draft.set_env(name, value, Origin::Host);
    }
    for (path, content) in mirrors.files {
        let content = Content::File(content);
        draft
            .plan
            .mounts
            .set(path, content, Origin::Host, "your package mirror");
    }
    Ok(rules)
}

/// The folders in which the sandbox's programs are installed, but for those a tool can change.
fn prefixes(draft: &Draft) -> Vec<PathBuf> {
    let path = draft.plan.env.get(OsStr::new("PATH"));
    let folders = path
        .into_iter()
        .flat_map(|path| std::env::split_paths(&path.value));
    folders
        .filter_map(|folder| Some(folder.parent()?.to_owned()))
        .filter(|prefix| draft.plan.root.tree().is_some() || draft.showing(prefix).is_none())
        .collect()
}

/// A server on port 80 may send its clients on to 443.
fn rules_for(url: &Url, reach: Reach) -> Vec<HostRule> {
    let Some(host) = url.host_str().and_then(Host::parse) else {
        return Vec::new();
    };
    let ports = match (url.port(), url.scheme()) {
        (Some(port), _) => vec![port],
        (None, "http") => vec![80, 443],
        (None, _) => vec![443],
    };
    let rule = |port| HostRule {
        pattern: Pattern::Exact(host.clone()),
        port: Some(port),
        reach,
    };
    ports.into_iter().map(rule).collect()
}
