//! `-w VERB`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::run::project::Boksrc;
use crate::run::request::{Options, Request};
use crate::run::{self, Exit};
use crate::ui;
use crate::workspace::agent::{Agents, Record};
use crate::workspace::{self, Call, Place, ServiceState, Session, Source, Summary};

/// One long-lived sandbox for each worktree
#[derive(Parser)]
#[command(
    name = "boks -w",
    no_binary_name = true,
    subcommand_value_name = "VERB",
    subcommand_help_heading = "Verbs"
)]
struct Line {
    #[command(subcommand)]
    verb: Verb,
    /// The repository of the agent worktrees, if not this one
    #[arg(long, global = true, value_name = "PATH")]
    repo: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Verb {
    /// Start this worktree's workspace, and wait until it is ready
    Up {
        /// Start from a fresh root, and build the image again where it has changed
        #[arg(long)]
        recreate: bool,
    },
    /// Run a command in it, bringing it up if needed
    Run {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Show its state, ports and services
    Status {
        #[arg(long)]
        json: bool,
    },
    /// List all workspaces
    #[command(alias = "list")]
    Ls {
        #[arg(long)]
        json: bool,
    },
    /// Print its log
    Logs {
        /// Go on while it is up
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop it and start it again
    Restart,
    /// Stop it
    Down,
    /// Stop it and delete its root
    Rm {
        /// Delete its volumes too
        #[arg(long)]
        volumes: bool,
    },
    /// Remove the workspaces of worktrees that are gone
    Gc {
        /// Delete the volumes of those that have been missing for a week
        #[arg(long)]
        volumes: bool,
    },
    #[command(flatten)]
    Agent(super::agent::Verb),
    #[command(hide = true)]
    Supervise,
}

pub fn perform(words: &[OsString], options: &Options, as_json: bool) -> Result<Exit> {
    let Line { verb, repo } = match Line::try_parse_from(words) {
        Ok(line) => line,
        Err(error) if error.use_stderr() && !words.is_empty() => {
            return Err(super::usage_error(&error).hint("boks -w help lists the verbs"));
        }
        Err(help) => return super::print(help.to_string()).map(|()| Exit::Code(0)),
    };
    let dirs = &Dirs::from_env()?;
    if repo.is_some() && !matches!(verb, Verb::Agent(_) | Verb::Ls { .. }) {
        return Err(
            Error::new("--repo goes with create, enter, teardown and ls")
                .hint("change to the worktree instead"),
        );
    }
    match verb {
        Verb::Agent(verb) => {
            return refuse_grants(options)
                .and_then(|()| super::agent::perform(verb, repo, dirs, options));
        }
        Verb::Supervise => workspace::supervisor::main(options.backend.unwrap_or_default(), dirs)?,
        Verb::Up { recreate } => announce(&session(dirs, options)?.up(recreate)?),
        Verb::Restart => announce(&session(dirs, options)?.restart()?),
        Verb::Run { command } => {
            let session = session(dirs, options)?;
            return session.run(&session.reach()?, &command, &run::work_directory()?);
        }
        Verb::Status { json } => show(json || as_json, &place(dirs)?.summary()?, status_text)?,
        Verb::Ls { json } => {
            let agents = repo
                .map(|repo| Agents::of(&repo, dirs, options))
                .transpose()?;
            let mut all = summaries(dirs)?;
            all.retain(|summary| {
                agents.as_ref().is_none_or(|agents| {
                    summary
                        .agent
                        .as_ref()
                        .is_some_and(|record| agents.holds(record))
                })
            });
            show(json || as_json, &all, |all| {
                all.iter().map(list_line).collect()
            })?;
        }
        Verb::Logs { follow } => match place(dirs)?.show_log(follow, &mut std::io::stdout()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {}
            shown => shown.context(|| "cannot show the log")?,
        },
        Verb::Down => drop(place(dirs)?.down()?),
        Verb::Rm { volumes } => {
            let place = place(dirs)?;
            place.remove(volumes)?;
            if let kept @ [_, ..] = &place.volume_names()[..] {
                ui::notice(format_args!(
                    "kept the volumes {}; rm --volumes deletes them",
                    kept.join(", ")
                ));
            }
        }
        Verb::Gc { volumes } => workspace::collect_garbage(dirs, volumes)?
            .into_iter()
            .for_each(ui::notice),
    }
    Ok(Exit::Code(0))
}

/// Runs a shim's command in the workspace, if the project says so.
pub fn intercept(request: &Request, dirs: &Dirs, cwd: &Path) -> Result<Option<Exit>> {
    let (name, options) = (&request.tool.name, &request.options);
    if options.no_project
        || !Boksrc::nearest(cwd).is_some_and(|boksrc| boksrc.intercepts(dirs, name))
        || Record::around(cwd, dirs).is_some()
    {
        return Ok(None);
    }
    let approved = source(cwd)?
        .approved(dirs)
        .map_err(|error| error.hint("to run without it, set BOKS_ARGS=--no-project"));
    let Some(blueprint) = approved? else {
        return Ok(None);
    };
    refuse_grants(options)?;
    let session = Session::new(blueprint, dirs, options);
    session
        .run(
            &session.reach()?,
            &[&[name.into()], &request.args[..]].concat(),
            cwd,
        )
        .map(Some)
}

fn summaries(dirs: &Dirs) -> Result<Vec<Summary>> {
    let mut all: BTreeMap<_, _> = Place::all(dirs)
        .into_iter()
        .map(|place| (place.top, None))
        .collect();
    all.extend(
        Record::all(dirs)
            .into_iter()
            .map(|record| (record.path.clone(), Some(record))),
    );
    let summary = |(top, agent): (PathBuf, _)| {
        Ok(Summary {
            agent,
            ..Place::of(&top, dirs).summary()?
        })
    };
    all.into_iter().map(summary).collect()
}

fn source(cwd: &Path) -> Result<Source> {
    Source::find(cwd)?.ok_or_else(|| {
        Error::new(format!(
            "no workspace is defined at or above {}",
            cwd.display()
        ))
        .hint("add `workspace: { image: IMAGE }` to .boksrc, or a .devcontainer/devcontainer.json")
    })
}

fn session<'a>(dirs: &'a Dirs, options: &'a Options) -> Result<Session<'a>> {
    refuse_grants(options)?;
    let cwd = run::work_directory()?;
    if let Some(record) = Record::around(&cwd, dirs) {
        return Ok(Session::new(
            Agents::of(&cwd, dirs, options)?.blueprint(&record)?,
            dirs,
            options,
        ));
    }
    let source = source(&cwd)?;
    let file = source.file().display().to_string();
    let declined = || {
        Error::new(format!("cannot use {file}: you declined it")).hint("boks --trust approves it")
    };
    Ok(Session::new(
        source.approved(dirs)?.ok_or_else(declined)?,
        dirs,
        options,
    ))
}

/// Ignoring `--cap ro` would be worse than refusing it.
fn refuse_grants(options: &Options) -> Result<()> {
    let grants = &options.grants;
    let counts = [
        grants.capabilities.len(),
        grants.mounts.len(),
        grants.ports.len(),
        grants.allow_hosts.len(),
        grants.forwards.len(),
        options.compose.len(),
        options.package_files.len(),
    ];
    match counts.iter().any(|&count| count > 0) || options.image.is_some() || options.no_project {
        true => Err(Error::new(
            "cannot change a workspace's sandbox with options: only --env applies",
        )
        .hint("its definition says what it may have")),
        false => Ok(()),
    }
}

/// Stopping and looking need no approval, nor a definition that still parses.
fn place(dirs: &Dirs) -> Result<Place> {
    let cwd = run::work_directory()?;
    if let Some(record) = Record::around(&cwd, dirs) {
        return Ok(Place::of(&record.path, dirs));
    }
    match (source(&cwd), Place::around(&cwd, dirs)) {
        (Ok(source), Some(known)) if known.top.starts_with(source.top()) => Ok(known),
        (Ok(source), _) => Ok(Place::of(source.top(), dirs)),
        (Err(error), known) => known.ok_or(error),
    }
}

fn announce(call: &Call) {
    for port in &call.status.ports {
        ui::alert(format_args!(
            "port {} is published at {}",
            port.inner, port.host
        ));
    }
}

fn show<T: serde::Serialize>(json: bool, value: &T, text: impl Fn(&T) -> String) -> Result<()> {
    match json {
        true => super::print(serde_json::to_string_pretty(value)? + "\n"),
        false => super::print(text(value)),
    }
}

fn status_text(summary: &Summary) -> String {
    let mut rows = vec![
        ("worktree", summary.worktree.clone()),
        ("state", summary.state.into()),
    ];
    rows.extend(summary.volumes.iter().map(|name| ("volume", name.clone())));
    if let Some(status) = &summary.running {
        rows.extend(status.failure.clone().map(|failure| ("failure", failure)));
        rows.push(("pid", status.pid.to_string()));
        rows.extend(
            status
                .ports
                .iter()
                .map(|port| ("port", format!("{} at {}", port.inner, port.host))),
        );
        rows.extend(status.services.iter().map(|service| {
            let state = match service.state {
                ServiceState::Waiting => "waiting",
                ServiceState::Running => "running",
                ServiceState::Finished => "finished",
                ServiceState::GivenUp => "given up",
            };
            (
                "service",
                format!(
                    "{state}, {} restarts: {}",
                    service.restarts, service.command
                ),
            )
        }));
        rows.extend(
            status
                .notices
                .iter()
                .map(|notice| ("network", notice.clone())),
        );
    }
    rows.into_iter()
        .fold(String::new(), |mut text, (heading, value)| {
            let _ = writeln!(text, "{heading:<10}{}", ui::printable_line(&value));
            text
        })
}

fn list_line(summary: &Summary) -> String {
    let ports = summary.running.iter().flat_map(|status| &status.ports);
    let ports: String = ports
        .map(|port| format!("  {}->{}", port.host, port.inner))
        .collect();
    let missing = if summary.worktree_exists {
        ""
    } else {
        "  (missing)"
    };
    let agent = summary.agent.as_ref().map(|record| {
        format!(
            "  {} ({}, {})",
            record.name,
            record.isolation.name(),
            record.harness
        )
    });
    let line = format!(
        "{:<10}{}{missing}{ports}{}",
        summary.state,
        summary.worktree,
        agent.unwrap_or_default()
    );
    ui::printable_line(&line) + "\n"
}
