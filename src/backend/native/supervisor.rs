//! boks itself while the tool runs: towards the caller, it does whatever the tool does.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use rustix::thread::UnshareFlags;

use super::bridge::{Bridge, Running};
use super::job::{Job, STOPS};
use super::tool::when_there_is_room;
use super::wire::{Channel, During, Failure, Order, Report, Signalled, Step};
use super::{Launch, Role, advice, init, obstacles};
use crate::backend::{ENDING_SIGNALS, Exit, Outcome};
use crate::error::Result;
use crate::sys::process::{self, Stack};
use crate::sys::signal::{self, Arrival, Set};

/// SIGCHLD is init's ending, which the channel tells too.
const PASSED_ON: Set = Set::ALL.without(libc::SIGCHLD);

/// A tool that runs this long is here to stay, and the code that started it can go.
const SETTLED: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 250_000_000,
};

pub fn supervise(launch: &Launch) -> Result<Outcome> {
    let outcome = || {
        let callers_mask = signal::set_mask(Set::ALL).during(Step::Processes)?;
        let outcome = start_and_wait(launch, callers_mask);
        if let Role::Step { .. } = launch.role {
            signal::set_mask(callers_mask).during(Step::Processes)?;
        }
        outcome
    };
    outcome().map_err(|failure| advice::explain(failure, launch))
}

/// Starts pid 1 of new user, pid, mount and cgroup namespaces, and of `more`.
pub fn fork_init(more: UnshareFlags, mut main: impl FnMut() -> u8) -> Result<Pid, Failure> {
    let namespaces = UnshareFlags::NEWUSER
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWCGROUP;
    let start = || process::fork_into(namespaces | more, &mut main);
    when_there_is_room(start, || obstacles::forbidden_namespace().is_none())
        .during(Step::Namespaces)
}

fn start_and_wait(launch: &Launch, callers_mask: Set) -> Result<Outcome, Failure> {
    let (channel, inits_end) = Channel::pair().during(Step::Processes)?;
    let mut stack = Stack::default();
    let callers_mask = if launch.is_service() {
        Set::NONE
    } else {
        callers_mask
    };
    let mut main = || init::main(launch, &inits_end, &mut stack, callers_mask);
    let init = match launch.guest {
        Some(guest) => guest.start(main).during(Step::Namespaces)?,
        None => fork_init(UnshareFlags::empty(), &mut main)?,
    };
    drop(inits_end);

    let mut supervisor = Supervisor {
        launch,
        init,
        channel,
        job: Job::new(),
        was_told_to_end: None,
        lost: Vec::new(),
        counters: None,
    };
    let mut relay = None;
    let exit = launch
        .bridge
        .as_ref()
        .map(Bridge::start)
        .transpose()
        .during(Step::Relay)
        .and_then(|running| {
            relay = running;
            supervisor.follow()
        });
    if exit.is_err() {
        // Init is this process's child and has not been reaped, so the pid is still its own.
        let _ = rustix::process::kill_process(init, Signal::KILL);
    }
    // Init cannot be reaped before all that it held is dead.
    let status =
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(init), WaitOptions::empty()));
    let killed_by = status
        .during(Step::Processes)?
        .and_then(|(_, status)| status.terminating_signal());
    supervisor.job.take_back_terminal();
    let exit = exit?
        .or(killed_by.map(Exit::Signal))
        .ok_or(Failure::new(Step::Processes, Errno::CHILD))?;
    // A hang-up that the step outlived is one that the caller ignores, as under nohup.
    let exit = match (launch.role, supervisor.was_told_to_end) {
        (Role::Step { .. }, Some(signal)) if exit != Exit::Code(0) || signal != libc::SIGHUP => {
            Exit::Signal(signal)
        }
        _ => exit,
    };
    Ok(Outcome {
        exit,
        missed_network: exit != Exit::Code(0)
            && supervisor.counters.is_some_and(shows_lost_packets),
        lost: supervisor.lost,
        notices: relay.map(Running::finish).unwrap_or_default(),
    })
}

struct Supervisor<'a> {
    launch: &'a Launch<'a>,
    init: Pid,
    channel: Channel,
    job: Job,
    was_told_to_end: Option<i32>,
    lost: Vec<std::path::PathBuf>,
    counters: Option<File>,
}

