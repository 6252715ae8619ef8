//! The pipeline from what was typed to an exit status.

mod afterword;
pub mod approval;
pub mod ground;
pub mod guess;
mod installers;
mod members;
mod merged;
mod order;
pub mod project;
pub mod prompt;
pub mod request;
pub mod resolve;
pub mod subcommand;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use crate::backend::Exit;
use crate::backend::{Backend, Role};
use crate::config::user::Backend::Auto;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Refused, Result};
use crate::image;
use crate::origin::{Origin, Sourced};
use crate::plan::Plan;
use crate::policy::{self, Inputs, Intent};
use ground::Ground;
use request::Request;
use resolve::Resolved;

/// A run that is ready to start, or to be explained.
pub struct Prepared {
    pub resolved: Resolved,
    pub ground: Ground,
    pub backend: Backend,
    pub plan: Plan,
}

pub fn run(request: &Request, dirs: &Dirs, cwd: &Path) -> Result<Exit> {
    let attempt = |backend| -> Result<Exit> {
        let prepared = prepare_on(backend, request, dirs, cwd, Intent::Run)?;
        let outcome = prepared.backend.run(&prepared.plan, Role::Tool)?;
        afterword::say(request, &prepared.plan, &outcome);
        // The process ends next, and freeing would only delay that.
        std::mem::forget(prepared);
        Ok(outcome.exit)
    };
    // `auto` finds out by running, so that a machine which allows namespaces pays for no trial.
    attempt(None).or_else(|error| {
        let is_auto = || resolve::backend(&request.options, dirs).is_ok_and(|it| it == Auto);
        let fallback =
            (error.refuses(Refused::Sandbox) && is_auto()).then(|| Backend::fallback(dirs));
        fallback
            .flatten()
            .map_or(Err(error), |podman| attempt(Some(podman)))
    })
}

pub fn prepare(request: &Request, dirs: &Dirs, cwd: &Path, intent: Intent) -> Result<Prepared> {
    let backend = Backend::settle(resolve::backend(&request.options, dirs)?, dirs)?;
    prepare_on(Some(backend), request, dirs, cwd, intent)
}

fn prepare_on(
    backend: Option<Backend>,
    request: &Request,
    dirs: &Dirs,
    cwd: &Path,
    intent: Intent,
) -> Result<Prepared> {
    let mut resolved = resolve::resolve(request, dirs, cwd)?;
    let backend = backend.map_or_else(|| Backend::choose(resolved.backend, dirs), Ok)?;
    resolved.images.engine = backend.engine();
    if !backend.can_build() {
        // What only the index composes is a convenience, and may need packages.
        (resolved.additions.compose).retain(|tool| tool.origin > Origin::Index);
    }
    let ground = ground::prepare(&resolved, dirs, cwd, &backend, intent)?;
    let args = resolved.apply_labels(&ground.config.labels);
    backend.narrow(&mut resolved.grants)?;
    let command = command(&resolved, &ground.config, args)?;
    let plan = policy::plan(&Inputs {
        name: &resolved.name,
        base: &ground.base,
        command: &command,
        grants: &resolved.grants,
        protection: &resolved.protection,
        mount_git_config: resolved.mount_git_config,
        presets: &resolved.presets,
        dirs,
        shim_dir: &resolved.shim_dir,
        cwd,
        guards: backend.guards(),
        intent,
    })?;
    Ok(Prepared {
        resolved,
        ground,
        backend,
        plan,
    })
}

pub fn work_directory() -> Result<PathBuf> {
    std::env::current_dir()
        .context(|| "cannot use the work directory")
        .map_err(|error| error.hint("it may have been deleted; change to a folder that exists"))
}

fn command(
    resolved: &Resolved,
    image: &image::Config,
    args: Vec<Sourced<OsString>>,
) -> Result<Vec<Sourced<OsString>>> {
    let from_image = |words: &[String]| {
        words
            .iter()
            .map(|word| Origin::Image.with(word.into()))
            .collect::<Vec<_>>()
    };
    let start = match (&resolved.command, args.is_empty()) {
        (Some(command), _) => command
            .value
            .iter()
            .map(|word| command.origin.with(word.clone()))
            .collect(),
        (None, true) => [from_image(&image.entrypoint), from_image(&image.cmd)].concat(),
        (None, false) if image.entrypoint.is_empty() => {
            from_image(image.cmd.get(..1).unwrap_or_default())
        }
        (None, false) => from_image(&image.entrypoint),
    };
    if start.is_empty() {
        return Err(Error::new(format!(
            "cannot run {}: its image has neither ENTRYPOINT nor CMD",
            resolved.name
        ))
        .hint("give its entry in boks.toml a `command`"));
    }
    Ok(start.into_iter().chain(args).collect())
}
