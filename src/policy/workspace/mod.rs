//! The plan of a workspace.

mod setting;

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub use setting::Setting;

use super::draft::Shown;
use super::{Draft, Inputs, accounts, masks, named_paths, protected};
use crate::config::workspace::Bind;
use crate::error::{Context, Error, Result};
use crate::grants::ExtraMount;
use crate::origin::Origin;
use crate::plan::{Access, Content, HOME, Kind, Mask, Plan, User, WORKDIR};
use crate::repo::Repository;
use crate::symlinks::{self, under};

/// Who a root caller is inside, since databases refuse to run as root.
const STAND_IN: User = User {
    uid: 1000,
    gid: 1000,
};

pub struct Extras<'a> {
    pub user: Option<&'a str>,
    /// Folders of the workspace's own, free of symlinks, each with its target.
    pub folders: &'a [(PathBuf, PathBuf)],
    pub binds: &'a [Bind],
    /// Free of symlinks. Its steps have the host's network, so the workspace may not change it.
    pub dockerfile: Option<&'a Path>,
    /// Set if the worktree is a clone of its own, to which it may commit.
    pub borrowed_objects: Option<&'a Path>,
}

/// `inputs.cwd` is the top of the worktree. Also gives the targets of `extras.folders`.
pub fn plan(inputs: &Inputs, extras: &Extras) -> Result<(Plan, Vec<PathBuf>)> {
    let mut protection = inputs.protection.clone();
    let unmasked = protected::PROJECT_FILES
        .iter()
        .map(|pattern| format!("!{pattern}"));
    protection.project_files.extend(unmasked);
    let inputs = Inputs {
        protection: &protection,
        ..*inputs
    };
    let mut draft = Draft::new(&inputs);
    choose_user(&mut draft, extras.user)?;
    let mut targets = Vec::new();
    let mut plan = super::compose(draft, |draft| {
        let common_dir = || Repository::at(inputs.cwd).map(|repository| repository.common_dir);
        if let Some(folder) = extras
            .borrowed_objects
            .map(Path::to_owned)
            .or_else(common_dir)
        {
            // Read-only, so that `git status` and `git log` work.
            draft.show_too(&folder, Access::Read, Origin::Default, "the git directory");
        }
        for bind in extras.binds {
            show_bind(draft, bind).context(|| format!("cannot mount {}", bind.path.display()))?;
        }
        fill_run(draft, "/run".as_ref());
        for (path, target) in extras.folders {
            let content = Content::Host {
                path: path.clone(),
                kind: Kind::Folder,
                access: Access::Write,
            };
            let target = place(draft, target)?;
            if let Some(shown) = draft
                .shown
                .iter()
                .find(|shown| target.starts_with(&shown.target))
            {
                make_mount_point(shown, &target)?;
            }
            draft
                .plan
                .mounts
                .set(&target, content, Origin::Project, "the workspace's own");
            targets.push(target);
        }
        if let Some(file) = extras.dockerfile {
            for shown in draft.shown.clone() {
                masks::place(draft, &shown, file, &Mask::ReadOnly, "the Dockerfile");
            }
        }
        Ok(())
    })?;
    if extras.borrowed_objects.is_some() {
        let git = plan.cwd.join(".git");
        plan.mounts.set(
            &git,
            Content::Host {
                path: inputs.cwd.join(".git"),
                kind: Kind::Folder,
                access: Access::Write,
            },
            Origin::Default,
            "the clone's git directory",
        );
        for part in ["commondir", "config", "hooks"] {
            plan.mounts.set(
                git.join(part),
                Content::Mask(Mask::ReadOnly),
                Origin::Default,
                "git's own files",
            );
        }
    }
    // Closing a folder of the image would also take it out of the writable root.
    let is_images = |folder: &Path| {
        plan.root
            .tree()
            .is_some_and(|root| under(root, folder).is_dir())
    };
    let closed = plan
        .mounts
        .iter()
        .filter(|(_, mount)| mount.content == Content::Unlisted);
    let reopened = closed.filter(|(folder, _)| *folder != Path::new("/boks") && is_images(folder));
    for folder in reopened
        .map(|(folder, _)| folder.to_owned())
        .collect::<Vec<_>>()
    {
        plan.mounts.remove(&folder);
    }
    plan.mounts.set(
        "/dev/console",
        Content::File(Vec::new()),
        Origin::Default,
        "for a visitor's terminal",
    );
    Ok((plan, targets))
}

