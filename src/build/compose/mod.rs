//! Composition: programs of other images on the PATH of a sandbox, whatever libc each has.
//!
//! Each image's programs become a [`Bundle`] under `/boks/tools`. On an image, the result is a
//! second root that has those and shares all other files, so a start costs not one mount more.

mod bundle;
pub mod elf;
mod graft;
mod libraries;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::stage::{FOLDER, ROOT};
use super::{Builder, Built, Product, Stage, hash, tree};
use crate::error::{Context, Error, Result};
use crate::image::View;
use crate::origin::Origin;
use crate::policy::DEFAULT_PATH;
use crate::store::{self, Kind};
use crate::symlinks::under;
use bundle::Bundle;
use libraries::Source;

const TOOLS: &str = "/boks/tools";
/// The folders in there that go before and after the image's own on PATH.
const FIRST: &str = ".first";
const LAST: &str = ".last";

/// A tool to compose.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// A path in its root, or a name on the PATH there. `None` leaves it to the image.
    pub program: Option<String>,
    /// Patterns of its helpers and data.
    pub paths: Vec<String>,
    /// Whether it was asked for so exactly that the main image's program must not stand in.
    pub comes_first: bool,
}

/// Members that come from one root.
pub struct Supply<'a> {
    pub from: &'a Stage,
    /// What the image runs by default.
    pub default_program: Option<&'a str>,
    pub members: &'a [Member],
}

impl Supply<'_> {
    fn name(&self) -> &str {
        &self.members[0].name
    }

    /// Where its bundle is in the sandbox.
    fn prefix(&self) -> PathBuf {
        Path::new(TOOLS).join(self.name())
    }
}

/// Where `stage` has a program of that name or path.
pub fn find_program(stage: &Stage, name: &str) -> Option<PathBuf> {
    let Some(root) = stage.base.root.tree() else {
        return crate::host_programs::find(name);
    };
    let root = View::new(root);
    let is_program = |path: &PathBuf| {
        let meta = root.metadata(path);
        meta.is_some_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(stage.env("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
    let mut paths = folders.map(|folder| Path::new("/").join(folder).join(name));
    paths.find(is_program)
}

pub fn product(main: &Stage, supplies: &[Supply]) -> Product {
    let of_host = |member: &Member| {
        let program = crate::host_programs::find(member.program.as_ref()?)?;
        crate::config::file::stamp(&program)
    };
    let identity = supplies.iter().map(|supply| {
        let on_host = supply
            .members
            .iter()
            .filter(|_| supply.from.root_part.is_none());
        let stamps: Vec<_> = on_host.map(of_host).collect();
        (&supply.from.root_part, stamps, supply.members)
    });
    let hash = hash(&(&main.root_part, identity.collect::<Vec<_>>()));
    Product {
        kind: Kind::Composition,
        name: format!("boks-tools-{hash}"),
        parents: main.root_part.iter().cloned().collect(),
    }
}

pub fn obtain(builder: &Builder, main: &Stage, on: &str, supplies: &[Supply]) -> Result<Built> {
    let product = product(main, supplies);
    if let Some(built) = builder.find(&product) {
        return Ok(built);
    }
    let members = supplies.iter().flat_map(|supply| supply.members);
    let names: Vec<_> = members.map(|member| &*member.name).collect();
    let description = match names.split_at_checked(6) {
        Some((some, [_, _, ..])) => {
            format!("{} and {} more on {on}", some.join(","), names.len() - 6)
        }
        _ => format!("{} on {on}", names.join(",")),
    };
    builder.obtain(&product, &description, None, |entry| {
        make(main, supplies, entry)
    })
}

/// Gives `main` the tools that were `built` for it.
pub fn attach(
    builder: &Builder,
    main: &mut Stage,
    built: Built,
    supplies: &[Supply],
    origin: Origin,
) {
    let mut members = supplies.iter().flat_map(|supply| supply.members);
    if members.any(|member| member.comes_first) {
        main.base.path_first.push(Path::new(TOOLS).join(FIRST));
    }
    main.base.path_last.push(Path::new(TOOLS).join(LAST));
    match main.root_part {
        Some(_) => main.replace_root(built),
        None => {
            main.mount(built, TOOLS.as_ref(), origin, "composed tools");
            for supply in supplies {
                graft::on_host(&mut main.base, supply, builder.backend, origin);
            }
        }
    }
}

fn make(main: &Stage, supplies: &[Supply], entry: &Path) -> Result<()> {
    let root = main.base.root.tree().map(|image| (image, entry.join(ROOT)));
    let tools = match &root {
        Some((image, root)) => {
            tree::link(image, root)?;
            // Whatever an image has there, such as a symlink, is out of place.
            store::remove_tree(&root.join("boks")).or_else(|error| match error.kind() {
                std::io::ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            })?;
            under(root, TOOLS.as_ref())
        }
        None => entry.join(FOLDER),
    };
    for folder in [FIRST, LAST] {
        fs::create_dir_all(tools.join(folder))?;
    }
    for supply in supplies {
        let bundle = bundle(supply, &tools)?;
        if let Some((_, root)) = &root {
            for (path, real) in &bundle.expected {
                graft::on_root(root, path, &bundle, real)?;
            }
        }
    }
    Ok(())
}

fn bundle(supply: &Supply, tools: &Path) -> Result<Bundle> {
    let (from, name) = (supply.from, supply.name());
    let source = Source::new(from.view(), from.env("LD_LIBRARY_PATH"));
    tree::create_folder(&tools.join(name))?;
    let mut bundle = Bundle::new(source, tools.join(name), supply.prefix());
    for member in supply.members {
        add(&mut bundle, member, supply, tools)
            .context(|| format!("cannot compose {}", member.name))?;
    }
    bundle
        .finish()
        .context(|| format!("cannot compose {name}"))?;
    Ok(bundle)
}

fn add(bundle: &mut Bundle, member: &Member, supply: &Supply, tools: &Path) -> Result<()> {
    let program = member.program.as_deref().or(supply.default_program);
    let program = program.ok_or_else(|| {
        Error::new("its image does not run a single program")
            .hint("give its entry in boks.toml a `command`")
    })?;
    let path = find_program(supply.from, program)
        .ok_or_else(|| Error::new(format!("there is no program {program} where it comes from")))?;
    let inside = bundle
        .add_program(&path)
        .context(|| path.display().to_string());
    let inside = inside.map_err(|error| {
        error.hint("only a compiled program whose libraries are in its image can be composed")
    })?;
    member
        .paths
        .iter()
        .try_for_each(|pattern| bundle.add_paths(pattern))?;
    let folder = tools.join(if member.comes_first { FIRST } else { LAST });
    // Scripts know `python` as `python3`. A member's own name beats another's second one.
    let _ = fs::remove_file(folder.join(&member.name));
    symlink(&inside, folder.join(&member.name))?;
    let second = folder.join(path.file_name().unwrap_or_default());
    if !second.is_symlink() {
        symlink(&inside, second)?;
    }
    Ok(())
}
