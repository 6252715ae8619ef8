//! Carrying out a [`Plan`](crate::plan::Plan).

#[cfg(target_os = "linux")]
pub mod native;
mod outbox;

use std::path::PathBuf;

use crate::config::user;
use crate::error::Result;
use crate::plan::{Guards, Network, Plan};

pub enum Backend {
    Native(native::Kernel),
}

impl Backend {
    pub fn choose(wanted: user::Backend) -> Result<Self> {
        match wanted {
            user::Backend::Auto | user::Backend::Native => {
                let kernel = native::Kernel::probe();
                kernel.put_binary_out_of_reach()?;
                Ok(Self::Native(kernel))
            }
            other => Err(crate::error::Error::new(format!(
                "this build has no {other:?} backend"
            ))),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Native(_) => "native",
        }
    }

    pub fn guards(&self) -> Guards {
        match self {
            Self::Native(kernel) => kernel.guards(),
        }
    }

    /// What this backend does not guarantee for `plan`, a sentence each.
    pub fn limits(&self, plan: &Plan) -> Vec<String> {
        let guards = self.guards();
        let limits = [
            (
                !guards.named_sockets,
                "host sockets are out of reach only if the scan found them (Linux 7.1 closes all)",
            ),
            (
                !guards.abstract_sockets && plan.network == Network::Host,
                "net includes the host's abstract sockets (Linux 6.12 closes them)",
            ),
        ];
        limits
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, limit)| limit.into())
            .collect()
    }

    /// Runs the plan's command to its end. Nothing that it started is left when this returns.
    pub fn run(&self, plan: &Plan, role: Role) -> Result<Outcome> {
        match self {
            Self::Native(kernel) => native::run(plan, *kernel, role),
        }
    }
}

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
