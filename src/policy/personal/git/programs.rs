//! The programs that git starts, of which the sandbox may have others than the host.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::syntax;
use crate::origin::Origin;
use crate::plan::Content;
use crate::policy::Draft;
use crate::repo::Repository;
use crate::symlinks::under;

/// How git chooses one kind of program.
struct Choice {
    /// In `[core]`.
    setting: &'static str,
    /// The variable that beats the setting.
    overriding: &'static str,
    /// Those that the setting beats, the strongest first.
    general: &'static [&'static str],
    fallbacks: &'static [&'static str],
}

const CHOICES: [Choice; 2] = [
    Choice {
        setting: "editor",
        overriding: "GIT_EDITOR",
        general: &["VISUAL", "EDITOR"],
        fallbacks: &["editor", "nano", "vim", "nvim", "vi"],
    },
    Choice {
        setting: "pager",
        overriding: "GIT_PAGER",
        general: &["PAGER"],
        // To git, `cat` means no pager.
        fallbacks: &["less", "more", "cat"],
    },
];

pub fn choose_editor_and_pager(draft: &mut Draft) {
    if !has(draft, "git") {
        return;
    }
    pass_if_present(draft, "GIT_SEQUENCE_EDITOR");
    let config = Repository::find(draft.inputs.cwd).map(|found| found.common_dir.join("config"));
    let mut sections = config
        .and_then(|file| syntax::read(&file).ok())
        .unwrap_or_default();
    sections.retain(|section| section.name == "core");
    for choice in CHOICES {
        pass_if_present(draft, choice.overriding);
        choice
            .general
            .iter()
            .for_each(|name| pass_if_present(draft, name));
        let value_of = |name: &&str| draft.plan.env.get(OsStr::new(name)).cloned();
        let general = choice.general.iter().find_map(value_of);
        let fallback = || choice.fallbacks.iter().find(|name| can_run(draft, name));
        let Some(program) = general
            .clone()
            .map(|set| set.value)
            .or_else(|| Some(fallback()?.into()))
        else {
            continue;
        };
        // The repository's config is not a copy, so only a variable can overrule it.
        let mut settings = sections.iter().flat_map(|section| &section.settings);
        let is_overruled = value_of(&choice.overriding).is_none()
            && settings
                .rfind(|setting| setting.name == choice.setting)
                .is_some_and(|setting| !can_run(draft, &String::from_utf8_lossy(&setting.value())));
        if is_overruled {
            draft.set_env(choice.overriding, program, Origin::Default);
        } else if let (None, Some(weakest)) = (general, choice.general.last()) {
            draft.set_env(weakest, program, Origin::Default);
        }
    }
}

fn pass_if_present(draft: &mut Draft, name: &str) {
    if env::var(name).is_ok_and(|command| can_run(draft, &command)) {
        draft.pass_env(name);
    }
}

/// Whether a setting names a program that the sandbox lacks and that git can do without. A filter
/// or a merge driver is not one of those: without it, git would store other content.
pub fn is_lacking(draft: &Draft, key: &str, value: &str) -> bool {
    let is_switch = || gix_config::Boolean::try_from(value).is_ok();
    match key {
        "core.askpass"
        | "core.editor"
        | "core.pager"
        | "gpg.program"
        | "interactive.difffilter"
        | "sequence.editor" => !can_run(draft, value),
        "credential.helper" => match value.strip_prefix('!') {
            Some(script) => !can_run(draft, script),
            None if value.starts_with('/') => !can_run(draft, value),
            None => {
                let is_gits_own = matches!(value.split(' ').next(), Some("" | "cache" | "store"));
                !is_gits_own && !can_run(draft, &format!("git-credential-{value}"))
            }
        },
        _ => key.starts_with("pager.") && !is_switch() && !can_run(draft, value),
    }
}

/// Whether the sandbox has the program of each stage of a shell pipeline. What is more than that
/// is left to the shell.
fn can_run(draft: &Draft, command: &str) -> bool {
    let words = shlex::split(&command.replace('|', " | ")).unwrap_or_default();
    let mut programs = words
        .split(|word| word == "|")
        .filter_map(|stage| stage.iter().find(|word| !word.contains('=')));
    programs.all(|program| {
        [":", "cat", "true"].contains(&&**program)
            || program.contains(['(', '{'])
            || has(draft, program)
    })
}

pub fn has(draft: &Draft, program: &str) -> bool {
    if program.contains('/') {
        return exists(draft, &draft.plan.cwd.join(program));
    }
    let path = draft.plan.env.get(OsStr::new("PATH"));
    let mut folders = path
        .into_iter()
        .flat_map(|path| env::split_paths(&path.value));
    folders.any(|folder| exists(draft, &folder.join(program)))
}

fn exists(draft: &Draft, path: &Path) -> bool {
    let Some((target, mount)) = draft.plan.mounts.covering(path) else {
        return draft.plan.root.tree().is_some() && draft.base_file(path).is_some();
    };
    let below = |start: PathBuf| under(&start, path.strip_prefix(target).unwrap_or(path));
    match &mount.content {
        Content::Host { path, .. } => below(path.clone()).symlink_metadata().is_ok(),
        Content::File(_) | Content::Link(_) if target == path => true,
        // Such as `/bin`, which leads to a folder that is no link.
        Content::Link(to) => {
            let led = below(target.with_file_name("").join(to));
            let is_link =
                |(_, mount): (_, &crate::plan::Mount)| matches!(mount.content, Content::Link(_));
            !draft.plan.mounts.covering(&led).is_some_and(is_link) && exists(draft, &led)
        }
        _ => false,
    }
}
