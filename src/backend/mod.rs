//! Carrying out a [`Plan`](crate::plan::Plan).

mod attend;
pub mod engine;
#[cfg(target_os = "linux")]
pub mod landlock;
pub mod lasting;
mod locate;
#[cfg(target_os = "linux")]
pub mod native;
mod outbox;
pub mod output;
mod profile;
mod shortfall;

use std::path::PathBuf;

use crate::config::images::EngineKind;
use crate::config::user;
use crate::dirs::Dirs;
use crate::error::{Refused, Result};
use crate::grants::Grants;
use crate::plan::{Guards, Plan};
use crate::store::Store;

#[derive(Clone)]
pub enum Backend {
    #[cfg(target_os = "linux")]
    Native(native::Kernel),
    #[cfg(target_os = "linux")]
    Landlock(landlock::Confinement),
    Engine(engine::Engine),
}

impl Backend {
    /// Takes `auto` for what it usually is, without trying anything.
    pub fn choose(wanted: user::Backend, dirs: &Dirs) -> Result<Self> {
        let engine = |kind| engine::Engine::connect(kind, Store::open(&dirs.store)?);
        match wanted {
            #[cfg(target_os = "linux")]
            user::Backend::Auto | user::Backend::Native => {
                let kernel = native::Kernel::probe();
                kernel.put_binary_out_of_reach()?;
                Ok(Self::Native(kernel))
            }
            #[cfg(target_os = "linux")]
            user::Backend::Landlock => landlock::Confinement::probe().map(Self::Landlock),
            #[cfg(not(target_os = "linux"))]
            user::Backend::Native | user::Backend::Landlock => {
                Err(crate::error::Error::new("that backend needs Linux")
                    .hint("use podman or docker"))
            }
            #[cfg(not(target_os = "linux"))]
            user::Backend::Auto => engine(EngineKind::Podman).map(Self::Engine),
            user::Backend::Podman => engine(EngineKind::Podman).map(Self::Engine),
            user::Backend::Docker => engine(EngineKind::Docker).map(Self::Engine),
        }
    }

    /// The backend that runs end up on. For `auto`, this takes a trial.
    pub fn settle(wanted: user::Backend, dirs: &Dirs) -> Result<Self> {
        let usual = Self::choose(wanted, dirs)?;
        let is_refused = || {
            usual
                .check()
                .is_err_and(|error| error.refuses(Refused::Sandbox))
        };
        match wanted == user::Backend::Auto && is_refused() {
            true => Ok(Self::fallback(dirs).unwrap_or(usual)),
            false => Ok(usual),
        }
    }

    /// What `auto` turns to where namespaces are refused, if that works.
    pub fn fallback(dirs: &Dirs) -> Option<Self> {
        let podman = Self::choose(user::Backend::Podman, dirs);
        let podman = podman.and_then(|podman| podman.check().map(|()| podman));
        podman.map_err(crate::ui::detail).ok()
    }

    /// Whether this machine lets it work, found out by trying.
    pub fn check(&self) -> Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => native::trial(*kernel),
            #[cfg(target_os = "linux")]
            Self::Landlock(confinement) => confinement.trial(),
            Self::Engine(engine) => engine.check(),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(_) => "native",
            #[cfg(target_os = "linux")]
            Self::Landlock(_) => "landlock",
            Self::Engine(engine) => engine.client.kind.name(),
        }
    }

    /// The engine that pulls and builds for it, if boks does not.
    pub fn engine(&self) -> Option<EngineKind> {
        match self {
            Self::Engine(engine) => Some(engine.client.kind),
            #[cfg(target_os = "linux")]
            _ => None,
        }
    }

    pub fn can_build(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Landlock(_) => false,
            _ => true,
        }
    }

    pub fn guards(&self) -> Guards {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => kernel.guards(),
            #[cfg(target_os = "linux")]
            Self::Landlock(_) => landlock::GUARDS,
            Self::Engine(engine) => engine.guards(),
        }
    }

    /// Takes out of `grants` what this backend lacks. That is an error if the user asked for it.
    pub fn narrow(&self, grants: &mut Grants) -> Result<()> {
        let shortfall = match self {
            #[cfg(target_os = "linux")]
            Self::Native(_) => return Ok(()),
            #[cfg(target_os = "linux")]
            Self::Landlock(confinement) => confinement.shortfall(),
            Self::Engine(engine) => engine.shortfall(),
        };
        shortfall.apply(self.name(), grants)
    }

    /// What this backend does not guarantee for `plan`, or for some plan, a sentence each.
    pub fn limits(&self, plan: Option<&Plan>) -> Vec<String> {
        let limits = match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => kernel.limits(plan),
            #[cfg(target_os = "linux")]
            Self::Landlock(confinement) => confinement.limits(plan),
            Self::Engine(engine) => engine.limits(plan),
        };
        let applying = limits.into_iter().filter(|(applies, _)| *applies);
        applying.map(|(_, limit)| limit.into()).collect()
    }

    /// Runs the plan's command to its end. Nothing that it started is left when this returns.
    pub fn run(&self, plan: &Plan, role: Role) -> Result<Outcome> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => native::run(plan, *kernel, role),
            #[cfg(target_os = "linux")]
            Self::Landlock(confinement) => confinement.run(plan, role),
            Self::Engine(engine) => engine.run(plan, role),
        }
    }
}

/// Sentences about what a backend does not guarantee, each with whether it applies.
type Limits = Vec<(bool, &'static str)>;

/// What the sandbox is to this run of boks.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    /// The tool that was asked for: boks hands it stdin and stdout for good, and ends with it.
    Tool,
    /// A step on the way, after which boks goes on. It reads nothing, and writes to `output`.
    Step { output: std::os::fd::BorrowedFd<'a> },
}

/// The signals with which a user ends a command. A step that boks passed one on to counts as
/// killed by it, whatever its status.
pub const ENDING_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// How boks ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    /// It dies of the signal that killed the tool.
    Signal(i32),
}

/// What came of a run.
#[derive(Debug)]
pub struct Outcome {
    pub exit: Exit,
    /// Those of the plan's `discarded` paths that the tool wrote.
    pub lost: Vec<PathBuf>,
    /// Whether a failed tool tried to reach a network that it lacked. Known on a terminal only.
    pub missed_network: bool,
    /// What the relay has to tell the user, a line each, such as the hosts that it refused.
    pub notices: Vec<String>,
}

impl From<Exit> for Outcome {
    fn from(exit: Exit) -> Self {
        Self {
            exit,
            lost: Vec::new(),
            missed_network: false,
            notices: Vec::new(),
        }
    }
}
