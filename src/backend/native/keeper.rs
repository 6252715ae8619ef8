//! A sandbox with no command of its own, which guests enter. Its init only reaps.

use std::ffi::CString;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

use super::bridge::{Bridge, Running};
use super::launch::c_string;
use super::operation::{Operation, Source};
use super::wire::{Channel, During, Failure, Report, Step};
use super::{Kernel, Launch, advice, guest, init, mounting, supervisor, watch};
use crate::backend::Role;
use crate::error::Result;
use crate::plan::{Content, HOSTNAME, Plan};
use crate::sys::signal::{self, Set};
use crate::sys::{inherited, landlock, process};

pub struct Keeper {
    init: Pid,
    channel: Channel,
    pub keys: Vec<OwnedFd>,
    /// Each published port, and its address on the host.
    pub ports: Vec<(u16, SocketAddr)>,
    relay: Mutex<Option<Running>>,
}

impl Keeper {
    /// The sandbox ends with the calling thread. Guests can reach each other's sockets in its
    /// scratch folders and in `own_folders`.
    pub fn start(plan: &Plan, kernel: Kernel, own_folders: &[PathBuf]) -> Result<Self> {
        let mut launch = Launch::prepare(
            plan,
            kernel,
            Role::Step {
                output: inherited(2),
            },
            &[],
        )?;
        // Landlock keeps one guest from tracing another, but `ps` has to show them all.
        for operation in &mut launch.operations {
            if let Operation::Mount {
                source: Source::Proc { hides_init },
                ..
            } = operation
            {
                *hides_init = false;
            }
        }
        let scratch = plan
            .mounts
            .iter()
            .filter(|(_, mount)| matches!(mount.content, Content::Scratch { .. }));
        let meeting_places = scratch
            .map(|(target, _)| target)
            .chain(own_folders.iter().map(AsRef::as_ref));
        let meeting_places: Vec<_> = meeting_places.map(c_string).collect::<Result<_>>()?;
        let start = || {
            let mask = signal::set_mask(Set::ALL).during(Step::Processes)?;
            let started = Self::fork(&launch, &meeting_places);
            signal::set_mask(mask).during(Step::Processes)?;
            started
        };
        start().map_err(|failure| advice::explain(failure, &launch))
    }

    fn fork(launch: &Launch, meeting_places: &[CString]) -> Result<Self, Failure> {
        let (channel, inits_end) = Channel::pair().during(Step::Processes)?;
        let init = supervisor::fork_init(launch.late_namespaces, || {
            let kept = furnish(launch, &inits_end, meeting_places)
                .and_then(|()| serve(&inits_end, launch.bridge.as_ref()).during(Step::Processes));
            kept.map_err(|failure| inits_end.send(Report::Failed(failure)))
                .is_err()
                .into()
        })?;
        drop(inits_end);
        let mut keeper = Self {
            init,
            channel,
            keys: Vec::new(),
            ports: launch
                .bridge
                .iter()
                .flat_map(|bridge| bridge.ports.clone())
                .collect(),
            relay: Mutex::default(),
        };
        let mut take_over = || {
            let relay = launch.bridge.as_ref().map(Bridge::start).transpose();
            keeper.relay = relay.during(Step::Relay)?.into();
            loop {
                match keeper.channel.receive().during(Step::Processes)? {
                    Some((Report::Key, Some(key))) => keeper.keys.push(key),
                    Some((Report::Key, None)) => return Ok(()),
                    Some((Report::Failed(failure), _)) => return Err(failure),
                    _ => return Err(Failure::new(Step::Processes, Errno::CHILD)),
                }
            }
        };
        take_over().inspect_err(|_| keeper.end())?;
        Ok(keeper)
    }

    /// Sends SIGTERM to all that runs inside. The sandbox ends once nothing does.
    pub fn ask_to_end(&self) {
        // If init has gone, that is done.
        let _ = self.channel.send(libc::SIGTERM);
    }

    /// Returns when the sandbox has ended.
    pub fn wait(&self) {
        while let Ok(Some((Report::Key, _))) = self.channel.receive() {}
    }

