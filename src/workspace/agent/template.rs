//! Templates: the definitions of agents' sandboxes, which are the user's and not the repository's.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::config::values::{Parsed, ToolName};
use crate::config::workspace::Workspace;
use crate::config::yaml::from_yaml;
use crate::config::{file, mistake};
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::own_files;
use crate::workspace::blueprint;

pub const BUILT_IN: &str = "default";
const DEFINITION: &str = "workspace.yaml";
const BUILT_IN_FILES: [(&str, &str); 2] = [
    (
        "Dockerfile",
        include_str!("../../../templates/default/Dockerfile"),
    ),
    (
        DEFINITION,
        include_str!("../../../templates/default/workspace.yaml"),
    ),
];

fn users_folder(dirs: &Dirs) -> Result<PathBuf> {
    match std::env::var_os("BOKS_TEMPLATE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(std::path::absolute(dirs.expand(folder.as_ref())?)?),
        None => Ok(dirs.config.with_file_name("templates")),
    }
}

fn users(name: &str, dirs: &Dirs) -> Result<PathBuf> {
    name.parse::<ToolName>()
        .map_err(|_| Error::new(format!("`{name}` is not the name of a template")))?;
    Ok(users_folder(dirs)?.join(name))
}

pub fn names(dirs: &Dirs) -> Result<Vec<String>> {
    let entries = fs::read_dir(users_folder(dirs)?)
        .into_iter()
        .flatten()
        .flatten();
    let folders = entries
        .filter(|entry| entry.path().is_dir())
        .filter_map(|entry| entry.file_name().into_string().ok());
    let names: std::collections::BTreeSet<_> = folders
        .filter(|name| !name.starts_with('.'))
        .chain([BUILT_IN.into()])
        .collect();
    Ok(names.into_iter().collect())
}

/// Free of symlinks. The built-in template is written out when it is needed.
pub fn path(name: &str, dirs: &Dirs) -> Result<PathBuf> {
    let mut folder = users(name, dirs)?;
    if name == BUILT_IN && !folder.exists() {
        folder = dirs.data.join("built-in-template");
        for (file, text) in BUILT_IN_FILES.map(|(name, text)| (folder.join(name), text)) {
            if !fs::read(&file).is_ok_and(|known| known == text.as_bytes()) {
                own_files::replace(&file, text.as_bytes())
                    .context(|| format!("cannot write {}", file.display()))?;
            }
        }
    }
    folder.canonicalize().or_else(|_| {
        let hint = format!(
            "there are {}; boks -w template init {name} makes it",
            names(dirs)?.join(", ")
        );
        Err(Error::new(format!("there is no template called {name}")).hint(hint))
    })
}

/// Makes a template of the user's as a copy of another, and gives its folder.
pub fn init(name: &str, from: &str, dirs: &Dirs) -> Result<PathBuf> {
    let (source, folder) = (path(from, dirs)?, users(name, dirs)?);
    let copy = || {
        if folder.exists() {
            return Err(Error::new("it exists"));
        }
        let parent = users_folder(dirs)?;
        fs::create_dir_all(&parent)?;
        let draft = tempfile::TempDir::with_prefix_in(".", parent)?;
        crate::build::tree::copy(&source, &draft.path().join(name))?;
        Ok(fs::rename(draft.path().join(name), &folder)?)
    };
    copy().context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// Its folder and its definition.
pub fn load(name: &str, dirs: &Dirs) -> Result<(PathBuf, Workspace)> {
    let folder = path(name, dirs)?;
    let file = folder.join(DEFINITION);
    let content = file::read(&file).context(|| format!("cannot read {}", file.display()))?;
    let mut definition = parse(&file, content.as_ref().map_or("", |content| &content.text))?;
    if definition.image.is_none() {
        definition.build.get_or_insert(Parsed("Dockerfile".into()));
    }
    blueprint::check(&definition).or_else(|cause| mistake::at(&file, None, cause))?;
    Ok((folder, definition))
}

/// The keys may stand alone, or under `workspace:` as in `.boksrc`.
fn parse(file: &Path, text: &str) -> Result<Workspace> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Section {
        workspace: Workspace,
    }
    match text.lines().any(|line| line.starts_with("workspace:")) {
        true => from_yaml(file, text).map(|section: Section| section.workspace),
        false => from_yaml(file, text),
    }
}
