//! A plan's mounts in terms that need no other mount to make sense, so that they can be repeated
//! at a second place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::container::changes_root;
use super::{Engine, roots};
use crate::backend::locate;
use crate::backend::outbox::Outbox;
use crate::engine;
use crate::error::Result;
use crate::plan::{Access, Content, HOME, Kind, Mask, Plan, Root};
use crate::symlinks::{self, under};

/// What an engine provides by itself.
const ENGINES_OWN: [&str; 14] = [
    "/dev",
    "/dev/console",
    "/dev/fd",
    "/dev/full",
    "/dev/null",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/random",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
];
const LISTABLE: u32 = 0o755;
const UNLISTABLE: u32 = 0o111;

#[derive(Clone)]
pub enum Item {
    Bind {
        source: PathBuf,
        writable: bool,
    },
    Device(PathBuf),
    Tmpfs,
    /// Writable but unlistable, which some runtimes cannot make a tmpfs.
    Dropbox,
    /// Writable, on the engine's disk, and gone with the container.
    Volume,
    /// Read-only, and empty but for what is below it.
    Folder {
        mode: u32,
    },
    Outbox(PathBuf),
    File {
        content: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
}

pub type Places = BTreeMap<PathBuf, Item>;

pub fn of(engine: &Engine, plan: &Plan, outboxes: &[Outbox]) -> Result<Places> {
    let baked: Vec<_> = roots::baked(plan).map(|baked| baked.target).collect();
    let mut places = Places::new();
    for (target, mount) in plan.mounts.iter() {
        let is_engines = ENGINES_OWN.iter().any(|own| target == Path::new(own))
            || target.starts_with("/sys")
            // Docker has to put its init there.
            || (engine.client.kind == engine::Kind::Docker && target == Path::new("/sbin"));
        if is_engines || baked.contains(&target) {
            continue;
        }
        let item = match &mount.content {
            Content::Host {
                access: Access::Device,
                path,
                ..
            } => Item::Device(path.clone()),
            // Root would leave files in the store that the caller cannot remove.
            Content::Host { .. } if changes_root(plan) && target == Path::new(HOME) => Item::Volume,
            Content::Host { path, access, .. } => Item::Bind {
                source: path.clone(),
                writable: *access == Access::Write,
            },
            Content::Scratch { listable: true } => Item::Tmpfs,
            Content::Scratch { listable: false } => Item::Dropbox,
            Content::Outbox { .. } => {
                let outbox = outboxes.iter().find(|outbox| outbox.target == target);
                Item::Outbox(
                    outbox
                        .expect("each outbox of the plan is open")
                        .holding
                        .clone(),
                )
            }
            Content::Unlisted
                if target.parent().is_none()
                    || baked.iter().any(|baked| baked.starts_with(target))
                    || image_has_files_at(plan, target) =>
            {
                continue;
            }
            Content::Unlisted => Item::Folder { mode: UNLISTABLE },
            Content::Folder => Item::Folder { mode: LISTABLE },
            Content::File(content) => Item::File {
                content: content.clone(),
                mode: 0o644,
            },
            Content::Link(to) => Item::Link(to.clone()),
            Content::Proc { .. } | Content::Pts | Content::Cgroup => continue,
            Content::Mask(mask) => match cover(engine, plan, target, mask)? {
                Some(item) => item,
                None => continue,
            },
        };
        places.insert(target.into(), item);
    }
    #[cfg(target_os = "linux")]
    add_mounts_below(&mut places)?;
    Ok(places)
}

/// The engines cannot keep a folder's entries and close the folder.
fn image_has_files_at(plan: &Plan, path: &Path) -> bool {
    let source = locate::source(plan, path);
    source.is_some_and(|source| source.read_dir().is_ok_and(|mut all| all.next().is_some()))
}

/// `None` if there is nothing to cover.
fn cover(engine: &Engine, plan: &Plan, target: &Path, mask: &Mask) -> Result<Option<Item>> {
    let is_closed = || plan.mounts.within(target).nth(1).is_none();
    let stand_in = match mask {
        Mask::Denied(Kind::Folder) => Item::Folder {
            mode: if is_closed() { 0 } else { UNLISTABLE },
        },
        _ => Item::File {
            content: Vec::new(),
            mode: if *mask == Mask::Empty { 0o444 } else { 0 },
        },
    };
    let Some((shown, source)) = host_side(plan, target) else {
        return Ok(Some(stand_in));
    };
    if let Some(link) = image_link_above(plan, shown) {
        return Err(engine.cannot(format_args!(
            "protect {}: the image has a symlink at {}",
            source.display(),
            link.display()
        )));
    }
    match source.symlink_metadata() {
        Err(_) => Ok(None),
        // An engine would follow it. What it leads to has a mask of its own, or is not shown.
        Ok(meta) if meta.is_symlink() && !is_writable(plan, target.parent().unwrap_or(target)) => {
            Ok(None)
        }
        Ok(meta) if meta.is_symlink() => Err(engine
            .cannot(format_args!(
                "keep the symlink {} from being replaced",
                source.display()
            ))
            .hint("run with --cap ro, or put a file in the link's place")),
        Ok(_) if matches!(mask, Mask::ReadOnly | Mask::Pinned) => Ok(Some(Item::Bind {
            source,
            writable: is_writable(plan, target),
        })),
        Ok(_) => Ok(Some(stand_in)),
    }
}

/// The target of the host mount that `path` lies in, and what that has there.
fn host_side<'a>(plan: &Plan, path: &'a Path) -> Option<(&'a Path, PathBuf)> {
    let (shown, _) = plan.mounts.covering(path.parent()?)?;
    Some((
        shown,
        locate::source(plan, path.parent()?)?.join(path.file_name()?),
    ))
}

