//! Following a path's symlinks one at a time, on the host or inside an image.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Where a path leads, and how it gets there.
#[derive(Debug)]
pub struct Route {
    /// Absolute, and free of symlinks and `..`.
    pub end: PathBuf,
    /// Whether anything is at `end`.
    pub exists: bool,
    /// Each symlink passed: where it is, and what it says.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// Follows an absolute path on the host.
pub fn follow(path: &Path) -> io::Result<Route> {
    follow_in(Path::new("/"), path)
}

/// Follows a path on the host that starts at `folder`, which is free of symlinks.
pub fn follow_from(folder: &Path, path: &Path) -> io::Result<Route> {
    route(Path::new("/"), folder, path)
}

/// Follows `path` as if `root` were `/`. The route's paths are as seen from inside.
pub fn follow_in(root: &Path, path: &Path) -> io::Result<Route> {
    route(root, Path::new("/"), path)
}

fn route(root: &Path, start: &Path, path: &Path) -> io::Result<Route> {
    if let Some(route) = direct_route(root, start, path) {
        return Ok(route);
    }
    let mut route = Route {
        end: start.into(),
        exists: true,
        links: Vec::new(),
    };
    extend(&mut route, root, path)?;
    Ok(route)
}

/// Most paths pass no symlink, which Linux can confirm in one call instead of one for each name.
#[cfg(target_os = "linux")]
fn direct_route(root: &Path, start: &Path, path: &Path) -> Option<Route> {
    use rustix::fs::{CWD, Mode, ResolveFlags};

    if path.iter().nth(1).is_none() || path.iter().any(|name| name == "..") {
        return None;
    }
    let end: PathBuf = start.join(path).components().collect();
    let (flags, plainly) = (crate::sys::OPEN_PLACE, ResolveFlags::NO_SYMLINKS);
    let exists = match rustix::fs::openat2(CWD, under(root, &end), flags, Mode::empty(), plainly) {
        Ok(_) => true,
        Err(rustix::io::Errno::NOENT) => false,
        Err(_) => return None,
    };
    let links = Vec::new();
    Some(Route { end, exists, links })
}

#[cfg(not(target_os = "linux"))]
fn direct_route(_root: &Path, _start: &Path, _path: &Path) -> Option<Route> {
    None
}

fn extend(route: &mut Route, root: &Path, path: &Path) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir | Component::Prefix(_) => {}
            Component::RootDir => route.end = "/".into(),
            Component::ParentDir => drop(route.end.pop()),
            Component::Normal(name) => {
                route.end.push(name);
                if !route.exists {
                    continue;
                }
                match fs::read_link(under(root, &route.end)) {
                    Ok(_) if route.links.len() == MOST_LINKS => {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    Ok(target) => {
                        route.links.push((route.end.clone(), target.clone()));
                        route.end.pop();
                        extend(route, root, &target)?;
                    }
                    Err(error) => match error.kind() {
                        io::ErrorKind::InvalidInput => {}
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                            route.exists = false
                        }
                        _ => return Err(error),
                    },
                }
            }
        }
    }
    Ok(())
}

/// The path below `root` that is `inner` as seen from there.
pub fn under(root: &Path, inner: &Path) -> PathBuf {
    match inner.strip_prefix("/").unwrap_or(inner) {
        relative if relative.as_os_str().is_empty() => root.to_owned(),
        relative => root.join(relative),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_cannot_lead_out_of_the_root() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("usr/lib")).unwrap();
        symlink("../../../usr/lib", root.path().join("lib")).unwrap();
        symlink("/etc", root.path().join("usr/lib/config")).unwrap();
        symlink("loop", root.path().join("loop")).unwrap();

        let route = follow_in(root.path(), "/lib/config/passwd".as_ref()).unwrap();
        assert_eq!(
            (route.end.as_path(), route.exists),
            (Path::new("/etc/passwd"), false)
        );
        assert_eq!(route.links.len(), 2);
        assert!(follow_in(root.path(), "/lib/..".as_ref()).unwrap().exists);
        assert!(follow_in(root.path(), "/loop".as_ref()).is_err());
    }
}