    /// Kills what is left. Call it once.
    pub fn end(&self) {
        // Init is this process's child and has not been reaped, so the pid is still its own.
        let _ = rustix::process::kill_process(self.init, Signal::KILL);
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.init), WaitOptions::empty())
        });
        self.relay
            .lock()
            .ok()
            .and_then(|mut relay| relay.take())
            .map(Running::finish);
    }

    pub fn connections(&self) -> u64 {
        let relay = self.relay.lock().ok();
        relay
            .and_then(|relay| relay.as_ref().map(Running::connections))
            .unwrap_or_default()
    }

    pub fn notices(&self) -> Vec<String> {
        let relay = self.relay.lock().ok();
        relay
            .and_then(|relay| relay.as_ref().map(Running::notices))
            .unwrap_or_default()
    }
}

/// Sends each key, and then the same report without one.
fn furnish(launch: &Launch, channel: &Channel, meeting_places: &[CString]) -> Result<(), Failure> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).during(Step::Processes)?;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let own = rustix::fs::open(c"/proc/self", flags, Mode::empty()).during(Step::IdMap)?;
    for name in guest::NAMESPACES {
        let key = rustix::fs::openat(&own, name, flags, Mode::empty());
        key.and_then(|key| channel.send_with(Report::Key, &[key.as_fd()]))
            .during(Step::Namespaces)?;
    }
    init::map_ids(launch, &own).during(Step::IdMap)?;
    vary_pids();
    rustix::system::sethostname(HOSTNAME.as_bytes()).during(Step::Namespaces)?;
    process::raise_loopback().during(Step::Loopback)?;
    launch
        .bridge
        .as_ref()
        .map_or(Ok(()), |bridge| {
            bridge.open_inside(bridge.kernel_settings())
        })
        .during(Step::Relay)?;
    let ruleset = launch.kernel.guests_ruleset().during(Step::Landlock)?;
    mounting::build_root(&launch.operations, ruleset.as_ref())?;
    if let Some(ruleset) = ruleset {
        let allow = |place: &CString| {
            ruleset.allow(
                mounting::open_plainly(CWD, place)?.as_fd(),
                landlock::RESOLVE_UNIX,
            )
        };
        meeting_places
            .iter()
            .try_for_each(allow)
            .during(Step::Landlock)?;
        channel
            .send_with(Report::Key, &[ruleset.as_fd()])
            .during(Step::Landlock)?;
    }
    channel.send(Report::Key).during(Step::Processes)
}

/// After a hard stop, a database's stale pid file must not name one of the new processes.
fn vary_pids() {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let first = rustix::path::DecInt::new(100 + now.tv_nsec / 1000 % 30_000);
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    // Not every kernel has the setting, and the database then only needs another try.
    let _ = rustix::fs::open(c"/proc/sys/kernel/ns_last_pid", flags, Mode::empty())
        .and_then(|setting| mounting::write_whole(setting, first.as_bytes()));
}

fn serve(channel: &Channel, bridge: Option<&Bridge>) -> rustix::io::Result<()> {
    /// Stand-ins are no children of init's, so their end has to be looked for.
    const PAUSE: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 5_000_000,
    };

    watch::disguise()?;
    let children = signal::watch(Set::only(libc::SIGCHLD))?;
    let sources = [
        channel.as_fd(),
        children.as_fd(),
        bridge.map_or(children.as_fd(), Bridge::requests),
    ];
    process::close_all_but(sources.iter().map(AsRawFd::as_raw_fd))?;
    let mut is_ending = false;
    while !is_ending || signal::send(-1, 0).is_ok() {
        let mut polled = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| {
            rustix::event::poll(&mut polled, is_ending.then_some(&PAUSE))
        })?;
        let [has_mail, _, has_request] = polled.map(|fd| !fd.revents().is_empty());
        signal::take_pending(Set::only(libc::SIGCHLD));
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        if has_mail {
            let Some((ending, _)) = channel.receive()? else {
                break;
            };
            // It fails only if nothing runs.
            let _ = [ending, libc::SIGCONT].map(|signal| signal::send(-1, signal));
            is_ending = true;
        }
        if has_request && let Some(bridge) = bridge {
            bridge.answer()?;
        }
    }
    Ok(())
}
