//! The podman and docker backends: a plan as an engine's command line.
//!
//! [`Container`] is the translation, and starts nothing. `run` and `kept` use it.

mod container;
mod filter;
mod janitor;
mod kept;
mod kept_root;
mod mounts;
mod places;
mod roots;
mod run;
mod streams;
mod variables;
mod visit;

pub use container::Container;
pub use kept::Kept;

use super::Limits;
use super::shortfall::Shortfall;
use crate::engine::{Client, Kind};
use crate::error::{Error, Result};
use crate::plan::{Guards, Network, Plan, Routing};
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct Engine {
    pub client: Client,
    store: Store,
    /// Whether root in a container is the caller.
    is_rootless: bool,
    /// Whether the client only talks to a service.
    is_remote: bool,
    /// Whether containers run on another kernel, and see the host's files through a share.
    is_in_machine: bool,
}

impl Engine {
    pub fn connect(kind: Kind, store: Store) -> Result<Self> {
        let is_linux = cfg!(target_os = "linux");
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let mut engine = Self {
            client: Client::find(kind)?,
            store,
            is_rootless: !rustix::process::geteuid().is_root(),
            is_remote: kind == Kind::Docker
                || !is_linux
                || is_set("CONTAINER_HOST")
                || is_set("CONTAINER_CONNECTION"),
            is_in_machine: !is_linux,
        };
        if engine.is_remote {
            let format = match kind {
                Kind::Podman => {
                    "--format=rootless={{.Host.Security.Rootless}} seccomp={{.Host.Security.SECCOMPEnabled}}"
                }
                Kind::Docker => "--format={{.SecurityOptions}} {{.OperatingSystem}}",
            };
            // Without its service, a client may only complain about the format.
            let facts = engine.client.ask(["info", format]);
            let facts = facts.or_else(|error| engine.check().and(Err(error)))?;
            let has = |signs: [&str; 2]| signs.iter().any(|sign| facts.contains(sign));
            if !has(["seccomp=true", "name=seccomp"]) {
                // Some clients report an unreachable service as one without features.
                engine.check()?;
                let name = kind.name();
                return Err(Error::new(format!(
                    "cannot use {name}: it applies no seccomp filters"
                )));
            }
            engine.is_rootless = has(["rootless=true", "name=rootless"]);
            engine.is_in_machine |= facts.contains("Docker Desktop");
        }
        Ok(engine)
    }

    /// Rootless podman has to make its namespaces even for this.
    pub(super) fn check(&self) -> Result<()> {
        let name = crate::engine::image_name(&[]);
        self.client.has_image(&name).map(drop)
    }

    pub(super) fn guards(&self) -> Guards {
        Guards {
            routing: match self.is_in_machine {
                true => Routing::Always,
                false => Routing::ForPorts,
            },
            ..Guards::default()
        }
    }

    pub(super) fn shortfall(&self) -> Shortfall {
        Shortfall {
            relay: Some("an engine's network is all or nothing; --cap net grants all of it"),
            ports: Some("an engine's published port brings outbound access; add --cap net"),
            ssh_agent: (self.is_in_machine)
                .then_some("the engine runs in a virtual machine, which a socket cannot reach"),
        }
    }

    pub(super) fn limits(&self, plan: Option<&Plan>) -> Limits {
        let on_host = plan.is_none_or(|plan| plan.network == Network::Host);
        vec![
            (
                !self.is_in_machine,
                "host sockets and FIFOs are out of reach only if the scan found them",
            ),
            (
                !self.is_in_machine && on_host,
                "net includes the host's abstract sockets",
            ),
            (
                true,
                "the engine keeps the tool's variables and generated files on disk while it runs",
            ),
            (
                !self.is_rootless && !rustix::process::geteuid().is_root(),
                "the engine runs as root, and makes no user namespace",
            ),
        ]
    }

    pub fn cannot(&self, action: impl std::fmt::Display) -> Error {
        let name = self.client.kind.name();
        Error::new(format!("the {name} backend cannot {action}"))
    }
}
