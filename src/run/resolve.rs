//! Merges the request with the project's config, the user's, and the index.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::guess;
use super::project::Boksrc;
use super::request::{Options, Request};
use super::subcommand::Subcommand;
use crate::config::entry::Entry;
use crate::config::images;
use crate::config::project::{Project, ProjectEntry};
use crate::config::spec::{Package, PackageFile, Provider, ToolSpec};
use crate::config::user::{Backend, Settings};
use crate::config::values::Parsed;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::grants::{DotenvFile, Grants, Protection};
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

/// The sum of the entries added so far; a later one wins.
#[derive(Default)]
struct Merged {
    /// The tool's name or, for an alias, its target's.
    target: String,
    image: Option<Sourced<Source>>,
    version: Option<Sourced<String>>,
    version_tag: Option<String>,
    command: Option<Sourced<Vec<OsString>>>,
    grants: Grants,
    additions: Additions,
    subcommand: Subcommand,
}

impl Merged {
    fn new(tool: &ToolSpec, subcommand: Subcommand) -> Self {
        Self {
            target: tool.name.clone(),
            subcommand,
            ..Self::default()
        }
    }

    fn add_entry(
        &mut self,
        Sourced {
            value: entry,
            origin,
        }: Sourced<Entry>,
    ) -> Result<()> {
        self.subcommand.declare(&entry, origin);
        if let Some(target) = &entry.alias {
            self.target.clone_from(&target.name);
            self.add_spec(target, origin);
            if entry.capabilities.is_some() {
                self.grants.capabilities.clear();
            }
        }
        if let Some(image) = entry.image {
            self.image = Some(origin.with(image.parse()?));
        }
        if let Some(command) = entry.command {
            self.command =
                Some(origin.with(command.0.into_iter().map(|word| word.0.into()).collect()));
        }
        self.version_tag = entry
            .version_tag
            .map(|tag| tag.0)
            .or(self.version_tag.take());

        let grants = &mut self.grants;
        grants.confined = entry.confined.unwrap_or(grants.confined);
        add(
            &mut grants.capabilities,
            origin,
            entry.capabilities.iter().flatten().map(|cap| cap.0),
        );
        add(&mut grants.dotfiles, origin, &entry.dotfiles);
        add(
            &mut grants.pass_env,
            origin,
            entry.pass_env.iter().map(|name| name.to_string()),
        );
        let env = entry.env.into_iter();
        add(
            &mut grants.env,
            origin,
            env.map(|(name, value)| (OsString::from(&**name), value.0.into())),
        );
        for Parsed(path) in entry.dotenv {
            match path.strip_prefix('!') {
                Some(removed) => grants
                    .dotenv
                    .retain(|file| file.value.path != Path::new(removed)),
                None => grants.dotenv.push(origin.with(DotenvFile {
                    path: path.into(),
                    folder: None,
                })),
            }
        }
        add(
            &mut grants.caches,
            origin,
            entry.caches.iter().map(|folder| folder.relative()),
        );
        add(
            &mut grants.ancestor_files,
            origin,
            entry.ancestor_files.iter().map(|name| &***name),
        );
        add(
            &mut grants.allow_hosts,
            origin,
            entry.allow_hosts.into_iter().map(|host| host.0),
        );

        let additions = &mut self.additions;
        additions.provider = entry
            .provider
            .map(|by| origin.with(by.0))
            .or(additions.provider.take());
        add(
            &mut additions.packages,
            origin,
            entry.packages.into_iter().map(|package| package.0),
        );
        add(
            &mut additions.compose,
            origin,
            entry.default_compose.into_iter().map(|tool| tool.0),
        );
        let paths = entry.compose_paths.into_iter();
        additions.compose_paths.extend(paths.map(|path| path.0));
        Ok(())
    }

    /// Paths in `entry` start at `folder`.
    fn add_project_entry(&mut self, mut entry: ProjectEntry, folder: &Path) -> Result<()> {
        if let Some(Parsed(mut file)) = entry.environment.take() {
            file.path = folder.join(file.path);
            self.additions.package_files = vec![Origin::Project.with(file)];
        }
        self.add_entry(Origin::Project.with(entry.into()))?;
        for file in self
            .grants
            .dotenv
            .iter_mut()
            .filter(|file| file.origin == Origin::Project)
        {
            file.value.folder = Some(folder.to_owned());
        }
        Ok(())
    }

    /// An entry says how to complete an image, which `@host` has no need of.
    fn drop_what_the_host_has(&mut self, image: &Source) {
        if *image == Source::Host && self.version.is_some() {
            self.additions.packages.clear();
            let compose = &mut self.additions.compose;
            compose.retain(|tool| tool.origin != Origin::Index);
        }
    }

