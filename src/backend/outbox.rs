//! Lets a tool create a named file in a host folder that it may not otherwise touch.
//!
//! The tool writes into a hidden folder beside the destination. That is on the same disk, so a
//! file that the tool moved there outlasts a crash, and delivering it is one rename.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};

use crate::error::{Context, Error, Result};
use crate::plan::{Content, Plan};

pub struct Outbox<'a> {
    /// Inside the sandbox.
    pub target: &'a Path,
    pub holding: PathBuf,
    folder: &'a Path,
    names: &'a [OsString],
    plan: &'a Plan,
}

/// Makes the holding folder of each outbox in the plan.
pub fn open_all(plan: &Plan) -> Result<Vec<Outbox<'_>>> {
    let mut outboxes = Vec::new();
    for (target, mount) in plan.mounts.iter() {
        if let Content::Outbox { folder, names } = &mount.content {
            // Unlistable, like any folder of which the tool is shown only a part.
            let holding = tempfile::Builder::new()
                .prefix(".boks-output-")
                .permissions(fs::Permissions::from_mode(0o300))
                .tempdir_in(folder)
                .context(|| format!("cannot prepare for output in {}", folder.display()))?
                .keep();
            outboxes.push(Outbox {
                target,
                holding,
                folder,
                names,
                plan,
            });
        }
    }
    Ok(outboxes)
}

/// One that fails does not hold back the others.
pub fn deliver_all(outboxes: &[Outbox]) -> Result<()> {
    let delivered: Vec<_> = outboxes.iter().map(Outbox::deliver).collect();
    delivered.into_iter().collect()
}

impl Outbox<'_> {
    /// Moves the named files into place. Whatever else the tool left is kept, and is an error.
    pub fn deliver(&self) -> Result<()> {
        let holding = &self.holding;
        let kept = || format!("what the tool wrote is in {}", holding.display());
        fs::set_permissions(holding, fs::Permissions::from_mode(0o700)).context(kept)?;
        for name in self.names {
            let (from, to) = (holding.join(name), self.folder.join(name));
            if from.symlink_metadata().is_ok() {
                rustix::fs::renameat_with(CWD, &from, CWD, &to, RenameFlags::NOREPLACE)
                    .context(|| format!("cannot create {}", to.display()))
                    .map_err(|error| error.hint(kept()))?;
            }
        }
        for entry in fs::read_dir(holding).context(kept)? {
            let entry = entry.context(kept)?;
            let target = self.target.join(entry.file_name());
            if self.plan.mounts.within(&target).next().is_some() {
                // A mount point, which is empty. If it is not, the check below says so.
                let _ = fs::remove_dir(entry.path()).or_else(|_| fs::remove_file(entry.path()));
            }
        }
        fs::remove_dir(holding).map_err(|_| {
            Error::new(format!(
                "the tool wrote files in {} that no argument names",
                self.folder.display()
            ))
            .hint(format!("they are in {}", holding.display()))
            .hint(format!(
                "to grant the whole folder: --mount {}:rw",
                self.folder.display()
            ))
        })
    }
}

impl Drop for Outbox<'_> {
    fn drop(&mut self) {
        // Only succeeds if the sandbox never started.
        let _ = fs::remove_dir(&self.holding);
    }
}
