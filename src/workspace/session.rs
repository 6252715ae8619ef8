//! Bringing a workspace up, and running commands in it.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::Path;

use super::control::Call;
use super::instance::Instance;
use super::{Blueprint, Phase, Place, Status, sandbox, start};
use crate::backend::lasting::Visit;
use crate::backend::{Backend, Exit, Role};
use crate::build::Builder;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::plan::Plan;
use crate::run::request::Options;
use crate::run::resolve;
use crate::{tools, ui};

/// A workspace whose definition is approved.
pub struct Session<'a> {
    pub blueprint: Blueprint,
    pub place: Place,
    dirs: &'a Dirs,
    options: &'a Options,
}

impl<'a> Session<'a> {
    pub fn new(blueprint: Blueprint, dirs: &'a Dirs, options: &'a Options) -> Self {
        let place = Place::of(&blueprint.top, dirs);
        Self {
            blueprint,
            place,
            dirs,
            options,
        }
    }

    /// Leaves a sound workspace alone, and starts any other afresh.
    pub fn up(&self, recreate: bool) -> Result<Call> {
        self.bring_up(recreate, |status| {
            !recreate
                && status.phase == Phase::Running
                && status.fingerprint == self.blueprint.fingerprint()
                && !status.is_degraded()
                && Instance::read(&self.place)
                    .is_some_and(|instance| instance.follows(&self.blueprint))
        })
    }

    pub fn restart(&self) -> Result<Call> {
        self.bring_up(false, |_| false)
    }

    fn bring_up(&self, recreate: bool, will_do: impl Fn(&Status) -> bool) -> Result<Call> {
        let settings = tools::settings(self.dirs)?;
        let wanted = self.options.backend.unwrap_or(settings.backend);
        let backend = Backend::settle(wanted, self.dirs)?;
        let _turn = self.place.take_turn()?;
        if let Ok(Some(call)) = Call::to(&self.place)
            && will_do(&call.status)
        {
            return Ok(call);
        }
        sandbox::check(&self.blueprint.definition, &backend)?;
        self.blueprint.warn();
        self.place.create()?;
        let builder = Builder::new(self.dirs, &backend, &settings.protection)?;
        let images = resolve::image_settings(self.options, self.dirs)?;
        // A build that fails leaves the running workspace as it is.
        let (instance, _lease) =
            Instance::prepare(&self.place, &self.blueprint, &builder, &images, recreate)?;
        self.place.down()?;
        instance.install(&self.place, recreate)?;
        start::supervisor(&self.blueprint, &backend, self.dirs)
            .context(|| "cannot bring the workspace up")?;
        Call::to(&self.place)?.ok_or_else(|| {
            Error::new("the workspace stopped at once").hint("boks -w logs may say why")
        })
    }

    /// The workspace as it is, brought up if need be.
    pub fn reach(&self) -> Result<Call> {
        let is_open = |status: &Status| matches!(status.phase, Phase::Running | Phase::NotReady);
        let call = match Call::to(&self.place)?.filter(|call| is_open(&call.status)) {
            Some(call) => call,
            None => self.bring_up(false, is_open)?,
        };
        if let Some(failure) = &call.status.failure {
            ui::notice(format_args!("the workspace is not ready: {failure}"));
        } else if call.status.fingerprint != self.blueprint.fingerprint() {
            ui::notice(
                "the workspace's definition has changed since it started; boks -w up applies that",
            );
        }
        Ok(call)
    }

    /// Runs a command that the user typed. `cwd` is in the worktree.
    pub fn run(&self, call: &Call, command: &[OsString], cwd: &Path) -> Result<Exit> {
        let typed = self
            .options
            .grants
            .pass_env
            .iter()
            .filter(|name| name.origin.is_typed())
            .map(|name| &*name.value);
        let definition = &self.blueprint.definition;
        let passed = definition
            .pass_env
            .iter()
            .chain(&definition.secrets)
            .map(|name| &***name)
            .chain(typed);
        let passed = passed.filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let env = passed.chain(
            self.options
                .grants
                .env
                .iter()
                .map(|variable| variable.value.clone()),
        );
        let below = cwd.strip_prefix(&self.blueprint.top).unwrap_or("".as_ref());
        let plan = call.setting.visit(command, below, env.collect());
        self.visit(call, &plan, Role::Tool)
    }

    /// Runs a line of the shell's on boks's behalf. All that it prints goes to `output`.
    pub fn step(&self, call: &Call, line: &str, output: BorrowedFd) -> Result<Exit> {
        self.visit(call, &call.setting.shell(line), Role::Step { output })
    }

    fn visit(&self, call: &Call, plan: &Plan, role: Role) -> Result<Exit> {
        let backend = Backend::choose(call.status.backend, self.dirs)?;
        Ok(backend.visit(&call.door, plan, Visit::Attended(role))?.exit)
    }
}
