//! The backend for machines that refuse user namespaces: Landlock and seccomp, and nothing else.
//!
//! The tool runs among the host's own paths, and the plan's mounts become the rights that it has on
//! them. `docs/backends.md` lists what that cannot guarantee.

mod job;
mod orphans;
mod rights;
mod stand_in;

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::process::Command;

use rustix::io::FdFlags;
use rustix::process::{Pid, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::attend::Attended;
use super::shortfall::Shortfall;
use super::{Limits, Outcome, Role, locate, native};
use crate::error::{Context, Error, Result};
use crate::grants::Capability;
use crate::plan::{Filter, Guards, Network, Plan, Routing};
use crate::sys::landlock::{self, Ruleset};
use crate::sys::seccomp::{self, Instruction, op};
use crate::sys::{self, entry, inherited, process, signal};
use stand_in::StandIn;

/// Where Landlock cannot guard sockets, the filter refuses to make them.
pub const GUARDS: Guards = Guards {
    fifos: true,
    named_sockets: true,
    abstract_sockets: true,
    routing: Routing::Never,
};

/// From `seccomp-profiles/landlock/`, in the order of `LANDLOCK` in the build script.
static FILTERS: [&[Instruction]; 4] = include!(concat!(env!("OUT_DIR"), "/landlock_filters.rs"));

#[derive(Clone, Copy, Debug)]
pub struct Confinement {
    kernel: native::Kernel,
}

impl Confinement {
    pub fn probe() -> Result<Self> {
        let kernel = native::Kernel::probe();
        if !kernel.has_landlock() {
            return Err(
                Error::new("cannot use the landlock backend: this kernel offers no Landlock")
                    .hint("it takes Linux 5.19 or later with `landlock` in the lsm= boot option, and no filter that hides its system calls"),
            );
        }
        Ok(Self { kernel })
    }

    fn guards_sockets(self) -> bool {
        self.kernel.guards().named_sockets
    }

    pub(super) fn shortfall(self) -> Shortfall {
        let no_network = Some("it has no network of its own; --cap net grants all of the host's");
        Shortfall {
            relay: no_network,
            ports: no_network,
            ssh_agent: (!self.guards_sockets())
                .then_some("before Linux 7.1 it cannot open one unix socket without all others"),
        }
    }

    pub(super) fn limits(self, plan: Option<&Plan>) -> Limits {
        vec![
            (
                true,
                "the names, sizes and times of all your files can be looked up, and masked folders listed",
            ),
            (
                true,
                "the tool sees the host's paths, accounts and host name, and has no /tmp, /dev/shm or loopback",
            ),
            (
                plan.is_none_or(may_write),
                "with rw, the tool can change the modes and times of all your files",
            ),
            (
                !self.kernel.scopes_signals(),
                "the tool can signal your other processes (Linux 6.12 closes that)",
            ),
            (
                true,
                "the tool can change the scheduling of your other processes",
            ),
            (true, "if boks is killed, the tool's children live on"),
        ]
    }

    /// Confines a process as a tool would be, which then finds no program.
    pub(super) fn trial(self) -> Result<()> {
        let mut command = Command::new("/");
        let ruleset = self.ruleset()?;
        let filters = [native::filter(Filter::default())].into_iter();
        confine(&mut command, ruleset, filters.chain(FILTERS).collect(), &[]);
        match command.status() {
            Err(error) if is_set_up(&error) => Err(cannot_confine(&error)),
            _ => Ok(()),
        }
    }

    fn ruleset(self) -> Result<Ruleset> {
        let sockets = match self.guards_sockets() {
            true => landlock::RESOLVE_UNIX,
            false => 0,
        };
        Ruleset::new(rights::HANDLED | sockets, self.kernel.scopes())
            .context(|| "cannot make the Landlock rules")
    }

    fn filters(self, plan: &Plan) -> Vec<&'static [Instruction]> {
        let applies = [
            true,
            !may_write(plan),
            plan.network != Network::Host,
            !self.guards_sockets(),
        ];
        let own = FILTERS.into_iter().zip(applies);
        own.filter_map(|(filter, applies)| applies.then_some(filter))
            .chain([native::filter(plan.filter)])
            .collect()
    }

    pub(super) fn run(self, plan: &Plan, role: Role) -> Result<Outcome> {
        if let Role::Step { .. } = role {
            return Err(Error::new("the landlock backend cannot install packages")
                .hint("install the tool on the host and run it as TOOL@host, or use an image that has it as a static program"));
        }
        let program = locate::program(plan)?;
        let stand_in = StandIn::make(plan)?;
        let ruleset = self.ruleset()?;
        rights::grant(&ruleset, plan, stand_in.folder())?;

        let mut command = stand_in.command(plan, &program);
        confine(&mut command, ruleset, self.filters(plan), &plan.descriptors);
        let started = orphans::adopt().and_then(|()| Attended::spawn(&mut command, true));
        let tool = started.map_err(|error| cannot_start(plan, &error))?;
        native::let_go_of_streams(plan).context(|| "cannot hand over the streams")?;
        let followed = job::follow(Pid::from_child(&tool.child));
        let ended = followed.map_err(io::Error::from).and_then(|()| tool.wait());
        orphans::end_all().context(|| "cannot end what the tool left running")?;
        Ok(ended.context(|| "cannot wait for the tool")?.0.into())
    }
}

