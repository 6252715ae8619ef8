//! Sandboxes that outlast their commands.

#![cfg_attr(
    not(target_os = "linux"),
    allow(unused, reason = "only Linux has them")
)]

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

#[cfg(target_os = "linux")]
use super::native;
use super::{Backend, Outcome, Role};
use crate::error::{Error, Result};
use crate::plan::Plan;

/// A running sandbox with no command of its own.
pub enum Lasting {
    #[cfg(target_os = "linux")]
    Native(native::Keeper),
}

/// What it takes to enter one, from any process of the same user.
pub struct Door {
    pub keys: Vec<OwnedFd>,
}

#[derive(Clone, Copy)]
pub enum Visit<'a> {
    /// As any other run. All that it started ends with it.
    Attended(Role<'a>),
    /// Away from boks's terminal and signals. If it succeeds, what it started stays.
    Service { output: BorrowedFd<'a> },
}

impl Backend {
    /// Ignores the plan's command. The sandbox ends with the calling thread at the latest.
    pub fn keep(&self, plan: &Plan, own_folders: &[PathBuf]) -> Result<Lasting> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => {
                native::Keeper::start(plan, *kernel, own_folders).map(Lasting::Native)
            }
            _ => Err(self.no_workspaces()),
        }
    }

    /// Runs the plan's command in a lasting sandbox, whose mounts and network it gets.
    pub fn visit(&self, door: &Door, plan: &Plan, visit: Visit) -> Result<Outcome> {
        let (role, is_service) = match visit {
            Visit::Attended(role) => (role, false),
            Visit::Service { output } => (Role::Step { output }, true),
        };
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => native::visit(
                plan,
                *kernel,
                role,
                native::Guest {
                    keys: &door.keys,
                    is_service,
                },
            ),
            _ => Err(self.no_workspaces()),
        }
    }

    /// Fails unless it can keep a sandbox. Call this before building for one.
    pub fn check_lasting(&self) -> Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(_) => Ok(()),
            _ => Err(self.no_workspaces()),
        }
    }

    fn no_workspaces(&self) -> Error {
        Error::new(format!(
            "the {} backend cannot run a workspace",
            self.name()
        ))
        .hint("that takes the native backend; boks --doctor says what it needs")
    }
}

impl Lasting {
    pub fn door(&self) -> std::io::Result<Door> {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => {
                let keys = keeper
                    .keys
                    .iter()
                    .map(|key| key.as_fd().try_clone_to_owned());
                Ok(Door {
                    keys: keys.collect::<Result<_, _>>()?,
                })
            }
        }
    }

    /// Each published port, and its address on the host.
    pub fn ports(&self) -> Vec<(u16, SocketAddr)> {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => keeper.ports.clone(),
        }
    }

    /// What the relay has to tell so far, such as the hosts that it refused.
    pub fn notices(&self) -> Vec<String> {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => keeper.notices(),
        }
    }

    /// How many connections have come to its published ports.
    pub fn connections(&self) -> u64 {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => keeper.connections(),
        }
    }

    /// Sends SIGTERM to all that runs inside. The sandbox ends once nothing does.
    pub fn ask_to_end(&self) {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => keeper.ask_to_end(),
        }
    }

    /// Returns when the sandbox has ended.
    pub fn wait(&self) {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => keeper.wait(),
        }
    }

    /// Kills what is left. Call it once.
    pub fn end(&self) {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Native(ref keeper) => keeper.end(),
        }
    }
}
