//! Running a command in a sandbox and keeping what it wrote.

use std::fs;
use std::os::fd::AsFd;
use std::path::Path;

use super::stage::{FOLDER, ROOT};
use super::{Builder, Stage, output, tree};
use crate::backend::{Exit, Role};
use crate::error::Error;
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, Root};
use crate::policy::step::Step;
use crate::policy::{self, Base};
use crate::store::{self, draft_error};
use crate::ui;

/// Why a step left nothing.
pub enum Failure {
    /// Its command ended badly. `output` is the end of what that wrote.
    Command {
        exit: Exit,
        output: String,
    },
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Other(draft_error(error))
    }
}

impl Failure {
    /// `program` is what to call the command.
    pub fn into_error(self, program: &str) -> Error {
        let (ending, output) = match self {
            Self::Other(error) => return error,
            Self::Command { exit, output } => match exit {
                Exit::Code(_) => ("failed".into(), output),
                Exit::Signal(signal) => (format!("was killed by signal {signal}"), output),
            },
        };
        Error::new(match output.trim_end() {
            output if output.is_empty() || ui::shows(ui::Verbosity::Verbose) => {
                format!("{program} {ending}")
            }
            output => format!("{program} {ending}, saying:\n{output}"),
        })
    }

    /// Whether the overlay may be to blame: it was refused, or it refused to rename a folder.
    fn may_pass_on_a_copy(&self) -> bool {
        match self {
            Self::Command { exit, output } => {
                let signs = ["cross-device link", "Cross-device link", "EXDEV"];
                matches!(exit, Exit::Code(_)) && signs.iter().any(|sign| output.contains(sign))
            }
            Self::Other(error) => error.status() == crate::error::Status::Failure,
        }
    }
}

impl Builder<'_> {
    /// Runs `step` on a writable root, and leaves that in `entry` for [`Stage::replace_root`].
    pub fn change_root(&self, on: &Stage, step: &Step, entry: &Path) -> Result<(), Failure> {
        let Root::Image(image) = &on.base.root else {
            return Err(Error::new("it would have to change the host's own files").into());
        };
        let (root, changes) = (entry.join(ROOT), entry.join("changes"));
        let run_on = |root| {
            let base = Base {
                root,
                ..on.base.clone()
            };
            self.run(&base, step, entry)
        };
        fs::create_dir(&changes)?;
        if self.backend.engine().is_some() {
            run_on(Root::Overlay {
                image: image.clone(),
                changes: changes.clone(),
            })?;
            // An engine hands over the whole root, not only what changed.
            fs::rename(changes.join("upper"), &root)?;
            store::remove_tree(&changes)?;
            return Ok(tree::share_unchanged(&root, image)?);
        }
        if tree::can_hold_overlay(&changes) {
            tree::create_folder(&changes.join("upper"))?;
            tree::create_folder(&changes.join("work"))?;
            let outcome = run_on(Root::Overlay {
                image: image.clone(),
                changes: changes.clone(),
            });
            match outcome {
                Ok(()) => {
                    fs::rename(changes.join("upper"), &root)?;
                    store::remove_tree(&changes)?;
                    return Ok(tree::settle(&root, Some(image))?);
                }
                Err(failure) if !failure.may_pass_on_a_copy() => return Err(failure),
                Err(_) => ui::detail("that failed on an overlay; trying on a copy of the image"),
            }
        }
        store::remove_tree(&changes)?;
        tree::copy(image, &root)?;
        run_on(Root::Writable(root.clone()))?;
        tree::settle(&root, None)?;
        Ok(tree::share_unchanged(&root, image)?)
    }

    /// Runs `step` with nothing to write to but an empty folder at `target`, and leaves that in
    /// `entry` for [`Stage::mount`].
    pub fn fill_folder(
        &self,
        on: &Stage,
        step: &Step,
        target: &Path,
        entry: &Path,
    ) -> Result<(), Failure> {
        let folder = entry.join(FOLDER);
        tree::create_folder(&folder)?;
        let content = Content::Host {
            path: folder.clone(),
            kind: Kind::Folder,
            access: Access::Write,
        };
        let mut base = on.base.clone();
        base.mounts
            .set(target, content, Origin::Default, "the step's result");
        self.run(&base, step, entry)?;
        Ok(tree::settle(&folder, None)?)
    }

    fn run(&self, base: &Base, step: &Step, entry: &Path) -> Result<(), Failure> {
        let scratch = entry.join("scratch");
        tree::create_folder(&scratch)?;
        let outcome = policy::step::plan(&policy::step::Inputs {
            step,
            base,
            scratch: &scratch,
            dirs: self.dirs,
            protection: self.protection,
            guards: self.backend.guards(),
        })
        .and_then(|plan| {
            output::collect(|pipe| {
                let output = pipe.as_fd();
                self.backend.run(&plan, Role::Step { output })
            })
        });
        store::remove_tree(&scratch)?;
        let (outcome, output) = outcome?;
        match outcome.exit {
            Exit::Code(0) => return Ok(()),
            Exit::Signal(signal) if crate::backend::ENDING_SIGNALS.contains(&signal) => {
                self.interrupted.set(Some(signal));
            }
            _ => {}
        }
        let exit = outcome.exit;
        Err(Failure::Command { exit, output })
    }
}
