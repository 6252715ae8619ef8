//! Adds up what the entries, the project and the command line say about one tool.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::guess;
use super::request::Request;
use super::resolve::Additions;
use super::subcommand::Subcommand;
use crate::config::entry::Entry;
use crate::config::project::ProjectEntry;
use crate::config::spec::ToolSpec;
use crate::config::user::Settings;
use crate::config::values::Parsed;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::grants::{DotenvFile, Grants};
use crate::origin::{Origin, Sourced};
use crate::tools::Source;

/// The sum of the entries added so far; a later one wins.
#[derive(Default)]
pub struct Merged {
    /// The tool's name or, for an alias, its target's.
    target: String,
    image: Option<Sourced<Source>>,
    version: Option<Sourced<String>>,
    version_tag: Option<String>,
    command: Option<Sourced<Vec<OsString>>>,
    pub grants: Grants,
    pub additions: Additions,
    pub subcommand: Subcommand,
}

impl Merged {
    pub fn new(tool: &ToolSpec, subcommand: Subcommand) -> Self {
        Self {
            target: tool.name.clone(),
            subcommand,
            ..Self::default()
        }
    }

    pub fn add_entry(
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
    pub fn add_project_entry(&mut self, mut entry: ProjectEntry, folder: &Path) -> Result<()> {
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
    pub fn drop_what_the_host_has(&mut self, image: &Source) {
        if *image == Source::Host && self.version.is_some() {
            self.additions.packages.clear();
            let compose = &mut self.additions.compose;
            compose.retain(|tool| tool.origin != Origin::Index);
        }
    }

    pub fn add_spec(&mut self, spec: &ToolSpec, origin: Origin) {
        if let Some(version) = &spec.version {
            self.version = Some(origin.with(version.clone()));
        }
        add(&mut self.additions.inline_packages, origin, &spec.packages);
    }

    pub fn add_global(&mut self, settings: &Settings) {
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

    pub fn add_typed(
        &mut self,
        Request { tool, options, .. }: &Request,
        dirs: &Dirs,
    ) -> Result<()> {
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

    pub fn image(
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

    pub fn command(&self, image: &Sourced<Source>) -> Option<Sourced<Vec<OsString>>> {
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

pub fn add<T>(list: &mut Vec<Sourced<T>>, origin: Origin, items: impl IntoIterator<Item: Into<T>>) {
    list.extend(items.into_iter().map(|item| origin.with(item.into())));
}
