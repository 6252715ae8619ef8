//! `-w VERB`.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::show;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::run::request::Options;
use crate::run::{self, Exit};
use crate::ui;
use crate::workspace::agent::Agents;
use crate::workspace::{self, Call, ServiceState, Summary, nearest};

/// One long-lived sandbox for each worktree
#[derive(Parser)]
#[command(
    name = "boks -w",
    bin_name = "boks -w",
    override_usage = "boks -w VERB [OPTIONS]",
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

pub fn perform(words: &[OsString], options: &Options, dirs: &Dirs, as_json: bool) -> Result<Exit> {
    let Line { verb, repo } = match Line::try_parse_from(words) {
        Ok(line) => line,
        Err(error) if error.use_stderr() && !words.is_empty() => {
            return Err(super::usage_error(
                &error,
                "boks -w help lists the verbs, and boks -w help VERB its options",
            ));
        }
        Err(help) => return super::print(help.to_string()).map(|()| Exit::Code(0)),
    };
    if repo.is_some() && !matches!(verb, Verb::Agent(_) | Verb::Ls { .. }) {
        return Err(
            Error::new("--repo goes with create, enter, teardown and ls")
                .hint("change to the worktree instead"),
        );
    }
    let session = || nearest::session(&run::work_directory()?, dirs, options);
    let place = || nearest::place(&run::work_directory()?, dirs);
    match verb {
        Verb::Agent(verb) => {
            nearest::refuse_grants(options)?;
            return super::agent::perform(verb, repo, dirs, options);
        }
        Verb::Supervise => workspace::supervisor::main(options.backend.unwrap_or_default(), dirs)?,
        Verb::Up { recreate } => announce(&session()?.up(recreate)?),
        Verb::Restart => announce(&session()?.restart()?),
        Verb::Run { command } => {
            let session = session()?;
            return session.run(&session.reach()?, &command, &run::work_directory()?);
        }
        Verb::Status { json } => show(json || as_json, &place()?.summary()?, status_text)?,
        Verb::Ls { json } => {
            let agents = repo
                .map(|repo| Agents::of(&repo, dirs, options))
                .transpose()?;
            let mut all = workspace::summaries(dirs)?;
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
        Verb::Logs { follow } => match place()?.show_log(follow, &mut std::io::stdout()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {}
            shown => shown.context(|| "cannot show the log")?,
        },
        Verb::Down => place()?.down()?,
        Verb::Rm { volumes } => {
            let place = place()?;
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

fn announce(call: &Call) {
    for port in &call.status.ports {
        ui::alert(format_args!(
            "port {} is published at {}",
            port.inner, port.host
        ));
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
