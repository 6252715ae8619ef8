//! What Python, pip and npm need as tools, beyond what an entry can say.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::ground::Ground;
use super::resolve::Resolved;
use crate::build::packages::provider;
use crate::config::spec::Provider;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::grants::Capability;
use crate::net::mirrors::{Credentials, User};
use crate::origin::Origin;
use crate::plan::{Access, Content, HOME, Kind};
use crate::policy::{Base, Intent};
use crate::{repo, small_file, symlinks};

pub fn accommodate(
    resolved: &Resolved,
    ground: &mut Ground,
    dirs: &Dirs,
    cwd: &Path,
    intent: Intent,
) -> Result<()> {
    let tool = resolved.as_tool();
    let pip_args = match (tool.family(), &resolved.args[..]) {
        ("pip", args) => Some(args),
        ("python", [option, module, args @ ..]) if option == "-m" && module == "pip" => Some(args),
        _ => None,
    };
    let base = &mut ground.base;
    if pip_args.is_some() {
        use_mirrors(Provider::Pip, resolved, base, dirs)?;
    } else if let "npm" | "npx" = tool.family() {
        use_mirrors(Provider::Npm, resolved, base, dirs)?;
    }
    if tool.provider() != Some(Provider::Pip) {
        return Ok(());
    }
    let packages = provider::folder(Provider::Pip).expect("pip installs into a folder");
    let grants = &resolved.grants;
    let kept = grants.dotfiles.iter().map(|dotfile| &dotfile.value.path);
    let mut kept = kept.chain(grants.caches.iter().map(|cache| &cache.value));
    let keeps_user_folder = kept.any(|folder| folder == Path::new(".local"));
    if !keeps_user_folder {
        // Finding the root read-only, pip turns to the user's folder. That has to fail too.
        let user_base = Origin::Default.with(("PYTHONUSERBASE".into(), packages.into()));
        base.env.insert(0, user_base);
    }
    let has_packages = base.mounts.get(packages).is_some();
    if !has_packages && let Some(folder) = virtual_environment(base, dirs, cwd) {
        let line = format!("the virtual environment {}", folder.display());
        ground.additions.push(Origin::Default.with(line));
        activate(folder, resolved, base, cwd);
    } else if intent == Intent::Run
        && base.root.tree().is_some()
        && !keeps_user_folder
        && pip_args.is_some_and(installs_in_place)
    {
        return Err(Error::new(
            "cannot run pip install: the packages would vanish with the sandbox",
        )
        .hint("to run with them, write boks python:PACKAGE or boks -e @pip:FILE python")
        .hint("to keep them in the project, first run boks --cap rw python -m venv .venv"));
    }
    Ok(())
}

fn installs_in_place(args: &[OsString]) -> bool {
    const ELSEWHERE: [&str; 8] = [
        "--dry-run",
        "--help",
        "--prefix",
        "--python",
        "--root",
        "--target",
        "-h",
        "-t",
    ];
    let words = || args.iter().map(|arg| arg.to_string_lossy());
    let is_elsewhere = |word: &str| {
        word.starts_with("-t") || ELSEWHERE.contains(&word.split('=').next().unwrap_or(word))
    };
    words()
        .find(|word| !word.starts_with('-'))
        .is_some_and(|word| word == "install")
        && !words().any(|word| is_elsewhere(&word))
}

/// Otherwise a name that only a company's mirror should answer for would go to the public one.
fn use_mirrors(manager: Provider, resolved: &Resolved, base: &mut Base, dirs: &Dirs) -> Result<()> {
    let credentials = Credentials::of(&resolved.protection);
    let mut mirrors =
        User::current(dirs.home.as_deref()).mirrors(manager, "/".as_ref(), credentials)?;
    for (name, value) in mirrors.env {
        if name == "npm_config_registry" {
            // As a variable it would beat the project's own setting.
            let file = Path::new(HOME).join(".npmrc");
            mirrors
                .files
                .push((file, format!("registry={value}\n").into()));
        } else {
            base.env
                .push(Origin::Host.with((name.into(), value.into())));
        }
    }
    for (path, content) in mirrors.files {
        let file = Content::File(content);
        base.mounts
            .set(path, file, Origin::Host, "your package mirror");
    }
    Ok(())
}

/// The nearest one in the project that was made by the image's Python.
fn virtual_environment(base: &Base, dirs: &Dirs, cwd: &Path) -> Option<PathBuf> {
    let root = base.root.tree()?;
    let project = repo::project_root(cwd, dirs.home.as_deref());
    let active = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    let active = active.filter(|folder| folder.starts_with(&project) && *folder != project);
    let folders = cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(&project));
    let usual = folders.flat_map(|folder| [".venv", "venv"].map(|name| folder.join(name)));
    let fits = |folder: &PathBuf| {
        let settings = String::from_utf8(small_file::read(&folder.join("pyvenv.cfg"))?).ok()?;
        let setting = |names: &[&str]| {
            let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
            Some(
                pairs
                    .find(|(name, _)| names.contains(&name.trim()))?
                    .1
                    .trim(),
            )
        };
        let mut version = setting(&["version", "version_info"])?.split('.');
        let program = format!("python{}.{}", version.next()?, version.next()?);
        let route = symlinks::follow_in(root, &Path::new(setting(&["home"])?).join(program));
        // A symlink could lead out of the project, and PATH cannot hold a colon.
        let is_plain =
            folder.canonicalize().ok()? == *folder && std::env::join_paths([folder]).is_ok();
        Some(route.ok()?.exists && is_plain)
    };
    active
        .into_iter()
        .chain(usual)
        .find(|folder| fits(folder) == Some(true))
}

fn activate(folder: PathBuf, resolved: &Resolved, base: &mut Base, cwd: &Path) {
    let mut capabilities = resolved.grants.capabilities.iter();
    let sees_project =
        capabilities.any(|cap| matches!(cap.value, Capability::Project | Capability::Git));
    if !folder.starts_with(cwd) && !sees_project {
        let content = Content::Host {
            path: folder.clone(),
            kind: Kind::Folder,
            access: Access::Read,
        };
        let purpose = "the virtual environment";
        base.mounts.set(&folder, content, Origin::Default, purpose);
    }
    // uv makes environments with no pip of their own.
    if resolved.as_tool().family() == "pip" && !folder.join("bin/pip").exists() {
        let python = ("PIP_PYTHON".into(), folder.join("bin/python").into());
        base.env.push(Origin::Default.with(python));
    }
    base.path_first.insert(0, folder.join("bin"));
    base.env
        .push(Origin::Default.with(("VIRTUAL_ENV".into(), folder.into())));
}
