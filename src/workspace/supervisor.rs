//! The process that a workspace has while it is up.

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::control::{self, Port};
use super::instance::Instance;
use super::log::Log;
use super::start::{self, News, tell, tell_failure};
use super::{Blueprint, Phase, Place, Service, ServiceState, Status, sandbox};
use crate::backend::Backend;
use crate::backend::lasting::{Door, Lasting};
use crate::config::user;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::policy::workspace::Setting;
use crate::store::Store;
use crate::sys::entry;

/// How long services get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

enum Event {
    Started(Result<()>),
    Abandoned,
    Stop(&'static str),
    /// A visitor came or went.
    Traffic,
    SandboxEnded,
}

pub(super) struct Supervisor {
    pub blueprint: Blueprint,
    pub place: Place,
    pub backend: Backend,
    pub door: Door,
    pub setting: Setting,
    pub log: Arc<Log>,
    sandbox: Lasting,
    status: Mutex<Status>,
    events: Sender<Event>,
}

pub fn main(wanted: user::Backend, dirs: &Dirs) -> Result<()> {
    entry::close_inherited()?;
    // This may start boks over, so it comes before the blueprint is read.
    let backend = Backend::choose(wanted, dirs)?;
    rustix::process::setsid()?;
    let ending_signal = entry::catch_ending_signals();
    supervise(backend, wanted, dirs, ending_signal).inspect_err(tell_failure)
}

fn supervise(
    backend: Backend,
    wanted: user::Backend,
    dirs: &Dirs,
    ending_signal: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let blueprint = start::read_order()?;
    let place = Place::of(&blueprint.top, dirs);
    let _alive = place.await_supervisors_end()?;
    let instance =
        Instance::read(&place).ok_or_else(|| Error::new("the workspace was removed meanwhile"))?;
    let _image = instance
        .lease(&Store::open(&dirs.store)?)
        .ok_or_else(|| Error::new("its image was pruned meanwhile"))?;
    let secrets = blueprint.secret_values();
    let log =
        Arc::new(Log::open(place.log(), secrets).context(|| "cannot open the workspace's log")?);
    let (sandbox, setting) = sandbox::start(&blueprint, &place, &instance, &backend, dirs)?;
    std::env::set_current_dir("/")?;
    let listener = control::listen(&place).context(|| "cannot open the workspace's socket")?;

    let (events, inbox) = mpsc::channel();
    let service = |line: &crate::config::values::Text| Service {
        command: line.0.clone(),
        state: ServiceState::Waiting,
        restarts: 0,
    };
    let status = Status {
        phase: Phase::Starting,
        failure: None,
        pid: std::process::id(),
        backend: wanted,
        fingerprint: blueprint.fingerprint(),
        ports: sandbox
            .ports()
            .into_iter()
            .map(|(inner, host)| Port { inner, host })
            .collect(),
        services: blueprint.definition.start.iter().map(service).collect(),
        visitors: 0,
        notices: Vec::new(),
    };
    let door = sandbox.door()?;
    let supervisor = Arc::new(Supervisor {
        blueprint,
        place,
        backend,
        door,
        setting,
        log,
        sandbox,
        status: status.into(),
        events,
    });
    supervisor.log.note("starting");
    supervisor.report(|_| {
        ending_signal();
        Event::Stop("a signal asked for that")
    })?;
    supervisor.report(|_| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        Event::Abandoned
    })?;
    supervisor.report(|supervisor| {
        supervisor.sandbox.wait();
        Event::SandboxEnded
    })?;
    supervisor.report(move |supervisor| supervisor.receive_all(&listener))?;
    supervisor.report(|supervisor| {
        Event::Started(supervisor.start_all(|line| tell(&News::Output(line))))
    })?;
    supervisor.stop(supervisor.follow(&inbox), &inbox);
    // The lock has to last until the process and all its descriptors are gone.
    entry::exit(0)
}

impl Supervisor {
    pub fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut self.status.lock().expect("nothing here panics"))
    }

    pub fn phase(&self) -> Phase {
        self.update(|status| status.phase)
    }

    /// Runs `watch` in a thread, and hands its result to `follow`.
    fn report(
        self: &Arc<Self>,
        watch: impl FnOnce(&Arc<Self>) -> Event + Send + 'static,
    ) -> io::Result<()> {
        let supervisor = self.clone();
        std::thread::Builder::new()
            .spawn(move || supervisor.events.send(watch(&supervisor)).is_ok())
            .map(drop)
    }

    fn receive_all(self: &Arc<Self>, listener: &UnixListener) -> Event {
        for stream in listener.incoming() {
            let answering = stream.and_then(|stream| {
                self.report(|supervisor| {
                    let mut status = supervisor.update(|status| {
                        status.visitors += 1;
                        status.clone()
                    });
                    status.notices = supervisor.sandbox.notices();
                    let answer =
                        control::answer(stream, &status, &supervisor.setting, &supervisor.door);
                    supervisor.update(|status| status.visitors -= 1);
                    match answer {
                        Ok(true) => Event::Stop("it was asked to"),
                        _ => Event::Traffic,
                    }
                })
            });
            if answering.is_err() {
                // Descriptors or threads are short, until some visitor leaves.
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Event::Stop("its socket failed")
    }

    /// Gives the reason to stop, unless the sandbox has ended by itself.
    fn follow(&self, inbox: &Receiver<Event>) -> Option<&'static str> {
        let idle_timeout = self
            .blueprint
            .definition
            .idle_timeout
            .map_or(Duration::MAX, |span| span.0.0);
        let mut connections = self.sandbox.connections();
        loop {
            match inbox.recv_timeout(idle_timeout) {
                Ok(Event::Started(Ok(()))) => {
                    self.update(|status| status.phase = Phase::Running);
                    self.log.note("ready");
                    tell(&News::Ready);
                }
                Ok(Event::Started(Err(error))) => {
                    self.log.note(&error);
                    let failure = Some(error.to_string());
                    self.update(|status| {
                        (status.phase, status.failure) = (Phase::NotReady, failure)
                    });
                    tell_failure(
                        &error.hint(
                            "the workspace stays up to be looked into; boks -w up tries again",
                        ),
                    );
                }
                Ok(Event::Abandoned) if self.phase() == Phase::Starting => {
                    return Some("its start was interrupted");
                }
                Ok(Event::Abandoned | Event::Traffic) => {}
                Ok(Event::Stop(reason)) => return Some(reason),
                Ok(Event::SandboxEnded) | Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {
                    let before = std::mem::replace(&mut connections, self.sandbox.connections());
                    let is_unused = self
                        .update(|status| status.visitors == 0 && status.phase != Phase::Starting);
                    if is_unused && before == connections {
                        return Some("it went unused");
                    }
                }
            }
        }
    }

    fn stop(&self, reason: Option<&str>, inbox: &Receiver<Event>) {
        self.update(|status| status.phase = Phase::Stopping);
        self.log.note(format_args!(
            "stopping, as {}",
            reason.unwrap_or("its sandbox was killed")
        ));
        if reason.is_some() {
            self.sandbox.ask_to_end();
            let deadline = Instant::now() + GRACE;
            let next = || {
                inbox
                    .recv_timeout(deadline.saturating_duration_since(Instant::now()))
                    .ok()
            };
            if !std::iter::from_fn(next).any(|event| matches!(event, Event::SandboxEnded)) {
                self.log.note("killing what did not end in time");
            }
        }
        self.sandbox
            .notices()
            .iter()
            .for_each(|notice| self.log.note(notice));
        self.sandbox.end();
        self.log.note("stopped");
    }
}
