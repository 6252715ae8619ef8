//! RUN.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::account;
use super::instruction::{Command, Run};
use super::mounts::Mounts;
use super::stages::Task;
use super::state::Snapshot;
use super::syntax::first_word;
use crate::backend::Exit;
use crate::build::Failure;
use crate::build::stage::ROOT;
use crate::error::Result;
use crate::policy::PROXY_VARIABLES;
use crate::policy::step::Step;

const SCRIPT: &str = "/boks/script";

impl Task<'_> {
    pub fn run(&self, run: &Run) -> Result<Snapshot> {
        let cwd = self.state.absolute(".");
        let on = self.with_folder(&cwd)?;
        let (command, script) = match &run.command {
            Command::Script(text) => (interpreter(text), Some(text)),
            command => (self.state.words(command), None),
        };
        // The proxies need no ARG.
        let given = self
            .build
            .request
            .args
            .iter()
            .map(|(name, value)| (&**name, &**value));
        let proxies = given.filter(|(name, _)| PROXY_VARIABLES.contains(name));
        let env: BTreeMap<_, _> = proxies.chain(self.scope.variables.clone()).collect();
        let user = self.state.config.user.as_deref().unwrap_or_default();
        let mounts = Mounts::find(self, &run.mounts)?;

        let inputs = (
            &command,
            script,
            &env,
            user,
            &cwd,
            run.network,
            &mounts.identity,
        );
        self.step(&on, &inputs, |entry| {
            if run.network {
                self.need_network()?;
            }
            let account = account::find(&on.root, user)?;
            let env = [("HOME", &*account.home)].into_iter().chain(env.clone());
            let step = Step {
                command: command.iter().map(OsString::from).collect(),
                env: env
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect(),
                cwd: cwd.clone(),
                files: Vec::from_iter(script.map(|text| (SCRIPT.into(), text.clone().into()))),
                network: run.network,
                user: account.user,
            };
            let mut stage = on.stage();
            let mounted = mounts.prepare(&on.root, entry, &mut stage.base.mounts)?;
            let outcome = self.build.builder.change_root(&stage, &step, entry);
            outcome.map_err(|failure| match failure {
                Failure::Command {
                    exit: Exit::Code(code),
                    ..
                } => failure.into_error(&format!("the command (status {code})")),
                _ => failure.into_error("the command"),
            })?;
            mounted.clear_away(&entry.join(ROOT), &on.root)
        })
    }
}

/// The command that Linux would make of a script's `#!` line.
fn interpreter(script: &str) -> Vec<String> {
    let (program, argument) = first_word(script[2..].lines().next().unwrap_or_default());
    let words = [program, argument, SCRIPT].into_iter();
    words
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}
