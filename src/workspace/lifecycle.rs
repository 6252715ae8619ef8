//! The verbs of a workspace.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Serialize;

use super::control::{self, Call};
use super::instance::Instance;
use super::supervisor::News;
use super::{Blueprint, Phase, Place, ServiceState, Status, log, sandbox};
use crate::backend::lasting::Visit;
use crate::backend::{Backend, Exit, Role};
use crate::build::Builder;
use crate::dirs::{self, Dirs};
use crate::error::{Context, Error, Result};
use crate::run::request::Options;
use crate::run::resolve;
use crate::{image, tools, ui};

/// How long a worktree has to be missing before `gc --volumes` deletes its volumes.
const MOURNING: Duration = Duration::from_secs(7 * 24 * 60 * 60);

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
                && status
                    .services
                    .iter()
                    .all(|service| service.state != ServiceState::GivenUp)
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
        control::stop(&self.place)?;
        instance.install(&self.place, recreate)?;
        self.start_supervisor(&backend)
            .context(|| "cannot bring the workspace up")?;
        Call::to(&self.place)?.ok_or_else(|| {
            Error::new("the workspace stopped at once").hint("boks -w logs may say why")
        })
    }

    fn start_supervisor(&self, backend: &Backend) -> Result<()> {
        let order =
            serde_json::to_string(&self.blueprint).context(|| "its path has to be UTF-8")?;
        let mut command = Command::new(dirs::own_binary()?);
        command
            .arg0("boks")
            .args(["-w", "supervise"])
            .current_dir(&self.blueprint.top);
        command
            .env_remove("BOKS_ARGS")
            .env("BOKS_BACKEND", backend.name());
        // These may be relative to the folder that this process is in.
        command.env("BOKS_CACHE_DIR", &self.dirs.store);
        command.envs(
            self.dirs
                .config_is_named
                .then_some(("BOKS_CONFIG", &self.dirs.config)),
        );
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        #[allow(
            clippy::zombie_processes,
            reason = "it is meant to outlive this process"
        )]
        let mut supervisor = command.spawn()?;
        let (Some(mut stdin), Some(stdout)) = (supervisor.stdin.take(), supervisor.stdout.take())
        else {
            unreachable!("both are pipes");
        };
        writeln!(stdin, "{order}")?;
        for line in BufReader::new(stdout).lines() {
            match serde_json::from_str(&line?)? {
                News::Output(line) if ui::shows(ui::Verbosity::Normal) => {
                    drop(writeln!(io::stderr(), "{line}"))
                }
                News::Output(_) => {}
                News::Ready => return Ok(()),
                News::Failed { message, hints } => {
                    return Err(hints.into_iter().fold(Error::new(message), Error::hint));
                }
            }
        }
        Err(Error::new("its supervisor ended").hint("boks -w logs may say why"))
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
        let backend = Backend::choose(call.status.backend, self.dirs)?;
        Ok(backend
            .visit(&call.door, &plan, Visit::Attended(Role::Tool))?
            .exit)
    }

    /// Runs a line of the shell's on boks's behalf. All that it prints goes to `output`.
    pub fn step(&self, call: &Call, line: &str, output: BorrowedFd) -> Result<Exit> {
        let (backend, plan) = (
            Backend::choose(call.status.backend, self.dirs)?,
            call.setting.shell(line),
        );
        Ok(backend
            .visit(&call.door, &plan, Visit::Attended(Role::Step { output }))?
            .exit)
    }
}

/// What `status` and `ls` show.
#[derive(Serialize)]
pub struct Summary {
    pub worktree: String,
    /// A phase, `degraded` if a service was given up, `stopped`, or `absent` without a root.
    pub state: &'static str,
    pub worktree_exists: bool,
    pub volumes: Vec<String>,
    /// Set for a worktree that `create` made.
    pub agent: Option<super::agent::Record>,
    pub image_root: Option<PathBuf>,
    pub image_config: Option<image::Config>,
    #[serde(flatten)]
    pub running: Option<Status>,
}

