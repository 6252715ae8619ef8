//! The verbs of `-w` for agent worktrees.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::config::worktrees::Isolation;
use crate::dirs::Dirs;
use crate::error::Result;
use crate::run::request::Options;
use crate::run::{self, Exit};
use crate::workspace::agent::{Agents, Choices, template};

#[derive(Subcommand)]
pub enum Verb {
    /// Make a branch and a worktree, install dependencies and start a coding agent in it
    Create {
        #[command(flatten)]
        launch: Launch,
        /// The branch of origin to start from
        #[arg(long, value_name = "BRANCH")]
        base: Option<String>,
        /// The folder that is to hold the worktree
        #[arg(long, value_name = "PATH")]
        root: Option<PathBuf>,
        /// Install dependencies with this command
        #[arg(long, value_name = "COMMAND")]
        setup_hook: Vec<String>,
    },
    /// Start the agent in its worktree again
    Enter(Launch),
    /// Remove a worktree and its volumes, and keep its branch
    Teardown {
        name: String,
        /// Even if work would be lost
        #[arg(short, long)]
        force: bool,
    },
    /// Manage the templates of agents' sandboxes
    #[command(subcommand, arg_required_else_help = false)]
    Template(Template),
}

#[derive(Args)]
pub struct Launch {
    /// The worktree, and its branch
    name: String,
    /// Where the agent runs
    #[arg(long)]
    isolation: Option<Isolation>,
    /// The agent: claude, codex or one of your own
    #[arg(long, value_name = "NAME")]
    harness: Option<String>,
    /// The template of its sandbox
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Allow only the template's hosts
    #[arg(long, overrides_with = "no_firewall")]
    firewall: bool,
    /// Allow every public host
    #[arg(long)]
    no_firewall: bool,
    /// For the agent
    #[arg(last = true)]
    args: Vec<OsString>,
}

#[derive(Subcommand)]
pub enum Template {
    /// Make one of your own, as a copy of another
    Init {
        name: String,
        #[arg(long, value_name = "OTHER", default_value = template::BUILT_IN)]
        from: String,
    },
    /// List them
    #[command(alias = "ls")]
    List,
    /// Print the folder of one
    Path { name: String },
}

impl Launch {
    fn choices(&self) -> Choices {
        Choices {
            isolation: self.isolation,
            harness: self.harness.clone(),
            template: self.template.clone(),
            firewall: (self.firewall || self.no_firewall).then_some(self.firewall),
            ..Choices::default()
        }
    }
}

pub fn perform(verb: Verb, repo: Option<PathBuf>, dirs: &Dirs, options: &Options) -> Result<Exit> {
    let agents = || Agents::of(&repo.map_or_else(run::work_directory, Ok)?, dirs, options);
    let line = |path: PathBuf| super::print([path.as_os_str().as_encoded_bytes(), b"\n"].concat());
    match verb {
        Verb::Create {
            launch,
            base,
            root,
            setup_hook,
        } => {
            let choices = Choices {
                base,
                root,
                setup_hook,
                ..launch.choices()
            };
            return agents()?.create(&launch.name, &choices, &launch.args);
        }
        Verb::Enter(launch) => {
            return agents()?.enter(&launch.name, &launch.choices(), &launch.args);
        }
        Verb::Teardown { name, force } => agents()?.teardown(&name, force)?,
        Verb::Template(Template::Init { name, from }) => line(template::init(&name, &from, dirs)?)?,
        Verb::Template(Template::Path { name }) => line(template::path(&name, dirs)?)?,
        Verb::Template(Template::List) => super::print(template::names(dirs)?.join("\n") + "\n")?,
    }
    Ok(Exit::Code(0))
}
