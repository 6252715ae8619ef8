//! What a run may have: turns what was asked for into a [`Plan`].
//!
//! Each module adds one concern to a [`Draft`]. The order in [`plan`] matters twice: masks come
//! after all that shows host folders, and a later variable replaces an earlier one.

mod accounts;
mod arguments;
mod draft;
mod git;
mod host_network;
mod host_root;
mod installation;
mod links;
mod locale;
mod masks;
mod named_paths;
mod personal;
mod powers;
mod protected;
mod scan;
mod secret_rule;
pub mod step;
mod system;
mod variables;
mod workdir;
pub mod workspace;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

pub use arguments::paths_in;
use draft::Draft;
pub use host_network::PROXY_VARIABLES;
pub use personal::names_global_config;
pub use protected::{is_sample, matches};
pub use system::DEFAULT_PATH;

use crate::dirs::Dirs;
use crate::error::Result;
use crate::grants::{Grants, Protection};
use crate::origin::Sourced;
use crate::plan::{Guards, Mounts, Plan, Root};

/// The files and variables that a sandbox starts from: an image or the host, and what was built
/// on top of it.
#[derive(Clone, Debug)]
pub struct Base {
    /// `Root::Empty` stands for the host's system folders.
    pub root: Root,
    pub mounts: Mounts,
    /// A later one wins.
    pub env: Vec<Sourced<(OsString, OsString)>>,
    /// Folders of programs that go before those on the PATH of `env`.
    pub path_first: Vec<std::path::PathBuf>,
    /// And those that go after.
    pub path_last: Vec<std::path::PathBuf>,
}

impl Base {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            mounts: Mounts::default(),
            env: Vec::new(),
            path_first: Vec::new(),
            path_last: Vec::new(),
        }
    }
}

/// Whether the plan will be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Run,
    /// It is only to be shown, so making it creates nothing on the host.
    Explain,
}

pub struct Inputs<'a> {
    /// The tool's name.
    pub name: &'a str,
    pub base: &'a Base,
    /// Never empty. The words that the user typed have `Origin::CommandLine`.
    pub command: &'a [Sourced<OsString>],
    pub grants: &'a Grants,
    pub protection: &'a Protection,
    pub mount_git_config: bool,
    /// The user's lists of hosts, by name.
    pub presets: &'a BTreeMap<String, Vec<String>>,
    pub dirs: &'a Dirs,
    pub shim_dir: &'a Path,
    /// On the host, free of symlinks.
    pub cwd: &'a Path,
    pub guards: Guards,
    pub intent: Intent,
}

pub fn plan(inputs: &Inputs) -> Result<Plan> {
    compose(Draft::new(inputs), |_| Ok(()))
}

/// `show_more` adds host folders, to which the masks then apply.
fn compose(mut draft: Draft, show_more: impl FnOnce(&mut Draft) -> Result<()>) -> Result<Plan> {
    system::furnish(&mut draft)?;
    locale::carry_over(&mut draft);
    links::narrow_net(&mut draft);
    host_network::grant(&mut draft);

    workdir::show(&mut draft)?;
    let git_directory = git::show(&mut draft)?;
    named_paths::show(&mut draft)?;
    // Only now, since a worktree that was named needs no stand-in.
    if let Some(folder) = git_directory {
        git::keep_worktrees_alive(&mut draft, &folder);
    }
    show_more(&mut draft)?;
    masks::apply(&mut draft)?;
    installation::show(&mut draft)?;
    personal::grant(&mut draft)?;
    workdir::close_folders_above(&mut draft);

    links::grant(&mut draft)?;
    variables::grant(&mut draft);
    links::keep_proxy(&mut draft);
    arguments::follow_up(&mut draft)?;
    Ok(draft.finish())
}
