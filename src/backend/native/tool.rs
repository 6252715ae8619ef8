//! The process that becomes the tool. Until exec it runs beside init, in init's memory.

use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags, futex};

use super::Launch;
use super::wire::{Channel, During, Failure, Report, Step};
use crate::plan::HOSTNAME;
use crate::sys::signal::{self, Set};
use crate::sys::{entry, inherited, landlock, process, seccomp};

/// Opens once the new root is in place.
#[derive(Default)]
pub struct Gate(AtomicU32);

impl Gate {
    pub fn open(&self) {
        self.0.store(1, Release);
        // The address is valid, which is all that could be wrong.
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
    }

    fn wait(&self) {
        while self.0.load(Acquire) == 0 {
            // Any error means "look again".
            let _ = futex::wait(&self.0, futex::Flags::PRIVATE, 0, None);
        }
    }
}

pub struct Tool<'a> {
    pub launch: &'a Launch<'a>,
    pub channel: &'a Channel,
    pub ruleset: Option<BorrowedFd<'a>>,
    pub gate: &'a Gate,
    pub callers_mask: Set,
}

impl Tool<'_> {
    /// Returns only if it fails.
    pub fn become_tool(&self) -> Failure {
        let steps = || -> Result<Infallible, Failure> {
            match self.launch.guest {
                None => self.isolate()?,
                Some(guest) if guest.is_service => {
                    rustix::process::setsid().during(Step::Processes)?;
                }
                Some(_) => {}
            }
            drop_capabilities(self.launch.plan.filter.build).during(Step::Capabilities)?;
            self.leave_inheritance().during(Step::Processes)?;
            seccomp::install(self.launch.filter).during(Step::Filter)?;
            self.gate.wait();
            self.ruleset
                .map_or(Ok(()), landlock::enforce)
                .during(Step::Landlock)?;
            rustix::process::chdir(&*self.launch.cwd).during(Step::Workdir)?;
            self.send_network_counters().during(Step::Processes)?;
            signal::set_mask(self.callers_mask).during(Step::Processes)?;
            Err(self.exec())
        };
        let Err(failure) = steps();
        failure
    }

    fn isolate(&self) -> Result<(), Failure> {
        let namespaces = self.launch.late_namespaces;
        let say_crowded = || self.channel.send(Report::Crowded).is_ok();
        when_there_is_room(|| process::unshare(namespaces), say_crowded)
            .during(Step::Namespaces)?;
        rustix::system::sethostname(HOSTNAME.as_bytes()).during(Step::Namespaces)?;
        // A confined tool cannot make a socket to use it with.
        if namespaces.contains(UnshareFlags::NEWNET) && self.launch.plan.filter.sockets {
            process::raise_loopback().during(Step::Loopback)?;
        }
        if let Some(bridge) = &self.launch.bridge {
            bridge.share_network().during(Step::Relay)?;
        }
        Ok(())
    }

    /// Leaves the descriptors and signal dispositions as the tool should find them.
    fn leave_inheritance(&self) -> rustix::io::Result<()> {
        if self.launch.takes_terminal {
            rustix::process::setpgid(None, None)?;
            rustix::termios::tcsetpgrp(inherited(0), rustix::process::getpid())?;
        }
        process::close_extras_on_exec()?;
        for &fd in &self.launch.plan.descriptors {
            rustix::io::fcntl_setfd(inherited(fd), FdFlags::empty())?;
        }
        match entry::caller_ignores_sigpipe() {
            true => Ok(()),
            false => signal::restore_default(libc::SIGPIPE),
        }
    }

    fn send_network_counters(&self) -> rustix::io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        match self
            .launch
            .counts_packets
            .then(|| rustix::fs::open(c"/proc/net/snmp", flags, Mode::empty()))
        {
            Some(Ok(counters)) => self
                .channel
                .send_with(Report::NetworkCounters, &[counters.as_fd()]),
            // They only serve a hint.
            _ => Ok(()),
        }
    }

    /// Searches as a shell does: a file that cannot be run is passed over, but remembered.
    fn exec(&self) -> Failure {
        let mut failure = Failure::new(Step::Exec, Errno::NOENT);
        for program in &self.launch.candidates {
            match process::exec(program, &self.launch.args, &self.launch.env) {
                Errno::NOENT | Errno::NOTDIR
                    if rustix::fs::access(&**program, Access::EXISTS).is_ok() =>
                {
                    return Failure::new(Step::Interpreter, Errno::NOENT);
                }
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS if rustix::fs::access(&**program, Access::EXISTS).is_err() => {}
                Errno::ACCESS => failure = Failure::new(Step::Exec, Errno::ACCESS),
                errno => return Failure::new(Step::Exec, errno),
            }
        }
        failure
    }
}

/// Package managers expect root to get past the modes of the image's files, and apk to chroot.
fn drop_capabilities(is_build: bool) -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    let kept = if is_build {
        CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::SYS_CHROOT
    } else {
        none
    };
    process::limit_bounding_set(kept)?;
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: none,
        },
    )?;
    rustix::thread::set_no_new_privs(true)
}

/// Namespaces count against their limit until the kernel gets round to tearing them down, so a
/// burst of short runs can hit it for a moment. `is_worth_waiting` is asked once.
pub fn when_there_is_room<T>(
    mut create: impl FnMut() -> rustix::io::Result<T>,
    is_worth_waiting: impl FnOnce() -> bool,
) -> rustix::io::Result<T> {
    const PAUSE: Duration = Duration::from_millis(10);
    const TRIES: usize = 500;

    let is_full = |result: &rustix::io::Result<T>| matches!(result, Err(Errno::NOSPC));
    let mut result = create();
    if is_full(&result) && is_worth_waiting() {
        let pause = PAUSE.try_into().map_err(|_| Errno::INVAL)?;
        for _ in 0..TRIES {
            let _ = rustix::thread::nanosleep(&pause);
            result = create();
            if !is_full(&result) {
                break;
            }
        }
    }
    result
}