/// Through such a link, an image could make a mask land beside its target.
fn image_link_above(plan: &Plan, shown: &Path) -> Option<PathBuf> {
    let (Root::Image(root), false) = (&plan.root, shown.parent().is_none()) else {
        return None;
    };
    let route = symlinks::follow_in(root, shown);
    route.map_or(Some(shown.into()), |route| {
        Some(route.links.first()?.0.clone())
    })
}

fn is_writable(plan: &Plan, path: &Path) -> bool {
    let mut above = path
        .ancestors()
        .filter_map(|folder| plan.mounts.get(folder));
    let deciding = above.find(|mount| mount.content != Content::Mask(Mask::Pinned));
    deciding.is_some_and(|mount| {
        matches!(
            mount.content,
            Content::Host {
                access: Access::Write,
                ..
            }
        )
    })
}

/// An engine's "read-only" may stop at the top of a tree, so each mount below is named too.
#[cfg(target_os = "linux")]
fn add_mounts_below(places: &mut Places) -> Result<()> {
    use std::os::unix::ffi::OsStringExt;

    use crate::error::Context;

    let table = std::fs::read("/proc/self/mounts").context(|| "cannot list the host's mounts")?;
    let mut below = Places::new();
    for line in table.split(|&byte| byte == b'\n') {
        let point = line.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        let point = PathBuf::from(std::ffi::OsString::from_vec(unescape(point)));
        for (target, item) in places.iter() {
            if let Item::Bind {
                source,
                writable: false,
            } = item
                && let Ok(rest) = point.strip_prefix(source)
                && let inside = under(target, rest)
                && inside.ancestors().find(|above| places.contains_key(*above)) == Some(target)
                && point.exists()
            {
                let source = point.clone();
                below.insert(
                    inside,
                    Item::Bind {
                        source,
                        writable: false,
                    },
                );
            }
        }
    }
    places.extend(below);
    Ok(())
}

/// The kernel writes a space, a tab, a line feed and a backslash in octal.
#[cfg(target_os = "linux")]
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut plain = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        plain.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        plain.extend(rest);
    }
    plain
}

/// What to mount at `link` in place of a symlink: all that its destination has.
pub fn alias(plan: &Plan, places: &Places, link: &Path) -> Places {
    let Some(end) = locate::follow(plan, link) else {
        return Places::new();
    };
    let within = places.iter().filter_map(|(target, item)| {
        Some((under(link, target.strip_prefix(&end).ok()?), item.clone()))
    });
    let mut alias: Places = within.collect();
    let above = end
        .ancestors()
        .find_map(|above| Some((above, places.get(above)?)));
    if let Some((above, Item::Bind { source, writable })) = above
        && let Ok(rest) = end.strip_prefix(above)
        && under(source, rest).exists()
    {
        let (source, writable) = (under(source, rest), *writable);
        alias.insert(link.into(), Item::Bind { source, writable });
    }
    alias
}
