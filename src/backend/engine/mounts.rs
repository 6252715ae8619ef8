//! The options that mount a plan's places. What the plan generates is made in a folder on the host
//! first, since an engine can only bind.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::Engine;
use super::places::{self, Item};
use crate::backend::outbox::Outbox;
use crate::engine::Kind;
use crate::error::{Context, Result};
use crate::plan::{Plan, User};
use crate::symlinks::under;

pub fn options(
    engine: &Engine,
    plan: &Plan,
    folder: &Path,
    outboxes: &[Outbox],
) -> Result<Vec<String>> {
    let places = places::of(engine, plan, outboxes)?;
    let mut layout = Layout {
        engine,
        user: super::container::user(engine, plan),
        folder,
        laid: BTreeMap::new(),
        modes: Vec::new(),
        options: Vec::new(),
    };
    for (target, item) in &places {
        let cannot = || format!("cannot show {}", target.display());
        if let (Item::Link(_), None) = (item, layout.own_place(target)) {
            for (target, item) in places::alias(plan, &places, target) {
                layout.add(&target, &item).context(cannot)?;
            }
        } else {
            layout.add(target, item).context(cannot)?;
        }
    }
    // Only now, and from the inside, since some of these modes lock their owner out.
    for (path, mode) in layout.modes.iter().rev() {
        fs::set_permissions(path, Permissions::from_mode(*mode))?;
    }
    Ok(layout.options)
}

/// What a mount means for those below it.
enum Laid {
    /// A folder that boks fills, at this host path.
    Own(PathBuf),
    Tmpfs,
    Other,
}

struct Layout<'a> {
    engine: &'a Engine,
    user: User,
    folder: &'a Path,
    laid: BTreeMap<PathBuf, Laid>,
    modes: Vec<(PathBuf, u32)>,
    options: Vec<String>,
}

impl Layout<'_> {
    fn above<'a>(&self, target: &'a Path) -> Option<(&'a Path, &Laid)> {
        let mut folders = target.ancestors().skip(1);
        folders.find_map(|folder| Some((folder, self.laid.get(folder)?)))
    }

    /// The host path of `target`, if it lies in a folder that boks fills.
    fn own_place(&self, target: &Path) -> Option<PathBuf> {
        match self.above(target)? {
            (folder, Laid::Own(path)) => Some(under(path, target.strip_prefix(folder).ok()?)),
            _ => None,
        }
    }

    fn add(&mut self, target: &Path, item: &Item) -> Result<()> {
        self.make_parent(target)?;
        let own = self.own_place(target);
        let staged = || self.folder.join(self.options.len().to_string());
        let (is_staged, place) = (own.is_none(), own.clone().unwrap_or_else(staged));
        let mount_point = |is_folder| match is_folder {
            _ if is_staged => Ok(()),
            true => fs::create_dir(&place),
            false => File::create(&place).map(drop),
        };
        let mut laid = Laid::Other;
        match item {
            Item::Bind { source, writable } => {
                mount_point(source.is_dir())?;
                self.bind(source, target, *writable)?;
            }
            Item::Outbox(holding) => {
                mount_point(true)?;
                self.bind(holding, target, true)?;
                laid = Laid::Own(holding.clone());
            }
            Item::Dropbox => {
                fs::create_dir(&place)?;
                self.bind(&place, target, true)?;
                self.modes.push((place.clone(), 0o1333));
                laid = Laid::Own(place);
            }
            Item::Tmpfs => {
                mount_point(true)?;
                self.tmpfs(target)?;
                laid = Laid::Tmpfs;
            }
            Item::Volume => {
                mount_point(true)?;
                self.mount(&["type=volume", &self.field("target", target)?]);
            }
            Item::Device(source) => {
                mount_point(false)?;
                let (source, target) = (self.plain(source)?, self.plain(target)?);
                self.options.push(format!("--device={source}:{target}"));
            }
            Item::Link(to) => own.map_or(Ok(()), |place| symlink(to, place))?,
            Item::Folder { mode } | Item::File { mode, .. } => {
                if let Item::File { content, .. } = item {
                    fs::write(&place, content)?;
                } else {
                    fs::create_dir(&place)?;
                    laid = Laid::Own(place.clone());
                }
                if is_staged {
                    self.bind(&place, target, false)?;
                }
                self.modes.push((place, *mode));
            }
        }
        self.laid.insert(target.into(), laid);
        Ok(())
    }

    /// In a tmpfs the engine would make the folders on the way as root, and so read-only.
    fn make_parent(&mut self, target: &Path) -> Result<()> {
        let Some(parent) = target.parent() else {
            return Ok(());
        };
        match self.above(target) {
            Some((above, _)) if above == parent => Ok(()),
            Some((_, Laid::Tmpfs)) => self.add(parent, &Item::Tmpfs),
            Some((_, Laid::Own(_))) => self.add(parent, &Item::Folder { mode: 0o755 }),
            _ => Ok(()),
        }
    }

    fn bind(&mut self, source: &Path, target: &Path, writable: bool) -> Result<()> {
        let (source, target) = (self.field("source", source)?, self.field("target", target)?);
        match writable {
            true => self.mount(&["type=bind", &source, &target]),
            false => self.mount(&["type=bind", &source, &target, "readonly"]),
        }
        Ok(())
    }

    /// Only this option can make one from which programs may run. The tool has to own it, since
    /// runc before 1.1.8 gives it the mode of the folder that it covers.
    fn tmpfs(&mut self, target: &Path) -> Result<()> {
        let User { uid, gid } = self.user;
        let own = match self.engine.client.kind {
            Kind::Podman => "U,notmpcopyup".into(),
            Kind::Docker => format!("uid={uid},gid={gid}"),
        };
        let target = self.plain(target)?;
        let option = format!("--tmpfs={target}:rw,exec,nosuid,nodev,mode=1777,{own}");
        self.options.push(option);
        Ok(())
    }

    fn mount(&mut self, fields: &[&str]) {
        self.options.push(format!("--mount={}", fields.join(",")));
    }

    /// The engines read a mount as a line of CSV, whose parser drops a carriage return.
    fn field(&self, key: &str, path: &Path) -> Result<String> {
        let field = format!("{key}={}", self.engine.text(&path)?);
        match field {
            _ if field.contains('\r') => {
                Err(self.engine.cannot("name a path with a carriage return"))
            }
            _ if field.contains([',', '"', '\n']) => {
                Ok(format!("\"{}\"", field.replace('"', "\"\"")))
            }
            _ => Ok(field),
        }
    }

    /// For the options that have no quoting.
    fn plain(&self, path: &Path) -> Result<String> {
        let text = self.engine.text(&path)?;
        match text.contains([':', ',']) {
            true => Err(self
                .engine
                .cannot("name such a path with a colon or a comma in it")),
            false => Ok(text.into()),
        }
    }
}
