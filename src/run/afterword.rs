//! What boks says once the tool has ended: what was lost, or which grant it probably lacked.

use std::io::IsTerminal;

use crate::backend::{Exit, Outcome};
use crate::grants::Capability;
use crate::plan::{Access, Content, HOME, Kind, Plan};
use crate::{policy, symlinks, ui};

/// Tools, subcommands and options that exist in order to write.
const WRITERS: [&str; 12] = [
    "chmod", "cp", "ln", "make", "mkdir", "mv", "patch", "rm", "rmdir", "tee", "touch", "unzip",
];
const WRITING_WORDS: [&str; 11] = [
    "--fix",
    "--in-place",
    "--output",
    "--write",
    "build",
    "fmt",
    "format",
    "init",
    "install",
    "new",
    "venv",
];

pub fn say(name: &str, plan: &Plan, outcome: &Outcome) {
    outcome.notices.iter().for_each(ui::notice);
    if let Some(path) = outcome.lost.first() {
        let has_both = [Capability::Paths, Capability::Rw].map(|capability| has(plan, capability));
        let grant = match has_both {
            [true, true] => format!("--mount {}:rw", path.display()),
            _ => "--cap paths,rw".into(),
        };
        return ui::alert(format_args!(
            "what was written to {} is discarded with the sandbox; to keep it, add {grant}",
            path.display()
        ));
    }
    if matches!(outcome.exit, Exit::Code(1..))
        && outcome.notices.is_empty()
        && std::io::stderr().is_terminal()
        && let Some(hint) = likely_lack(name, plan, outcome)
    {
        ui::notice(hint);
    }
}

fn has(plan: &Plan, capability: Capability) -> bool {
    plan.capabilities
        .iter()
        .any(|granted| granted.value == capability)
}

fn likely_lack(name: &str, plan: &Plan, outcome: &Outcome) -> Option<String> {
    let has = |capability| has(plan, capability);
    if outcome.missed_network {
        return Some(format!(
            "{name} has no network; --cap net or --allow-host HOST grants it"
        ));
    }
    for path in policy::paths_in(&plan.command) {
        let Some(route) = std::path::absolute(path)
            .and_then(|path| symlinks::follow(&path))
            .ok()
            .filter(|route| route.exists)
        else {
            continue;
        };
        let shown = path.display();
        let is_images = || {
            plan.root.tree().is_some_and(|root| {
                symlinks::follow_in(root, &route.end).is_ok_and(|route| route.exists)
            })
        };
        let is_closed = plan
            .mounts
            .get(&route.end)
            .is_some_and(|mount| mount.content == Content::Unlisted);
        let is_relocated = plan.cwd.starts_with("/boks") && path.is_relative();
        match plan
            .mounts
            .covering(&route.end)
            .map(|(_, mount)| &mount.content)
        {
            Some(Content::Mask(_)) => {
                return Some(format!("{shown} is protected; --mount {shown} opens it"));
            }
            None | Some(Content::Scratch { .. })
                if !is_relocated && (is_closed || !is_images()) =>
            {
                let flag = if has(Capability::Paths) || path.is_symlink() {
                    format!("--mount {}", route.end.display())
                } else {
                    "--cap paths".into()
                };
                return Some(format!("{shown} is outside the sandbox; {flag} grants it"));
            }
            _ => {}
        }
    }
    let args = || plan.command[1..].iter().map(|word| &word.value);
    let writes = WRITERS.contains(&name)
        || args().any(|word| {
            WRITING_WORDS.iter().any(|writing| word == writing) || (name == "sed" && word == "-i")
        });
    (writes && !has(Capability::Rw))
        .then(|| format!("{name} may only read the work directory; --cap rw lets it write"))
        .or_else(|| unreplaceable_dotfile(plan))
}

/// Many programs save by renaming a new file over the old one, which a mount does not allow.
fn unreplaceable_dotfile(plan: &Plan) -> Option<String> {
    let (target, _) = plan.mounts.within(HOME.as_ref()).find(|(_, mount)| {
        matches!(
            mount.content,
            Content::Host {
                kind: Kind::File,
                access: Access::Write,
                ..
            }
        )
    })?;
    Some(format!(
        "~/{} can be written but not replaced; if saving it failed, name a folder in `dotfiles` instead",
        target.strip_prefix(HOME).ok()?.display()
    ))
}
