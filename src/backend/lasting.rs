//! Sandboxes that outlast their commands.

use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
use super::native;
use super::{Backend, Outcome, Role, engine};
use crate::error::{Error, Result};
use crate::plan::Plan;

/// A running sandbox with no command of its own.
pub enum Lasting {
    #[cfg(target_os = "linux")]
    Native(native::Keeper),
    Engine(Box<engine::Kept>),
}

/// What it takes to enter one, from any process of the same user.
pub struct Door {
    pub keys: Vec<OwnedFd>,
    /// Its name, if an engine has it.
    pub container: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Visit<'a> {
    /// As any other run. All that it started ends with it.
    Attended(Role<'a>),
    /// Away from boks's terminal and signals. If it succeeds, what it started stays.
    Service { output: BorrowedFd<'a> },
}

impl Backend {
    /// Ignores the plan's command. Its root started as `image`. The sandbox ends with the calling
    /// process at the latest.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn keep(&self, plan: &Plan, image: &Path, own_folders: &[PathBuf]) -> Result<Lasting> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(kernel) => {
                native::Keeper::start(plan, *kernel, own_folders).map(Lasting::Native)
            }
            #[cfg(target_os = "linux")]
            Self::Landlock(_) => Err(self.no_workspaces()),
            Self::Engine(engine) => Ok(Lasting::Engine(engine.keep(plan, image)?.into())),
        }
    }

    /// Runs the plan's command in a lasting sandbox, whose mounts and network it gets.
    pub fn visit(&self, door: &Door, plan: &Plan, visit: Visit) -> Result<Outcome> {
        match (self, &door.container) {
            #[cfg(target_os = "linux")]
            (Self::Native(kernel), None) => {
                let (role, is_service) = match visit {
                    Visit::Attended(role) => (role, false),
                    Visit::Service { output } => (Role::Step { output }, true),
                };
                let keys = &door.keys;
                native::visit(plan, *kernel, role, native::Guest { keys, is_service })
            }
            (Self::Engine(engine), Some(name)) => engine.visit(name, plan, visit).map(Into::into),
            _ => Err(self.no_workspaces()),
        }
    }

    /// Fails unless it can keep a sandbox. Call this before building for one.
    pub fn check_lasting(&self) -> Result<()> {
        self.can_build()
            .then_some(())
            .ok_or_else(|| self.no_workspaces())
    }

    fn no_workspaces(&self) -> Error {
        Error::new(format!(
            "the {} backend cannot run a workspace",
            self.name()
        ))
        .hint("that takes a root and a network of its own; boks --doctor says which backends work")
    }
}

impl Lasting {
    pub fn door(&self) -> std::io::Result<Door> {
        Ok(match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => Door {
                keys: keeper
                    .keys
                    .iter()
                    .map(OwnedFd::try_clone)
                    .collect::<Result<_, _>>()?,
                container: None,
            },
            Self::Engine(kept) => Door {
                keys: Vec::new(),
                container: Some(kept.name.clone()),
            },
        })
    }

    /// Each published port, and its address on the host.
    pub fn ports(&self) -> Vec<(u16, SocketAddr)> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => keeper.ports.clone(),
            Self::Engine(kept) => kept.ports.clone(),
        }
    }

    /// What the relay has to tell so far, such as the hosts that it refused.
    pub fn notices(&self) -> Vec<String> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => keeper.notices(),
            Self::Engine(_) => Vec::new(),
        }
    }

    /// How many connections have come to its published ports. An engine does not say.
    pub fn connections(&self) -> Option<u64> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => keeper.connections().into(),
            Self::Engine(_) => None,
        }
    }

    /// Sends SIGTERM to all that runs inside. The sandbox ends once nothing does.
    pub fn ask_to_end(&self) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => keeper.ask_to_end(),
            Self::Engine(kept) => kept.ask_to_end(),
        }
    }

    /// Returns when the sandbox has ended.
    pub fn wait(&self) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => keeper.wait(),
            Self::Engine(kept) => kept.wait(),
        }
    }

    /// Kills what is left. Call it once.
    pub fn end(&self) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(keeper) => keeper.end(),
            Self::Engine(kept) => kept.end(),
        }
    }
}
