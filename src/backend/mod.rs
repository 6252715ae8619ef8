//! Carrying out a [`Plan`](crate::plan::Plan).

mod attend;
#[cfg(target_os = "linux")]
pub mod landlock;
pub mod lasting;
mod locate;
#[cfg(target_os = "linux")]
pub mod native;
mod outbox;
mod shortfall;

use std::path::PathBuf;

use crate::config::user;
use crate::error::Result;
use crate::grants::Grants;
use crate::plan::{Guards, Plan};

#[derive(Clone)]
pub enum Backend {
    Native(native::Kernel),
    Landlock(landlock::Confinement),
}

impl Backend {
    /// Takes `auto` at its word, without trying anything.
    pub fn choose(wanted: user::Backend) -> Result<Self> {
        match wanted {
            user::Backend::Auto | user::Backend::Native => {
                let kernel = native::Kernel::probe();
                kernel.put_binary_out_of_reach()?;
                Ok(Self::Native(kernel))
            }
            user::Backend::Landlock => landlock::Confinement::probe().map(Self::Landlock),
            other => Err(crate::error::Error::new(format!(
                "this build has no {other:?} backend"
            ))),
        }
    }

    /// Whether this machine lets it work, found out by trying.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Native(kernel) => native::trial(*kernel),
            Self::Landlock(confinement) => confinement.trial(),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Native(_) => "native",
            Self::Landlock(_) => "landlock",
        }
    }

    pub fn guards(&self) -> Guards {
        match self {
            Self::Native(kernel) => kernel.guards(),
            Self::Landlock(_) => landlock::GUARDS,
        }
    }

    /// Takes out of `grants` what this backend lacks. That is an error if the user asked for it.
    pub fn narrow(&self, grants: &mut Grants) -> Result<()> {
        let shortfall = match self {
            Self::Native(_) => return Ok(()),
            Self::Landlock(confinement) => confinement.shortfall(),
        };
        shortfall.apply(self.name(), grants)
    }

    /// What this backend does not guarantee for `plan`, or for some plan, a sentence each.
    pub fn limits(&self, plan: Option<&Plan>) -> Vec<String> {
        let limits = match self {
            Self::Native(kernel) => kernel.limits(plan),
            Self::Landlock(confinement) => confinement.limits(plan),
        };
        let applying = limits.into_iter().filter(|(applies, _)| *applies);
        applying.map(|(_, limit)| limit.into()).collect()
    }

    /// Runs the plan's command to its end. Nothing that it started is left when this returns.
    pub fn run(&self, plan: &Plan, role: Role) -> Result<Outcome> {
        match self {
            Self::Native(kernel) => native::run(plan, *kernel, role),
            Self::Landlock(confinement) => confinement.run(plan, role),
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