impl Supervisor<'_> {
    /// `None` if init ended without a word.
    fn follow(&mut self) -> Result<Option<Exit>, Failure> {
        let passed_on = if self.launch.is_service() {
            Set::NONE
        } else {
            PASSED_ON
        };
        let signals = signal::watch(passed_on).during(Step::Processes)?;
        let mut settling = Some(&SETTLED);
        loop {
            let mut polled = [signals.as_fd(), self.channel.as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let ready = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, settling));
            if ready.during(Step::Processes)? == 0 {
                process::release_code();
                settling = None;
                continue;
            }
            if !polled[0].revents().is_empty() && !self.job.is_about_to_stop() {
                signal::take_pending(PASSED_ON)
                    .into_iter()
                    .for_each(|arrival| self.pass_on(arrival));
                continue;
            }
            let Some((report, fd)) = self.channel.receive().during(Step::Processes)? else {
                return Ok(None);
            };
            match report {
                Report::Exited { code } => return Ok(Some(Exit::Code(code))),
                Report::Killed { signal } => return Ok(Some(Exit::Signal(signal))),
                Report::Failed(failure) => return Err(failure),
                Report::Crowded if obstacles::forbidden_namespace().is_some() => {
                    return Err(Failure::new(Step::Namespaces, Errno::NOSPC));
                }
                Report::Built if matches!(self.launch.role, Role::Tool) => {
                    self.launch.has_let_go.store(true, Relaxed);
                    let_go_of_streams(self.launch.plan).during(Step::Processes)?;
                }
                Report::Built | Report::Crowded | Report::Key => {}
                Report::Stopped(_) if self.launch.is_service() => {}
                Report::NetworkCounters => self.counters = fd.map(File::from),
                Report::Lost(index) => self.lost.push(self.launch.plan.discarded[index].clone()),
                Report::Stopped(stop) => self
                    .job
                    .prepare_to_stop(stop, &self.channel)
                    .during(Step::Processes)?,
                Report::AlarmTaken {
                    is_still_stopped,
                    was_continued,
                } => {
                    if was_continued {
                        signal::take_pending(Set::only(libc::SIGCONT));
                    }
                    self.job.stop_if(is_still_stopped).during(Step::Processes)?;
                }
            }
        }
    }

    fn pass_on(
        &mut self,
        Arrival {
            signal,
            code,
            sender,
        }: Arrival,
    ) {
        use libc::{SI_KERNEL, SIGCONT, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};

        match (signal, code) {
            // A stop that `job` queued in vain, or sent to the whole group.
            _ if sender == rustix::process::getpid().as_raw_pid() && STOPS.has(signal) => return,
            // The wake-up that `job` asked for.
            (SIGCONT, 1..SI_KERNEL) => return,
            _ if ENDING_SIGNALS.contains(&signal) => self.was_told_to_end = Some(signal),
            _ => {}
        }
        // A hang-up is not among these: the kernel may send it to the session's leader alone.
        let by_terminal = code == SI_KERNEL
            && matches!(
                signal,
                SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH
            );
        let order = Order::PassOn(Signalled {
            signal,
            by_terminal,
        });
        // If init has gone, the channel says so next.
        if signal == SIGCONT && self.init_is_stopped() {
            // It takes this for a signal to the job, which the first order then accounts for.
            let _ = rustix::process::kill_process(self.init, Signal::CONT);
            let _ = self.channel.send(order);
        }
        let _ = self.channel.send(order);
    }

    /// After a SIGSTOP to the whole job, from which only boks was continued.
    fn init_is_stopped(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        rustix::process::waitid(WaitId::Pid(self.init), options).is_ok_and(|news| news.is_some())
    }
}

/// When the tool closes a pipe, the other end must notice.
pub fn let_go_of_streams(plan: &crate::plan::Plan) -> rustix::io::Result<()> {
    let null = rustix::fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    (0..2)
        .chain(plan.descriptors.iter().copied())
        .try_for_each(|fd| process::replace_inherited(fd, null.as_fd()))
}

/// Whether the namespace's counters show a packet with no route, or a DNS query that nobody took.
fn shows_lost_packets(mut counters: File) -> bool {
    let mut text = String::new();
    let _ = counters.read_to_string(&mut text);
    let lines: Vec<_> = text.lines().collect();
    lines.chunks_exact(2).any(|table| {
        let mut cells = table[0].split(' ').zip(table[1].split(' '));
        cells.any(|(name, count)| matches!(name, "OutNoRoutes" | "NoPorts") && count != "0")
    })
}
