//! `mount_git_config`: the user's git config, for a sandbox that holds git.
//!
//! The sandbox gets a copy, because the files name paths and programs of the host, and often hold
//! a token. git itself still decides which conditional includes apply.

mod programs;
mod rewrite;
mod syntax;

use std::env;
use std::path::{Path, PathBuf};

use super::{Copies, in_home};
use crate::error::Result;
use crate::origin::Origin;
use crate::plan::{Content, Plan};
use crate::policy::Draft;
use crate::ui;

const PURPOSE: &str = "a copy of your git config";
/// Where the files go that the config names.
const FOLDER: &str = "/boks/git";

pub fn configure(draft: &mut Draft) -> Result<()> {
    let is_for_git =
        draft.powers.git.is_some() || Path::new(&draft.plan.command[0].value).ends_with("git");
    if is_for_git {
        programs::choose_editor_and_pager(draft);
    }
    match copy_config(draft) {
        // A mistake there would not stop any other tool on the host either.
        Err(error) if !is_for_git => {
            ui::detail(error);
            Ok(())
        }
        result => result.map(|()| refuse_lost_settings(draft)),
    }
}

/// Whether the tool is told to use git's global config, which it may be about to change.
pub fn names_global_config(plan: &Plan) -> bool {
    let has = |wanted: &str| plan.command[1..].iter().any(|word| word.value == wanted);
    has("config") && has("--global")
}

/// With no config to copy, git would save to the private home and report success.
fn refuse_lost_settings(draft: &mut Draft) {
    if !names_global_config(&draft.plan) {
        return;
    }
    let files = [".gitconfig", ".config/git/config"].map(in_home);
    let is_there = |file: &PathBuf| programs::has(draft, &file.to_string_lossy());
    if !files.iter().any(is_there) {
        let (empty, mounts) = (Content::File(Vec::new()), &mut draft.plan.mounts);
        mounts.set(&files[0], empty, Origin::Default, PURPOSE);
    }
}

fn copy_config(draft: &mut Draft) -> Result<()> {
    let Some(home) = draft.home.clone().filter(|_| draft.inputs.mount_git_config) else {
        return Ok(());
    };
    let xdg = crate::repo::user_folder(&home);
    // Each with its usual place, where `dotfiles` may have put the file itself.
    let mut configs = match env::var_os("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![(draft.inputs.cwd.join(file), ".gitconfig")],
        None => vec![
            (xdg.join("config"), ".config/git/config"),
            (home.join(".gitconfig"), ".gitconfig"),
        ],
    };
    let mut lists = vec![
        (xdg.join("ignore"), ".config/git/ignore"),
        (xdg.join("attributes"), ".config/git/attributes"),
    ];
    for files in [&mut configs, &mut lists] {
        files.retain(|(file, place)| file.is_file() && !draft.is_from_host(&in_home(place)));
    }
    if (configs.is_empty() && lists.is_empty()) || !programs::has(draft, "git") {
        return Ok(());
    }
    for (file, place) in lists {
        rewrite::lend(draft, &file, in_home(place));
    }
    let Some(&(_, place)) = configs.last() else {
        return Ok(());
    };
    let (mut text, mut copies) = (Vec::new(), Copies::new(FOLDER, PURPOSE));
    for (file, _) in &configs {
        text.extend(rewrite::file(draft, &mut copies, file)?);
    }
    copies.make(draft, rewrite::file)?;
    let mounts = &mut draft.plan.mounts;
    mounts.set(in_home(place), Content::File(text), Origin::Host, PURPOSE);
    Ok(())
}
