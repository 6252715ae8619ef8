//! The plan of each command that runs in a workspace.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::origin::Origin;
use crate::plan::{Filter, Network, Plan, Root, User};
use crate::policy::{arguments, locale};
use crate::symlinks::{self, under};

/// What all commands in a workspace have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    /// The worktree, inside.
    pub top: OsString,
    image: OsString,
    env: Vec<(OsString, OsString)>,
    user: User,
    filter: Filter,
}

impl Setting {
    pub fn of(plan: &Plan) -> Self {
        Self {
            top: plan.cwd.clone().into(),
            image: plan.root.tree().unwrap_or("/".as_ref()).into(),
            env: plan
                .env
                .iter()
                .map(|(name, value)| (name.clone(), value.value.clone()))
                .collect(),
            user: plan.user,
            filter: plan.filter,
        }
    }

    /// For the workspace's own commands.
    pub fn shell(&self, line: &str) -> Plan {
        self.command(
            &["/bin/sh", "-c", line].map(OsString::from),
            Origin::Project,
        )
    }

    /// For a command that the user typed, in the folder `below` the worktree's top.
    pub fn visit(
        &self,
        command: &[OsString],
        below: &Path,
        env: Vec<(OsString, OsString)>,
    ) -> Plan {
        let mut plan = self.command(command, Origin::CommandLine);
        plan.cwd = under(&plan.cwd, below);
        for name in locale::AS_THEY_ARE {
            plan.env.remove(OsStr::new(name));
        }
        let terminal = locale::AS_THEY_ARE
            .iter()
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let terminal = terminal.map(|(name, value): (OsString, _)| {
            match name == "TERM" && !self.knows_terminal(&value) {
                true => (name, "xterm".into()),
                false => (name, value),
            }
        });
        let own = terminal
            .chain([("PWD".into(), plan.cwd.clone().into())])
            .chain(env);
        plan.env
            .extend(own.map(|(name, value)| (name, Origin::Host.with(value))));
        plan.descriptors = arguments::descriptors(&plan.command);
        plan
    }

    /// The caller's description of it cannot be mounted once the workspace is up.
    fn knows_terminal(&self, term: &OsStr) -> bool {
        let initial = OsStr::from_bytes(term.as_bytes().get(..1).unwrap_or_default());
        let entries = locale::TERMINFO.map(|folder| Path::new(folder).join(initial).join(term));
        term == "dumb"
            || entries.iter().any(|entry| {
                symlinks::follow_in(self.image.as_ref(), entry).is_ok_and(|route| route.exists)
            })
    }

    /// The mounts and the network are the workspace's, so this has none of its own.
    fn command(&self, words: &[OsString], origin: Origin) -> Plan {
        let env = self.env.iter().cloned();
        Plan {
            root: Root::Empty,
            mounts: Default::default(),
            cwd: self.top.clone().into(),
            command: words.iter().map(|word| origin.with(word.clone())).collect(),
            env: env
                .map(|(name, value)| (name, Origin::Project.with(value)))
                .collect(),
            user: self.user,
            network: Network::Host,
            filter: self.filter,
            capabilities: Vec::new(),
            descriptors: Vec::new(),
            discarded: Vec::new(),
        }
    }
}
