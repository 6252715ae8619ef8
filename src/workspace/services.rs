//! A workspace's own commands: its set-up, its services and the check that they are ready.

use std::fs;
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::supervisor::Supervisor;
use super::{Phase, ServiceState};
use crate::backend::Exit;
use crate::backend::lasting::Visit;
use crate::error::{Error, Result};

/// A service that fails sooner than this after its start has failed rapidly.
const RAPID: Duration = Duration::from_secs(10);
const MOST_RAPID_FAILURES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a command's last output is waited for, since a daemon may hold its pipe.
const LAST_WORDS: Duration = Duration::from_millis(100);

impl Supervisor {
    /// Returns when the workspace is ready. `echo` gets the set-up's output.
    pub(super) fn start_all(self: &Arc<Self>, echo: fn(String)) -> Result<()> {
        self.set_up(echo)?;
        for index in 0..self.blueprint.definition.start.len() {
            let supervisor = self.clone();
            self.update(|status| status.services[index].state = ServiceState::Running);
            std::thread::Builder::new().spawn(move || supervisor.keep_running(index))?;
        }
        self.await_ready()
            .map_err(|error| error.hint(format!("the log ends:\n{}", self.log.tail())))
    }

    fn set_up(&self, echo: fn(String)) -> Result<()> {
        let lines = &self.blueprint.definition.setup;
        let (marker, done) = (
            self.place.instance().join(super::instance::SET_UP),
            crate::build::hash(lines),
        );
        if lines.is_empty() || fs::read_to_string(&marker).is_ok_and(|known| known == done) {
            return Ok(());
        }
        for line in lines {
            echo(self.log.write("boks", &format!("setup: {}", **line)));
            match self.execute("setup", line, echo)? {
                Exit::Code(0) => {}
                exit => {
                    return Err(Error::new(format!(
                        "the set-up command `{}` {}",
                        **line,
                        ending(exit)
                    )));
                }
            }
        }
        Ok(fs::write(marker, done)?)
    }

    fn execute(&self, source: &str, line: &str, echo: fn(String)) -> Result<Exit> {
        let (pipe, copier) = self.log.pipe(source.into(), echo)?;
        let visit = Visit::Service {
            output: pipe.as_fd(),
        };
        let outcome = self
            .backend
            .visit(&self.door, &self.setting.shell(line), visit);
        drop(pipe);
        let ended = Instant::now();
        while !copier.is_finished() && ended.elapsed() < LAST_WORDS {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(outcome?.exit)
    }

    fn keep_running(&self, index: usize) {
        let line = &self.blueprint.definition.start[index];
        let program = line
            .split_whitespace()
            .find(|word| !word.contains('=') && *word != "exec");
        let name = format!(
            "{} {}",
            index + 1,
            program
                .and_then(|word| word.rsplit('/').next())
                .unwrap_or_default()
        );
        let settle = |state| self.update(|status| status.services[index].state = state);
        let mut rapid_failures = 0;
        while self.phase() != Phase::Stopping {
            settle(ServiceState::Running);
            let started = Instant::now();
            let ending = match self.execute(&name, line, drop) {
                _ if self.phase() == Phase::Stopping => return,
                Ok(Exit::Code(0)) => {
                    self.log.note(format_args!("service {name} finished"));
                    return settle(ServiceState::Finished);
                }
                Ok(exit) => ending(exit),
                Err(error) => format!("did not start: {error}"),
            };
            rapid_failures = if started.elapsed() < RAPID {
                rapid_failures + 1
            } else {
                0
            };
            if rapid_failures == MOST_RAPID_FAILURES {
                self.log.note(format_args!(
                    "service {name} {ending}; giving up after {rapid_failures} rapid failures"
                ));
                return settle(ServiceState::GivenUp);
            }
            self.log
                .note(format_args!("service {name} {ending}; restarting it"));
            settle(ServiceState::Waiting);
            self.update(|status| status.services[index].restarts += 1);
            std::thread::sleep(FIRST_PAUSE * (1 << rapid_failures) / 2);
        }
    }

    fn await_ready(self: &Arc<Self>) -> Result<()> {
        let definition = &self.blueprint.definition;
        let Some(line) = definition.ready.clone() else {
            return Ok(());
        };
        let timeout = definition
            .ready_timeout
            .map_or(READY_TIMEOUT, |span| span.0.0);
        let (supervisor, (passed, verdict)) = (self.clone(), mpsc::channel());
        // In a thread, because the command may hang.
        let check = move || {
            let mut pause = Duration::from_millis(10);
            while supervisor.phase() == Phase::Starting && !supervisor.is_hopeless() {
                if let Ok(Exit::Code(0)) = supervisor.execute("ready", &line, drop) {
                    // Nobody listens once the time is up.
                    let _ = passed.send(());
                    return;
                }
                std::thread::sleep(pause);
                pause = (pause * 3 / 2).min(Duration::from_secs(1));
            }
        };
        std::thread::Builder::new().spawn(check)?;
        verdict.recv_timeout(timeout).map_err(|error| match error {
            mpsc::RecvTimeoutError::Timeout => Error::new(format!(
                "`ready` did not pass within {}",
                humantime::format_duration(timeout)
            )),
            mpsc::RecvTimeoutError::Disconnected => {
                Error::new("`ready` did not pass before the services were given up")
            }
        })
    }

    fn is_hopeless(&self) -> bool {
        self.update(|status| {
            !status.services.is_empty()
                && status
                    .services
                    .iter()
                    .all(|service| service.state == ServiceState::GivenUp)
        })
    }
}

fn ending(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with status {code}"),
        Exit::Signal(signal) => format!("was killed by signal {signal}"),
    }
}