fn may_write(plan: &Plan) -> bool {
    let mut capabilities = plan.capabilities.iter();
    capabilities.any(|capability| capability.value == Capability::Rw)
}

/// The standard library reports one number for all that fails in the child, so this is added to the
/// errors of the set-up, to tell them from those of exec.
const SET_UP: i32 = 1 << 10;

fn confine(
    command: &mut Command,
    ruleset: Ruleset,
    filters: Vec<&'static [Instruction]>,
    descriptors: &[i32],
) {
    let descriptors = descriptors.to_vec();
    let steps = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        process::close_extras_on_exec()?;
        for &fd in &descriptors {
            rustix::io::fcntl_setfd(inherited(fd), FdFlags::empty())?;
        }
        if entry::caller_ignores_sigpipe() {
            signal::ignore(libc::SIGPIPE)?;
        }
        // With no new privileges, not even root gets these back at exec.
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?;
        rustix::thread::set_no_new_privs(true)?;
        rights::grant_own_process(&ruleset)?;
        landlock::enforce(ruleset.as_fd())?;
        filters.iter().copied().try_for_each(seccomp::install)
    };
    let mark = |errno: rustix::io::Errno| {
        rustix::io::Errno::from_raw_os_error(errno.raw_os_error() | SET_UP)
    };
    sys::child::before_exec(command, move || steps().map_err(mark));
}

fn is_set_up(error: &io::Error) -> bool {
    error.raw_os_error().is_some_and(|code| code & SET_UP != 0)
}

fn cannot_confine(error: &io::Error) -> Error {
    let cause = io::Error::from_raw_os_error(error.raw_os_error().unwrap_or(0) & !SET_UP);
    Error::new(format!("cannot confine the tool: {cause}"))
        .hint("the landlock backend needs Landlock, seccomp and close_range, and no filter that hides them")
}

fn cannot_start(plan: &Plan, error: &io::Error) -> Error {
    match (error.kind(), plan.root.tree()) {
        _ if is_set_up(error) => cannot_confine(error),
        (ErrorKind::PermissionDenied | ErrorKind::NotFound, Some(image)) => {
            native::noexec_store(plan, image).unwrap_or_else(|| {
                locate::cannot_run(plan, "the landlock backend runs only an image's static programs")
                    .hint("it cannot give a program the image's loader or interpreter; install the tool on the host, and write TOOL@host")
            })
        }
        _ => locate::cannot_run(plan, error),
    }
}