impl Place {
    pub fn summary(&self) -> Result<Summary> {
        let mut running = Call::to(self)?.map(|call| call.status);
        running.iter_mut().for_each(|status| status.visitors -= 1);
        let instance = Instance::read(self);
        let is_degraded = |status: &Status| {
            status
                .services
                .iter()
                .any(|service| service.state == ServiceState::GivenUp)
        };
        let state = match running
            .as_ref()
            .map(|status| (status.phase, is_degraded(status)))
        {
            Some((Phase::Starting, _)) => "starting",
            Some((Phase::Running, false)) => "running",
            Some((Phase::Running, true)) => "degraded",
            Some((Phase::NotReady, _)) => "not-ready",
            Some((Phase::Stopping, _)) => "stopping",
            None if instance.is_some() => "stopped",
            None => "absent",
        };
        let (image_root, image_config) = instance
            .map(|instance| (instance.image_root, instance.image_config))
            .unzip();
        Ok(Summary {
            worktree: self.top.to_string_lossy().into(),
            state,
            worktree_exists: self.top.is_dir(),
            volumes: self.volume_names(),
            agent: None,
            image_root,
            image_config,
            running,
        })
    }

    /// Says whether it was up. This need not wait for a start, which it ends.
    pub fn down(&self) -> Result<bool> {
        control::stop(self)
    }

    /// Stops it, and has its next start run `setup` again.
    pub(super) fn forget_set_up(&self) -> Result<()> {
        self.down()?;
        match fs::remove_file(self.instance().join(super::instance::SET_UP)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.context(|| format!("cannot change {}", self.folder.display())),
        }
    }

    /// Stops it and deletes its root.
    pub fn remove(&self, with_volumes: bool) -> Result<()> {
        self.down()?;
        let _turn = self.take_turn()?;
        self.down()?;
        match with_volumes || self.volume_names().is_empty() {
            true => self.delete(&self.folder),
            false => self.delete(&self.instance()),
        }
    }

    /// Copies the log to `out`. With `follow` that goes on while the workspace is up.
    pub fn show_log(&self, follow: bool, out: &mut impl Write) -> io::Result<()> {
        use std::os::unix::fs::MetadataExt;

        if let Ok(mut older) = File::open(log::older(&self.log())) {
            io::copy(&mut older, out)?;
        }
        let Ok(mut file) = File::open(self.log()) else {
            return Ok(());
        };
        loop {
            let goes_on = follow && matches!(Call::to(self), Ok(Some(_)));
            let next = File::open(self.log()).ok().filter(|next| {
                next.metadata().ok().map(|meta| meta.ino())
                    != file.metadata().ok().map(|meta| meta.ino())
            });
            io::copy(&mut file, out)?;
            out.flush()?;
            match next {
                Some(next) => file = next,
                None if goes_on => std::thread::sleep(Duration::from_millis(200)),
                None => return Ok(()),
            }
        }
    }
}

/// Removes the workspaces of worktrees that are gone. Gives a line for each.
pub fn collect_garbage(dirs: &Dirs, with_volumes: bool) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for place in Place::all(dirs) {
        // Any other error may be a disk that is away for now.
        if place.top.try_exists().unwrap_or(true) {
            let _ = fs::remove_file(place.missed());
            continue;
        }
        let missed = fs::metadata(place.missed()).and_then(|marker| marker.modified());
        let is_overdue = missed
            .as_ref()
            .is_ok_and(|since| since.elapsed().is_ok_and(|age| age >= MOURNING));
        place.remove(with_volumes && is_overdue)?;
        let top = place.top.display();
        if place.folder.exists() {
            if missed.is_err() {
                fs::write(place.missed(), "")?;
            }
            lines.push(format!("removed the workspace of {top}; gc --volumes deletes its volumes a week after it was first missed"));
        } else {
            lines.push(format!("removed the workspace of {top}"));
        }
    }
    Ok(lines)
}
