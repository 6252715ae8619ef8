//! Gives the engine an image for a plan's root. One that it pulled it has already; any other is
//! made from the store, and made again if the engine loses it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Engine;
use crate::engine::image_name;
use crate::error::{Context, Result};
use crate::image;
use crate::plan::{Access, Content, Plan, Root};
use crate::store::{Key, Kind};

type Archive = tar::Builder<BufWriter<File>>;

/// A package environment's folder. It becomes a layer, which spares the reads through a share.
pub struct Baked<'a> {
    pub target: &'a Path,
    source: &'a Path,
    key: Key,
}

pub fn baked(plan: &Plan) -> impl Iterator<Item = Baked<'_>> {
    let is_image = matches!(plan.root, Root::Image(_));
    let mounts = plan.mounts.iter().filter(move |_| is_image);
    mounts.filter_map(|(target, mount)| match &mount.content {
        Content::Host {
            path,
            access: Access::Read,
            ..
        } if target.starts_with("/boks") => {
            let key = Key::holding(path).filter(|key| key.kind == Kind::Step)?;
            Some(Baked {
                target,
                source: path,
                key,
            })
        }
        _ => None,
    })
}

/// The image's name.
pub fn provide(engine: &Engine, plan: &Plan) -> Result<String> {
    let tree = match &plan.root {
        Root::Image(tree) | Root::Overlay { image: tree, .. } => tree,
        Root::Writable(_) => return Err(engine.cannot("change a root in place")),
        Root::Empty if engine.is_in_machine => {
            return Err(engine
                .cannot("run the host's own programs: its containers are on another system")
                .hint("leave out @host, to run the tool from an image"));
        }
        Root::Empty => return engine.obtain(&[], |name| engine.import(name, |_| Ok(()))),
    };
    let root = Key::holding(tree).ok_or_else(|| engine.cannot("run a root outside the store"))?;
    let baked: Vec<_> = baked(plan).collect();
    if baked.is_empty() {
        return engine.provide_root(&root, tree);
    }
    let folders = baked.iter().map(|baked| baked.key.clone());
    let keys: Vec<_> = [root.clone()].into_iter().chain(folders).collect();
    engine.obtain(&keys, |name| {
        engine.extend(&engine.provide_root(&root, tree)?, name, |archive| {
            let mut baked = baked.iter();
            baked.try_for_each(|baked| append(archive, baked.source, baked.target, None))
        })
    })
}

impl Engine {
    fn obtain(&self, keys: &[Key], make: impl FnOnce(&str) -> Result<()>) -> Result<String> {
        let name = image_name(keys);
        if !self.client.has_image(&name)? {
            let label = name.replace('/', "-");
            let _lock = self.store.lock(&label, format_args!("making {name}"))?;
            if !self.client.has_image(&name)? {
                make(&self.client.announce_image(&self.store, keys)?)
                    .context(|| format!("cannot make the image {name}"))?;
            }
        }
        Ok(name)
    }

    fn provide_root(&self, key: &Key, tree: &Path) -> Result<String> {
        self.obtain(std::slice::from_ref(key), |name| {
            let about = self
                .store
                .about(key)
                .filter(|_| key.kind == Kind::Composition);
            let Some(parent) = about.and_then(|about| about.needs.into_iter().next()) else {
                self.check_case(tree)?;
                return self.import(name, |archive| append(archive, tree, "/".as_ref(), None));
            };
            // A composition only adds to its parent, whose layers it can therefore share.
            let lower = self
                .store
                .path(&parent)
                .join(tree.file_name().unwrap_or_default());
            self.extend(&self.provide_root(&parent, &lower)?, name, |archive| {
                append(archive, tree, "/".as_ref(), Some(&lower))
            })
        })
    }

    /// On such a disk, as on most Macs, the store's copy of a root may lack some files.
    pub(super) fn check_case(&self, tree: &Path) -> Result<()> {
        let name = tree.file_name().unwrap_or_default().to_ascii_uppercase();
        match tree.with_file_name(name).exists() {
            false => Ok(()),
            true => Err(self
                .cannot("take an image from a store whose disk ignores case")
                .hint("if the engine has lost the image, `boks --prune 0s` has it pulled again")
                .hint("for an image in files, push it to a registry first")),
        }
    }

