//! `--explain`: what a run would get, and why.
//!
//! It shows the names of variables and never a value, nor what is in a generated file.

use std::path::Path;

use serde::Serialize;

use crate::dirs::Dirs;
use crate::error::Result;
use crate::origin::{Origin, Sourced};
use crate::plan::{Access, Content, Mask, Mount, Network};
use crate::policy::Intent;
use crate::run::request::Request;
use crate::run::{self, Prepared};
use crate::ui;

#[derive(Serialize)]
struct Explanation {
    tool: String,
    backend: &'static str,
    image: Sourced<String>,
    digest: Option<String>,
    additions: Vec<Sourced<String>>,
    command: Vec<Sourced<String>>,
    cwd: String,
    capabilities: Vec<Sourced<String>>,
    network: &'static str,
    /// Published ports, forwarded services and allowed hosts.
    links: Vec<Sourced<String>>,
    filter: Vec<&'static str>,
    mounts: Vec<Place>,
    masks: Vec<Place>,
    variables: Vec<Sourced<String>>,
    /// What this backend or kernel does not guarantee for this run.
    limits: Vec<String>,
}

#[derive(Serialize)]
struct Place {
    path: String,
    access: &'static str,
    /// The host path, or where a link leads.
    source: Option<String>,
    purpose: &'static str,
    origin: Origin,
}

pub fn explain(request: &Request, dirs: &Dirs, json: bool) -> Result<()> {
    let prepared = run::prepare(request, dirs, &run::work_directory()?, Intent::Explain)?;
    super::show(json, &Explanation::of(&prepared), Explanation::text)
}

fn texts<T>(items: &[Sourced<T>], text: impl Fn(&T) -> String) -> Vec<Sourced<String>> {
    items
        .iter()
        .map(|item| item.origin.with(text(&item.value)))
        .collect()
}

impl Explanation {
    fn of(
        Prepared {
            resolved,
            ground,
            backend,
            plan,
        }: &Prepared,
    ) -> Self {
        let (masks, mounts): (Vec<_>, Vec<_>) = plan
            .mounts
            .iter()
            .partition(|(_, mount)| matches!(mount.content, Content::Mask(_)));
        Self {
            tool: resolved.name.clone(),
            backend: backend.name(),
            image: resolved.image.origin.with(resolved.image.value.to_string()),
            digest: ground.image.as_ref().map(|image| image.digest.to_string()),
            additions: ground.additions.clone(),
            command: texts(&plan.command, |word| word.to_string_lossy().into()),
            cwd: plan.cwd.to_string_lossy().into(),
            capabilities: texts(&plan.capabilities, ToString::to_string),
            network: match plan.network {
                Network::Host => "host",
                Network::Private(_) => "private",
                Network::Routed(_) => "engine",
            },
            links: match &plan.network {
                Network::Private(links) => links.describe(),
                Network::Host => Vec::new(),
                Network::Routed(ports) => texts(ports, |port| {
                    format!("publishes {port} on the host's loopback")
                }),
            },
            filter: plan.filter.profiles().collect(),
            mounts: mounts.into_iter().map(Place::of).collect(),
            masks: masks.into_iter().map(Place::of).collect(),
            variables: plan
                .env
                .iter()
                .map(|(name, value)| value.origin.with(name.to_string_lossy().into()))
                .collect(),
            limits: backend.limits(Some(plan)),
        }
    }

    fn text(&self) -> String {
        let sourced = |item: &Sourced<String>| format!("{}  ({})", item.value, item.origin);
        let each = |items: &[Sourced<String>]| items.iter().map(sourced).collect::<Vec<_>>();
        let by_origin = |items: &[Sourced<String>]| {
            let runs = items.chunk_by(|one, other| one.origin == other.origin);
            let quoted = |word: &Sourced<String>| {
                shlex::try_quote(&word.value).map_or(word.value.clone(), String::from)
            };
            runs.map(|run| {
                sourced(
                    &run[0]
                        .origin
                        .with(run.iter().map(quoted).collect::<Vec<_>>().join(" ")),
                )
            })
            .collect()
        };
        let mut variables = self.variables.clone();
        variables.sort_by_key(|name| name.origin);
        let network = match self.network {
            "host" => "the host's",
            "engine" => "the engine's, with outbound access",
            _ => "a loopback of its own",
        };
        let sections: [(&str, Vec<String>); 12] = [
            ("tool", vec![self.tool.clone()]),
            ("backend", vec![self.backend.into()]),
            (
                "image",
                [sourced(&self.image)]
                    .into_iter()
                    .chain(self.digest.clone())
                    .chain(each(&self.additions))
                    .collect(),
            ),
            ("command", by_origin(&self.command)),
            ("cwd", vec![self.cwd.clone()]),
            ("granted", each(&self.capabilities)),
            (
                "network",
                [network.into()]
                    .into_iter()
                    .chain(each(&self.links))
                    .collect(),
            ),
            ("filter", vec![self.filter.join(" + ")]),
            ("mounts", self.mounts.iter().map(Place::line).collect()),
            ("masks", self.masks.iter().map(Place::line).collect()),
            ("variables", by_origin(&variables)),
            ("limits", self.limits.clone()),
        ];
        let mut text = String::new();
        for (mut heading, mut lines) in sections {
            if lines.is_empty() {
                lines.push("none".into());
            }
            for line in lines {
                let heading = std::mem::take(&mut heading);
                text += &format!("{heading:<11}{}\n", ui::printable_line(&line));
            }
        }
        text
    }
}

impl Place {
    fn of((target, mount): (&Path, &Mount)) -> Self {
        let (access, source) = match &mount.content {
            Content::Host { path, access, .. } => {
                let access = match access {
                    Access::Read => "read-only",
                    Access::Write => "writable",
                    Access::Connect => "socket",
                    Access::Device => "device",
                };
                (access, Some(path))
            }
            Content::Scratch { .. } | Content::Proc { .. } | Content::Pts => ("private", None),
            Content::Outbox { folder, .. } => ("output", Some(folder)),
            Content::Folder | Content::File(_) => ("generated", None),
            Content::Unlisted => ("unlisted", None),
            Content::Link(to) => ("link", Some(to)),
            Content::Cgroup | Content::Mask(Mask::ReadOnly) => ("read-only", None),
            Content::Mask(Mask::Empty) => ("empty", None),
            Content::Mask(Mask::Denied(_) | Mask::Redirected(_)) => ("denied", None),
            Content::Mask(Mask::Pinned) => ("pinned", None),
        };
        Self {
            path: target.to_string_lossy().into(),
            access,
            source: source.map(|path| path.to_string_lossy().into()),
            purpose: mount.purpose,
            origin: mount.origin,
        }
    }

    fn line(&self) -> String {
        let Self {
            path,
            access,
            purpose,
            origin,
            ..
        } = self;
        let source = self.source.as_ref().filter(|&source| source != path);
        let source = source.map_or(String::new(), |source| format!(" -> {source}"));
        format!("{access:<10}{path}{source}  ({purpose}; {origin})")
    }
}
