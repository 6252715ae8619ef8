//! What boks says once the tool has ended: what was lost, or which grant it probably lacked.

use std::io::IsTerminal;
use std::path::Path;

use super::request::Request;
use crate::backend::{Exit, Outcome};
use crate::grants::Capability;
use crate::origin::Origin;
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

pub fn say(request: &Request, plan: &Plan, outcome: &Outcome) {
    outcome.notices.iter().for_each(ui::notice);
    let run = Ended { request, plan };
    if let Some(path) = outcome.lost.first() {
        let grant = run.spelled(
            match run.has(Capability::Paths) && run.has(Capability::Rw) {
                true => format!("--mount {}:rw", path.display()),
                false => "--cap paths,rw".into(),
            },
        );
        return ui::alert(format_args!(
            "what was written to {} is discarded with the sandbox; to keep it, add {grant}",
            path.display()
        ));
    }
    if let Exit::Code(status @ 1..) = outcome.exit
        && outcome.notices.is_empty()
        && std::io::stderr().is_terminal()
        && let Some(hint) = run
            .misunderstanding(status)
            .or_else(|| run.likely_lack(outcome))
    {
        ui::notice(hint);
    }
}

struct Ended<'a> {
    request: &'a Request,
    plan: &'a Plan,
}

impl Ended<'_> {
    fn has(&self, capability: Capability) -> bool {
        let mut granted = self.plan.capabilities.iter();
        granted.any(|granted| granted.value == capability)
    }

    fn was_given(&self, words: &[&str]) -> bool {
        let mut args = self.plan.command[1..].iter();
        args.any(|arg| words.iter().any(|word| arg.value == *word))
    }

    /// An option of boks, as this user has to type it.
    fn spelled(&self, option: impl Into<String>) -> String {
        match self.request.options.through_shim {
            true => format!("BOKS_ARGS=\"{}\"", option.into()),
            false => option.into(),
        }
    }

    /// What was typed cannot work in a sandbox, whatever is granted.
    fn misunderstanding(&self, status: u8) -> Option<String> {
        let name = self.request.tool.name.as_str();
        let through_shim = self.request.options.through_shim;
        if self.was_given(&["--cap", "--allow-host"]) {
            let place = match through_shim {
                true => "in BOKS_ARGS",
                false => "before it",
            };
            return Some(format!(
                "all that follows {name} is passed to it; boks's options go {place}"
            ));
        }
        let advice = match name {
            // With status 1, git only says that the setting is not there.
            "git" if status > 1 && policy::names_global_config(self.plan) => {
                "git gets a read-only copy of your config; to change it, edit ~/.gitconfig"
            }
            "npm" if self.was_given(&["-g", "--global"]) => {
                "npm's image is read-only; boks npx PACKAGE runs a package without installing it"
            }
            "install" if !through_shim && !self.has(Capability::Rw) => {
                "that was the tool `install`, which needs --cap rw; boks -i TOOL installs a shim"
            }
            _ => return None,
        };
        Some(advice.into())
    }

    fn likely_lack(&self, outcome: &Outcome) -> Option<String> {
        let name = self.request.tool.name.as_str();
        if outcome.missed_network {
            let all = self.spelled("--cap net");
            return Some(format!(
                "{name} has no network; {all} or --allow-host HOST grants it"
            ));
        }
        let mut paths = policy::paths_in(&self.plan.command);
        if let Some(hint) = paths.find_map(|path| self.out_of_reach(path)) {
            return Some(hint);
        }
        let writes = WRITERS.contains(&name)
            || self.was_given(&WRITING_WORDS)
            || (name == "sed" && self.was_given(&["-i"]));
        if writes && !self.has(Capability::Rw) {
            let grant = self.spelled("--cap rw");
            return Some(format!(
                "{name} may only read the work directory; {grant} lets it write"
            ));
        }
        unreplaceable_dotfile(self.plan)
    }

    fn out_of_reach(&self, path: &Path) -> Option<String> {
        let (plan, shown) = (self.plan, path.display());
        let route = symlinks::follow(&std::path::absolute(path).ok()?).ok()?;
        // A path that is yet to be made needs its folder.
        let needed = match route.exists {
            true => &route.end,
            false if !self.has(Capability::Rw) || self.has(Capability::Paths) => return None,
            false => {
                let is_folder = |folder: &&Path| folder.parent().is_some() && folder.is_dir();
                route.end.parent().filter(is_folder)?
            }
        };
        let is_images = || {
            plan.root.tree().is_some_and(|root| {
                symlinks::follow_in(root, needed).is_ok_and(|route| route.exists)
            })
        };
        let is_closed = plan
            .mounts
            .get(needed)
            .is_some_and(|mount| mount.content == Content::Unlisted);
        let is_relocated = plan.cwd.starts_with("/boks") && path.is_relative();
        match plan
            .mounts
            .covering(needed)
            .map(|(_, mount)| &mount.content)
        {
            Some(Content::Mask(_)) if route.exists => {
                let grant = self.spelled(format!("--mount {shown}"));
                Some(format!("{shown} is protected; {grant} opens it"))
            }
            None | Some(Content::Scratch { .. })
                if !is_relocated && (is_closed || !is_images()) =>
            {
                let grant = self.spelled(match self.has(Capability::Paths) || path.is_symlink() {
                    true => format!("--mount {}", needed.display()),
                    false => "--cap paths".into(),
                });
                Some(format!("{shown} is outside the sandbox; {grant} grants it"))
            }
            _ => None,
        }
    }
}

/// Many programs save by renaming a new file over the old one, which a mount does not allow.
fn unreplaceable_dotfile(plan: &Plan) -> Option<String> {
    let (target, _) = plan.mounts.within(HOME.as_ref()).find(|(_, mount)| {
        // The index names a single file only for a tool that writes it in place.
        mount.origin != Origin::Index
            && matches!(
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