    fn archive(&self, fill: impl FnOnce(&mut Archive) -> io::Result<()>) -> Result<File> {
        let file = tempfile::tempfile_in(self.store.scratch()?.path())?;
        let mut archive = Archive::new(BufWriter::new(file));
        archive.follow_symlinks(false);
        archive.sparse(false);
        fill(&mut archive)?;
        let mut file = archive.into_inner()?.into_inner()?;
        file.rewind()?;
        Ok(file)
    }

    fn import(&self, name: &str, fill: impl FnOnce(&mut Archive) -> io::Result<()>) -> Result<()> {
        self.import_file(name, self.archive(fill)?)
    }

    fn import_file(&self, name: &str, archive: File) -> Result<()> {
        let mut import = self.client.command(["import", "-", name]);
        self.client.finish(import.stdin(archive)).map(drop)
    }

    /// Makes `name` of `base` and one more layer, through a container that never runs.
    fn extend(
        &self,
        base: &str,
        name: &str,
        fill: impl FnOnce(&mut Archive) -> io::Result<()>,
    ) -> Result<()> {
        let (client, archive) = (&self.client, self.archive(fill)?);
        let janitor = super::janitor::Janitor::hire(self)?;
        let (label, container) = (format!("--name={}", janitor.name), &janitor.name);
        let mut create = client.command(["create", "--pull=never", "--network=none", &label]);
        if client.kind == crate::engine::Kind::Podman {
            create.arg("--http-proxy=false");
        }
        client.finish(janitor.watch(create.args(["--entrypoint=", base, "none"]))?)?;
        let mut copy = client.command(["cp", "-", &format!("{container}:/")]);
        client.finish(copy.stdin(archive))?;
        client.ask(["commit", container, name]).map(drop)
    }

    /// Keeps the root of a step's container: for the engine as an image, and for the store in
    /// `changes/upper`. It is exported, as a commit would record the step's variables.
    pub(super) fn keep_root(&self, container: &str, changes: &Path) -> Result<()> {
        let key = Key::holding(changes).ok_or_else(|| self.cannot("build outside the store"))?;
        let path = changes.join("root.tar");
        let mut export = self.client.command(["export", container]);
        self.client.finish(export.stdout(File::create(&path)?))?;
        let name = self.client.announce_image(&self.store, &[key])?;
        self.import_file(&name, File::open(&path)?)?;
        image::unpack_export(&path, &changes.join("upper"))
    }
}

/// Adds `source` as `target`, owned by root, less what `lower` has too.
fn append(
    archive: &mut Archive,
    source: &Path,
    target: &Path,
    lower: Option<&Path>,
) -> io::Result<()> {
    let meta = source.symlink_metadata()?;
    let lower = lower.filter(|lower| {
        let below = lower.symlink_metadata();
        below.is_ok_and(|below| below.file_type() == meta.file_type())
    });
    let name = target.strip_prefix("/").unwrap_or(target);
    let mut header = tar::Header::new_gnu();
    header.set_metadata(&meta);
    header.set_mode(meta.mode() & 0o1777);
    header.set_uid(0);
    header.set_gid(0);
    match lower {
        Some(_) => {}
        None if name.as_os_str().is_empty() => {}
        None if meta.is_symlink() => archive.append_link(&mut header, name, source.read_link()?)?,
        None if meta.is_dir() => archive.append_data(&mut header, name, io::empty())?,
        None => archive.append_data(&mut header, name, File::open(source)?)?,
    }
    for entry in meta
        .is_dir()
        .then(|| fs::read_dir(source))
        .transpose()?
        .into_iter()
        .flatten()
    {
        let name = entry?.file_name();
        let lower = lower.map(|lower| lower.join(&name));
        append(
            archive,
            &source.join(&name),
            &target.join(&name),
            lower.as_deref(),
        )?;
    }
    Ok(())
}