fn choose_user(draft: &mut Draft, wanted: Option<&str>) -> Result<()> {
    let (name, user) = match wanted {
        None if draft.plan.user.uid != 0 => return Ok(()),
        None => ("user".into(), STAND_IN),
        Some(wanted) => accounts::in_image(draft, wanted)
            .or_else(|| {
                let uid = if wanted == "root" {
                    0
                } else {
                    wanted.parse().ok()?
                };
                Some(("user".into(), User { uid, gid: uid }))
            })
            .ok_or_else(|| {
                Error::new(format!(
                    "cannot run as {wanted}: the image has no such user"
                ))
                .hint("create it in image_setup, or leave out `user`")
            })?,
    };
    // Whoever asks for root means to install packages.
    draft.plan.filter.build = user.uid == 0;
    (draft.user_name, draft.plan.user) = (Some(name), user);
    Ok(())
}

fn show_bind(draft: &mut Draft, bind: &Bind) -> Result<()> {
    let path = draft.inputs.dirs.expand(&bind.path)?;
    let file_type = draft.inputs.cwd.join(&path).metadata()?.file_type();
    if file_type.is_socket() || file_type.is_block_device() {
        return Err(Error::new(
            "a project may not ask for a socket or a disk of the host",
        ));
    }
    let route = symlinks::follow(&draft.inputs.cwd.join(&path))?;
    let mut links = route.links.iter().map(|(place, _)| place);
    if let Some(link) = links.find(|place| bind.writable && place.starts_with(draft.inputs.cwd)) {
        return Err(Error::new(format!(
            "{} is a symlink, which the workspace could aim at its git directory",
            link.display()
        ))
        .hint("name the folder that it leads to"));
    }
    let target = bind
        .target
        .as_ref()
        .map(|target| place(draft, target))
        .transpose()?;
    named_paths::show_mount(
        draft,
        &ExtraMount {
            path,
            writable: bind.writable,
        },
        target,
        Origin::Project,
    )
}

/// Where a target really is, past the image's symlinks.
fn place(draft: &Draft, target: &Path) -> Result<PathBuf> {
    let place = match (target.strip_prefix(WORKDIR), draft.plan.root.tree()) {
        (Ok(rest), _) => under(&draft.plan.cwd, rest),
        (_, Some(root)) if !target.starts_with(HOME) => symlinks::follow_in(root, target)?.end,
        _ => target.to_owned(),
    };
    let is_reserved = ["/boks", "/dev", "/proc", "/sys"]
        .iter()
        .any(|own| place.starts_with(own))
        && !place.starts_with(HOME)
        && !place.starts_with(&draft.plan.cwd);
    if is_reserved || draft.plan.cwd.starts_with(&place) {
        return Err(Error::new(format!(
            "cannot mount on {}: the sandbox needs what it has there",
            target.display()
        )));
    }
    Ok(place)
}

/// For a volume such as `node_modules`, inside a host folder.
fn make_mount_point(shown: &Shown, target: &Path) -> Result<()> {
    let folder = under(&shown.host, target.strip_prefix(&shown.target)?);
    let made = || {
        if !symlinks::follow(&folder)?.links.is_empty() || shown.access != Access::Write {
            return Err(Error::new("it is behind a symlink, or read-only"));
        }
        Ok(std::fs::create_dir_all(&folder)?)
    };
    made().context(|| format!("cannot mount a volume on {}", folder.display()))
}

/// Packages make their folders in `/run` when they are installed, and expect to find them.
fn fill_run(draft: &mut Draft, folder: &Path) {
    const DEEPEST: usize = 5;

    let entries = draft
        .base_file(folder)
        .and_then(|real| real.read_dir().ok());
    for entry in entries.into_iter().flatten().flatten() {
        let inner = folder.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && inner.iter().count() <= DEEPEST
            && draft.plan.mounts.get(&inner).is_none()
            && !draft.is_from_host(&inner)
        {
            draft
                .plan
                .mounts
                .set(&inner, Content::Folder, Origin::Image, "as in the image");
            fill_run(draft, &inner);
        }
    }
}
