//! Looks a request up in the project's config, the user's, and the index.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::merged::{Merged, add};
use super::project::Boksrc;
use super::request::{Options, Request};
use super::subcommand::Subcommand;
use crate::config::images;
use crate::config::project::Project;
use crate::config::spec::{Package, PackageFile, Provider, ToolSpec};
use crate::config::user::Backend;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::grants::{Grants, Protection};
use crate::origin::{Origin, Sourced};
use crate::tools::{self, Catalog, CatalogVersion, Lookup, Source};

/// All that is known about a run before its image is at hand.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// As typed, without version or packages.
    pub name: String,
    /// `Origin::Default` marks a guess at the fallback registry.
    pub image: Sourced<Source>,
    /// `None` leaves it to the image. The host always has one.
    pub command: Option<Sourced<Vec<OsString>>>,
    /// As typed. [`Self::apply_labels`] gives the full list.
    pub args: Vec<OsString>,
    pub grants: Grants,
    pub additions: Additions,
    pub protection: Protection,
    pub images: images::Settings,
    pub mount_git_config: bool,
    pub backend: Backend,
    pub shim_dir: PathBuf,
    /// The nearest one, whether or not it applies.
    pub boksrc: Option<PathBuf>,
    pub catalog_version: Option<CatalogVersion>,
    /// Lists of hosts, for `--allow-host @NAME`.
    pub presets: BTreeMap<String, Vec<String>>,
    subcommand: Subcommand,
}

/// What the run wants on top of its image.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    pub packages: Vec<Sourced<Package>>,
    /// From `TOOL:PACKAGE,...`, for `provider` to install.
    pub inline_packages: Vec<Sourced<String>>,
    pub provider: Option<Sourced<Provider>>,
    /// The project's `environment`, with an absolute path, unless `-e` names files.
    pub package_files: Vec<Sourced<PackageFile>>,
    /// Tools and groups.
    pub compose: Vec<Sourced<ToolSpec>>,
    /// What the tool needs of its image when it is composed into another.
    pub compose_paths: Vec<String>,
}

/// All that counts of a tool that is composed.
pub struct Member {
    pub image: Source,
    pub command: Option<Sourced<Vec<OsString>>>,
    pub additions: Additions,
}

impl Resolved {
    pub(super) fn as_tool(&self) -> super::order::Tool<'_> {
        super::order::Tool {
            name: &self.name,
            image: &self.image.value,
            command: self.command.as_ref(),
            additions: &self.additions,
        }
    }

    /// Adds the subcommand's ports to the grants, and gives the tool's arguments: the typed ones,
    /// marked `Origin::CommandLine`, with the subcommand's declared ones among them.
    pub fn apply_labels(&mut self, labels: &BTreeMap<String, String>) -> Vec<Sourced<OsString>> {
        self.grants.ports.splice(..0, self.subcommand.ports(labels));
        self.subcommand.arguments(&self.args, labels)
    }
}

/// The settings for fetching images, for work that involves no tool.
pub fn image_settings(options: &Options, dirs: &Dirs) -> Result<images::Settings> {
    let images = tools::settings(dirs)?.images;
    Ok(images::Settings {
        offline: options.offline,
        ..images
    })
}

/// The backend that was asked for, likewise.
pub fn backend(options: &Options, dirs: &Dirs) -> Result<Backend> {
    Ok(options.backend.unwrap_or(tools::settings(dirs)?.backend))
}

pub fn resolve(request: &Request, dirs: &Dirs, cwd: &Path) -> Result<Resolved> {
    let Request {
        tool,
        args,
        options,
    } = request;
    let by_name = options.image.is_none() && !tool.is_path();
    // A tool of the host needs no download, not even of an index.
    let offline = options.offline || tool.version.as_deref() == Some("host");
    let Lookup {
        settings,
        groups,
        mut definition,
        version,
        ..
    } = tools::lookup(dirs, by_name.then_some(&tool.name), offline)?;

    let boksrc = Boksrc::nearest(cwd);
    let mut project = Project::default();
    if let Some(boksrc) = boksrc.as_ref().filter(|_| by_name && !options.no_project) {
        let names = [Some(tool), definition.target()].into_iter().flatten();
        let names: Vec<_> = names.map(|tool| &*tool.name).collect();
        let or_without = |error: Error| error.hint("to run without it, pass --no-project");
        project = boksrc.additions(dirs, &names, args).map_err(or_without)?;
        if let Some(target) = project
            .tools
            .get(names[0])
            .and_then(|entry| entry.alias.as_ref())
        {
            let taken = definition.is_known() || groups.contains(names[0]);
            definition = tools::lookup(dirs, Some(&target.name), offline)?.definition;
            boksrc
                .check_alias(&project, (&tool.name, taken), (&target.name, &definition))
                .map_err(or_without)?;
        }
    }

    // The target's entries come first and the alias's over them; each ends with the project's.
    let own = project.tools.remove(&*tool.name);
    let targets = project.tools.into_values().next();
    let index = [&own, &targets]
        .into_iter()
        .find_map(|entry| entry.as_ref()?.subcommand_index);
    let mut merged = Merged::new(tool, Subcommand::at(index.unwrap_or(0).into(), args));
    let folder = boksrc.as_ref().map_or(cwd, Boksrc::folder);
    add(
        &mut merged.additions.compose,
        Origin::Project,
        project.compose.into_iter().map(|tool| tool.0),
    );
    for (entries, from_project) in [(definition.entries, targets), (definition.alias, own)] {
        for entry in entries {
            merged.add_entry(entry)?;
        }
        if let Some(entry) = from_project {
            merged.add_project_entry(entry, folder)?;
        }
    }
    merged.add_global(&settings);
    merged.add_typed(request, dirs)?;
    let image = merged
        .image(&settings, &groups, dirs)
        .context(|| format!("cannot run {tool}"))?;
    let command = merged.command(&image);
    merged.drop_what_the_host_has(&image.value);
    Ok(Resolved {
        name: tool.name.clone(),
        image,
        command,
        args: args.clone(),
        grants: merged.grants,
        additions: merged.additions,
        shim_dir: settings.shim_dir(dirs)?,
        protection: settings.protection,
        images: images::Settings {
            offline: options.offline,
            ..settings.images
        },
        mount_git_config: settings.mount_git_config,
        backend: options.backend.unwrap_or(settings.backend),
        boksrc: boksrc.map(|boksrc| boksrc.path),
        catalog_version: version,
        presets: settings.presets,
        subcommand: merged.subcommand,
    })
}

/// A tool to compose is never guessed at, and a project has no say in it.
pub fn member(spec: &ToolSpec, catalog: &Catalog, dirs: &Dirs) -> Result<Member> {
    let definition = catalog.define(&spec.name)?;
    let mut merged = Merged::new(spec, Subcommand::default());
    for entry in definition.entries.into_iter().chain(definition.alias) {
        merged.add_entry(entry)?;
    }
    merged.add_spec(spec, Origin::CommandLine);
    let mut settings = catalog.settings.clone();
    settings.fallback_registry = None;
    let image = merged.image(&settings, &BTreeSet::new(), dirs)?;
    merged.drop_what_the_host_has(&image.value);
    Ok(Member {
        command: merged.command(&image),
        image: image.value,
        additions: merged.additions,
    })
}
