//! Runs a plan's container to its end, with the caller's streams and signals.

use std::os::fd::RawFd;
use std::process::Command;

use super::janitor::Janitor;
use super::{Container, Engine, streams};
use crate::backend::attend::Attended;
use crate::backend::outbox::{self, Outbox};
use crate::backend::{ENDING_SIGNALS, Exit, Outcome, Role, locate};
use crate::error::{Context, Result};
use crate::plan::{Plan, Root};
use crate::{engine, ui};

impl Engine {
    pub(in crate::backend) fn run(&self, plan: &Plan, role: Role) -> Result<Outcome> {
        // The engine's init would report this in words and with a status of its own.
        locate::program(plan)?;
        let outboxes = outbox::open_all(plan)?;
        let exit = self.run_container(plan, role, &outboxes)?;
        outbox::deliver_all(&outboxes)?;
        Ok(exit.into())
    }

    fn run_container(&self, plan: &Plan, role: Role, outboxes: &[Outbox]) -> Result<Exit> {
        let mut janitor = Janitor::hire(self)?;
        let container = Container::of(self, plan, &janitor.folder, outboxes)?;
        let changes = match &plan.root {
            Root::Overlay { changes, .. } => Some(changes),
            _ => None,
        };
        let mut command = self.client.command(["run", "--name", &janitor.name]);
        command.args(changes.is_none().then_some("--rm"));
        janitor.watch(&mut command)?;
        let shares_group = streams::connect(&mut command, role)?;
        let last = plan.descriptors.iter().copied().fold(2, RawFd::max);
        container.variables.attach(&mut command, last + 1)?;
        self.pass_descriptors(&mut command, &plan.descriptors, last)?;
        command
            .args(container.options)
            .arg(container.image)
            .args(container.command);
        ui::detail(engine::shown(&command));

        let mut client = Attended::spawn(&mut command, shares_group)
            .context(|| format!("cannot start {}", self.client.kind.name()))?;
        drop(command);
        let output = client.child.stdout.take();
        let kill = |signal: &str| {
            drop(
                self.client
                    .ask(["kill", &format!("--signal={signal}"), &janitor.name]),
            )
        };
        let is_broken = output.map_or(Ok(false), |output| streams::relay(output, kill))?;
        let (exit, received) = client.wait()?;

        // An engine reports a death by a signal as a shell does, so only those are known for sure
        // that boks had a hand in.
        let reports = |signal: i32| exit == Exit::Code(128 + signal as u8);
        let is_step = matches!(role, Role::Step { .. });
        let exit = match received {
            Some(signal) if reports(signal) || (is_step && ENDING_SIGNALS.contains(&signal)) => {
                Exit::Signal(signal)
            }
            // After a `kill`, podman may also lose the status, and give one of its own.
            _ if is_broken && matches!(exit, Exit::Code(125..)) => Exit::Signal(libc::SIGPIPE),
            _ => exit,
        };
        match changes {
            Some(changes) if exit == Exit::Code(0) => self.keep_root(&janitor.name, changes)?,
            Some(_) => {}
            None => janitor.is_removed = exit == Exit::Code(0) && received.is_none(),
        }
        Ok(exit)
    }

    /// podman passes a range of numbers, so the gaps are filled.
    #[cfg(target_os = "linux")]
    fn pass_descriptors(&self, command: &mut Command, wanted: &[RawFd], last: RawFd) -> Result<()> {
        use std::os::fd::AsFd;

        // Through any other kind, the tool could reach a file on the host's writable mount.
        match wanted
            .iter()
            .find(|&&fd| self.is_remote || !streams::is_pipe(fd))
        {
            _ if wanted.is_empty() => return Ok(()),
            Some(&fd) => return Err(self.no_descriptor(fd)),
            None => command.arg(format!("--preserve-fds={}", last - 2)),
        };
        let (wanted, (filler, _)) = (wanted.to_vec(), std::io::pipe()?);
        let filler = rustix::io::fcntl_dupfd_cloexec(filler, last + 1)?;
        crate::sys::child::before_exec(command, move || {
            let mut gaps = (3..last).filter(|fd| !wanted.contains(fd));
            gaps.try_for_each(|fd| crate::sys::process::replace_inherited(fd, filler.as_fd()))
        });
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn pass_descriptors(&self, _: &mut Command, wanted: &[RawFd], _: RawFd) -> Result<()> {
        wanted
            .first()
            .map_or(Ok(()), |&fd| Err(self.no_descriptor(fd)))
    }

    pub(super) fn no_descriptor(&self, fd: RawFd) -> crate::error::Error {
        self.cannot(format_args!("pass /dev/fd/{fd} into its container"))
            .hint("pipe that in, or save it to a file in the work directory")
    }
}