    fn add_spec(&mut self, spec: &ToolSpec, origin: Origin) {
        if let Some(version) = &spec.version {
            self.version = Some(origin.with(version.clone()));
        }
        add(&mut self.additions.inline_packages, origin, &spec.packages);
    }

    fn add_global(&mut self, settings: &Settings) {
        let grants = &mut self.grants;
        add(
            &mut grants.capabilities,
            Origin::Global,
            settings.capabilities.iter().copied(),
        );
        add(&mut grants.pass_env, Origin::Global, &settings.pass_env);
        grants
            .capabilities
            .sort_by_key(|capability| capability.origin);
        grants.pass_env.sort_by_key(|name| name.origin);
    }

    fn add_typed(&mut self, Request { tool, options, .. }: &Request, dirs: &Dirs) -> Result<()> {
        self.add_spec(tool, Origin::CommandLine);
        if let Some(image) = &options.image {
            self.image = Some(
                image
                    .origin
                    .with(image.value.clone().anchored(Path::new(""), dirs)?),
            );
            self.command = Some(Origin::CommandLine.with(vec![tool.name.clone().into()]));
        }
        let (grants, typed) = (&mut self.grants, options.grants.clone());
        grants.capabilities.extend(typed.capabilities);
        grants.mounts.extend(typed.mounts);
        grants.pass_env.extend(typed.pass_env);
        grants.env.extend(typed.env);
        grants.ports.extend(typed.ports);
        grants.allow_hosts.extend(typed.allow_hosts);
        grants.forwards.extend(typed.forwards);
        self.additions.compose.extend_from_slice(&options.compose);
        if !options.package_files.is_empty() {
            self.additions
                .package_files
                .clone_from(&options.package_files);
        }
        // No shell has expanded those in BOKS_ARGS, or after `=`.
        let mounts = grants.mounts.iter_mut().map(|mount| &mut mount.value.path);
        let files = self
            .additions
            .package_files
            .iter_mut()
            .map(|file| &mut file.value.path);
        for path in mounts.chain(files) {
            *path = dirs.expand(path)?;
        }
        Ok(())
    }

    fn image(
        &self,
        settings: &Settings,
        groups: &BTreeSet<String>,
        dirs: &Dirs,
    ) -> Result<Sourced<Source>> {
        if let Some(version) = self
            .version
            .as_ref()
            .filter(|version| version.value == "host")
        {
            return Ok(version.origin.with(Source::Host));
        }
        let image = match &self.image {
            Some(image) if image.origin.is_typed() => image.clone(),
            // Were it to start at the work directory, any project could supply the image.
            Some(Sourced { value, origin }) => origin.with(
                value
                    .clone()
                    .anchored(&dirs.config.with_file_name(""), dirs)?,
            ),
            None => Origin::Default.with(guess::image(&self.target, settings, groups, dirs)?),
        };
        let Some(Sourced { value: version, .. }) = &self.version else {
            return Ok(image);
        };
        let is_number = version.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_debians = image
            .value
            .to_string()
            .starts_with("docker.io/library/debian:");
        if is_number && is_debians && image.origin == Origin::Index {
            return Err(Error::new(format!(
                "it comes from Debian, and {version} would be taken for a version of that"
            ))
            .hint("name a Debian release, as in @bookworm-slim, or another image with --image"));
        }
        let tag = match &self.version_tag {
            Some(pattern) if is_number => &pattern.replace("{version}", version),
            _ => version,
        };
        Ok(image.origin.with(image.value.with_version(tag)?))
    }

    fn command(&self, image: &Sourced<Source>) -> Option<Sourced<Vec<OsString>>> {
        if image.value != Source::Host {
            return self.command.clone();
        }
        let Some(mut command) = self.command.clone() else {
            return Some(image.origin.with(vec![self.target.clone().into()]));
        };
        // Where an entry's image keeps the program says nothing about where the host does.
        let meant_for_host = self
            .image
            .as_ref()
            .is_some_and(|own| own.value == Source::Host);
        if let (false, Some(name)) = (meant_for_host, Path::new(&command.value[0]).file_name()) {
            command.value[0] = name.to_owned();
        }
        Some(command)
    }
}

fn add<T>(list: &mut Vec<Sourced<T>>, origin: Origin, items: impl IntoIterator<Item: Into<T>>) {
    list.extend(items.into_iter().map(|item| origin.with(item.into())));
}
