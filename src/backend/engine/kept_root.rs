//! A workspace's root in a container: each top folder of its copy of the image is mounted over the
//! image's, so the container is as disposable as any other.

use std::fs;
use std::path::Path;

use super::Engine;
use crate::error::{Context, Result};
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, Plan, Root};
use crate::symlinks::{self, under};

impl Engine {
    /// The same sandbox in terms that a container has.
    pub(super) fn on_image(&self, plan: &Plan, copy: &Path, image: &Path) -> Result<Plan> {
        let mut moved = plan.clone();
        moved.root = Root::Image(image.into());
        for entry in copy.read_dir()? {
            let entry = entry?;
            let (target, kind) = (Path::new("/").join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() && plan.mounts.get(&target).is_none() {
                let content = Content::Host {
                    path: entry.path(),
                    kind: Kind::Folder,
                    access: Access::Write,
                };
                moved
                    .mounts
                    .set(target, content, Origin::Default, "the workspace's root");
            }
        }
        for (target, mount) in plan.mounts.iter() {
            match &mount.content {
                // An engine would make it read-only.
                Content::Folder if target.starts_with("/run") => {
                    let scratch = Content::Scratch { listable: true };
                    moved
                        .mounts
                        .set(target, scratch, Origin::Image, "as in the image");
                }
                // Through one, the workspace could make a mask land beside its target.
                Content::Host {
                    access: Access::Write,
                    ..
                } => {
                    if let Some((link, _)) = symlinks::follow_in(copy, target)?.links.first() {
                        let (target, link) = (target.display(), link.display());
                        return Err(self.cannot(format_args!(
                            "mount on {target}: the root has a symlink at {link}"
                        )));
                    }
                }
                _ => {}
            }
        }
        make_mount_points(&moved, copy).context(|| "cannot prepare the workspace's root")?;
        Ok(moved)
    }
}

/// Those that the engine made would belong to its root, and the user could not delete them.
fn make_mount_points(plan: &Plan, copy: &Path) -> Result<()> {
    for (target, mount) in plan.mounts.iter() {
        let is_file = match &mount.content {
            Content::Mask(_) | Content::Link(_) => continue,
            Content::Host { kind, .. } => *kind != Kind::Folder,
            content => matches!(content, Content::File(_)),
        };
        let Some((above, holder)) = target
            .parent()
            .and_then(|parent| plan.mounts.covering(parent))
        else {
            continue;
        };
        let (top, below) = match &holder.content {
            Content::Host { path, .. } if path.starts_with(copy) => (copy, target.to_owned()),
            Content::Host {
                path,
                access: Access::Write,
                ..
            } => (&**path, Path::new("/").join(target.strip_prefix(above)?)),
            _ => continue,
        };
        let route = symlinks::follow_in(top, &below)?;
        let point = under(top, &route.end);
        match (route.exists, point.parent()) {
            (true, _) => {}
            (false, Some(folder)) if is_file => {
                fs::create_dir_all(folder).and_then(|()| fs::write(&point, ""))?
            }
            (false, _) => fs::create_dir_all(&point)?,
        }
    }
    Ok(())
}
