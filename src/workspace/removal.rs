//! Stopping a workspace, and deleting what it leaves.

use std::time::Duration;
use std::{fs, io};

use super::instance::SET_UP;
use super::{Place, control};
use crate::dirs::Dirs;
use crate::error::{Context, Result};

/// How long a worktree has to be missing before `gc --volumes` deletes its volumes.
const MOURNING: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl Place {
    /// This need not wait for a start, which it ends.
    pub fn down(&self) -> Result<()> {
        control::stop(self)
    }

    /// Stops it, and has its next start run `setup` again.
    pub(super) fn forget_set_up(&self) -> Result<()> {
        self.down()?;
        match fs::remove_file(self.instance().join(SET_UP)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.context(|| format!("cannot change {}", self.folder.display())),
        }
    }

    /// Stops it and deletes its root.
    pub fn remove(&self, with_volumes: bool) -> Result<()> {
        self.down()?;
        let _turn = self.take_turn()?;
        self.down()?;
        match with_volumes || self.volume_names().is_empty() {
            true => self.delete(&self.folder),
            false => self.delete(&self.instance()),
        }
    }
}

/// Removes the workspaces of worktrees that are gone. Gives a line for each.
pub fn collect_garbage(dirs: &Dirs, with_volumes: bool) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for place in Place::all(dirs) {
        // Any other error may be a disk that is away for now.
        if place.top.try_exists().unwrap_or(true) {
            let _ = fs::remove_file(place.missed());
            continue;
        }
        let missed = fs::metadata(place.missed()).and_then(|marker| marker.modified());
        let is_overdue = missed
            .as_ref()
            .is_ok_and(|since| since.elapsed().is_ok_and(|age| age >= MOURNING));
        place.remove(with_volumes && is_overdue)?;
        let top = place.top.display();
        if place.folder.exists() {
            if missed.is_err() {
                fs::write(place.missed(), "")?;
            }
            lines.push(format!("removed the workspace of {top}; gc --volumes deletes its volumes a week after it was first missed"));
        } else {
            lines.push(format!("removed the workspace of {top}"));
        }
    }
    Ok(lines)
}
