//! A plan in the making, with what its parts need to know of each other.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::powers::Powers;
use super::protected::Secrets;
use super::{Inputs, accounts};
use crate::origin::Origin;
use crate::plan::{Access, Content, Filter, Kind, Network, Plan, User};
use crate::symlinks::{self, Route, under};

pub struct Draft<'a> {
    pub inputs: &'a Inputs<'a>,
    pub plan: Plan,
    pub powers: Powers,
    /// The caller's home directory, free of symlinks.
    pub home: Option<PathBuf>,
    project: OnceCell<PathBuf>,
    pub secrets: Secrets,
    /// The user's own files and folders that the tool gets to see. Masks apply within these.
    pub shown: Vec<Shown>,
    /// The lines of the sandbox's `/etc/hosts`.
    pub hosts: Vec<u8>,
    /// What to call the user, if not what the host does.
    pub user_name: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Shown {
    /// Free of symlinks.
    pub host: PathBuf,
    pub target: PathBuf,
    pub kind: Kind,
    pub access: Access,
    /// Whether the user named this very path, which opens it even if it is protected.
    pub is_named: bool,
}

impl Shown {
    /// Where the tool sees `host_path`, if this shows it.
    pub fn inside(&self, host_path: &Path) -> Option<PathBuf> {
        Some(under(
            &self.target,
            host_path.strip_prefix(&self.host).ok()?,
        ))
    }
}

impl<'a> Draft<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        let home = inputs.dirs.home.as_ref();
        let home = home
            .and_then(|home| symlinks::follow(home).ok())
            .map(|route| route.end);
        let is_at_home = home
            .as_ref()
            .is_some_and(|home| home.starts_with(inputs.cwd));
        let powers = Powers::of(&inputs.grants.capabilities, is_at_home);
        let plan = Plan {
            root: inputs.base.root.clone(),
            mounts: Default::default(),
            cwd: inputs.cwd.to_owned(),
            command: inputs.command.to_vec(),
            env: Default::default(),
            user: User {
                uid: rustix::process::geteuid().as_raw(),
                gid: rustix::process::getegid().as_raw(),
            },
            network: Network::Private(Default::default()),
            filter: Filter {
                sockets: !inputs.grants.confined,
                ptrace: powers.ptrace.is_some(),
                build: false,
            },
            capabilities: powers.in_effect(),
            descriptors: Vec::new(),
            discarded: Vec::new(),
        };
        Self {
            inputs,
            plan,
            powers,
            project: OnceCell::new(),
            secrets: Secrets::new(inputs.protection, inputs.dirs, home.as_deref()),
            home,
            shown: Vec::new(),
            hosts: accounts::LOCAL_HOSTS.into(),
            user_name: None,
        }
    }

    /// The top of the project that the work directory is in. Few runs need it.
    pub fn project(&self) -> &Path {
        self.project
            .get_or_init(|| crate::repo::project_root(self.inputs.cwd, self.home.as_deref()))
    }

    pub fn finish(mut self) -> Plan {
        if self.plan.filter.build {
            super::host_network::accommodate_apt(&mut self);
        }
        self.plan.mounts.set(
            "/etc/hosts",
            Content::File(self.hosts),
            Origin::Default,
            "host names",
        );
        self.plan
    }

    pub fn set_env(
        &mut self,
        name: impl Into<OsString>,
        value: impl Into<OsString>,
        origin: Origin,
    ) {
        self.plan.env.insert(name.into(), origin.with(value.into()));
    }

    /// Gives the tool the caller's value, if there is one.
    pub fn pass_env(&mut self, name: &str) {
        if let Some(value) = std::env::var_os(name) {
            self.set_env(name, value, Origin::Host);
        }
    }

    pub fn show(&mut self, shown: Shown, origin: Origin, purpose: &'static str) {
        let content = Content::Host {
            path: shown.host.clone(),
            kind: shown.kind,
            access: shown.access,
        };
        self.plan
            .mounts
            .set(&shown.target, content, origin, purpose);
        self.shown.retain(|earlier| earlier.target != shown.target);
        self.shown.push(shown);
    }

    /// Shows a folder at its host path, unless it is within what is shown already.
    pub fn show_too(
        &mut self,
        folder: &Path,
        access: Access,
        origin: Origin,
        purpose: &'static str,
    ) {
        if self.showing(folder).is_none() {
            let shown = Shown {
                host: folder.into(),
                target: folder.into(),
                kind: Kind::Folder,
                access,
                is_named: false,
            };
            self.show(shown, origin, purpose);
        }
    }

    /// Shows what `host_path` leads to, read-only and without masks. False if nothing is there.
    pub fn lend(
        &mut self,
        host_path: &Path,
        target: impl Into<PathBuf>,
        purpose: &'static str,
    ) -> bool {
        let Some((path, kind)) = real(host_path) else {
            return false;
        };
        self.plan.mounts.set(
            target,
            Content::Host {
                path,
                kind,
                access: Access::Read,
            },
            Origin::Host,
            purpose,
        );
        true
    }

    /// The closest of `shown` that holds `host_path`.
    pub fn showing(&self, host_path: &Path) -> Option<&Shown> {
        let holding = self
            .shown
            .iter()
            .filter(|shown| host_path.starts_with(&shown.host));
        holding.max_by_key(|shown| shown.host.as_os_str().len())
    }

    /// Whether a host mount supplies this path of the sandbox.
    pub fn is_from_host(&self, target: &Path) -> bool {
        let covering = self.plan.mounts.covering(target);
        covering.is_some_and(|(_, mount)| matches!(mount.content, Content::Host { .. }))
    }

    /// Makes the symlinks of a host route work inside as well, where there is room for them.
    pub fn repeat_links(&mut self, route: &Route, origin: Origin) {
        for (place, target) in &route.links {
            let is_free =
                self.plan.mounts.within(place).next().is_none() && !self.is_from_host(place);
            if is_free && !self.image_has_files_at(place) {
                self.plan.mounts.set(
                    place,
                    Content::Link(target.clone()),
                    origin,
                    "as on the host",
                );
            }
        }
    }

    /// The host path of what the base has at `path`, if it has anything. Symlinks stay inside it.
    pub fn base_file(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let root = self.plan.root.tree().unwrap_or(Path::new("/"));
        let route = symlinks::follow_in(root, path.as_ref())
            .ok()
            .filter(|route| route.exists)?;
        Some(under(root, &route.end))
    }

    /// Whether a mount at `path` would hide files that the image brought.
    pub fn image_has_files_at(&self, path: &Path) -> bool {
        /// What `useradd` leaves in a home directory that nobody has used.
        const SKELETON: [&str; 5] = [
            ".bash_logout",
            ".bash_profile",
            ".bashrc",
            ".profile",
            ".ssh",
        ];

        let Some(place) = self.plan.root.tree().and_then(|_| self.base_file(path)) else {
            return false;
        };
        let Ok(entries) = fs::read_dir(place) else {
            return true;
        };
        entries
            .flatten()
            .any(|entry| !SKELETON.iter().any(|name| entry.file_name() == *name))
    }
}

/// Where a host path leads, and what is there.
pub fn real(path: &Path) -> Option<(PathBuf, Kind)> {
    let end = symlinks::follow(path).ok()?.end;
    let kind = kind_of(&end.symlink_metadata().ok()?);
    Some((end, kind))
}

pub fn kind_of(metadata: &fs::Metadata) -> Kind {
    if metadata.is_dir() {
        Kind::Folder
    } else {
        Kind::File
    }
}
