//! A private folder in place of `/boks` and `/tmp`, which cannot be mounted.
//!
//! What the plan has below `/boks` is made or linked there, and the paths that boks put into
//! variables and generated files are changed to match.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::backend::locate::{self, Program};
use crate::error::{Context, Result};
use crate::origin::{Origin, Sourced};
use crate::plan::{Content, Plan};
use crate::symlinks::under;

const OWN: &str = "/boks/";

/// It is removed when this is dropped.
pub struct StandIn(PathBuf);

impl StandIn {
    pub fn make(plan: &Plan) -> Result<Self> {
        let make = || -> io::Result<Self> {
            let folder = tempfile::Builder::new()
                .prefix("boks-")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(env::temp_dir().canonicalize()?)?;
            let stand_in = Self(folder.keep());
            stand_in.fill(plan)?;
            Ok(stand_in)
        };
        make()
            .context(|| format!("cannot make a folder in {}", env::temp_dir().display()))
            .map_err(|error| error.hint("set TMPDIR to a folder that you can write"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    fn fill(&self, plan: &Plan) -> io::Result<()> {
        fs::create_dir(self.0.join("tmp"))?;
        for (target, mount) in plan.mounts.within(OWN.as_ref()) {
            // What is below a link is the host's, and there already.
            let parent = target.parent().unwrap_or(target);
            if plan.mounts.covering(parent).is_some() && locate::source(plan, parent).is_some() {
                continue;
            }
            let place = under(&self.0, target);
            fs::create_dir_all(under(&self.0, parent))?;
            match &mount.content {
                Content::Host { path, .. } => std::os::unix::fs::symlink(path, place),
                Content::Link(to) => std::os::unix::fs::symlink(self.moved(to.as_ref()), place),
                Content::File(text) => {
                    fs::write(place, self.moved(OsStr::from_bytes(text)).as_bytes())
                }
                _ => fs::create_dir(place),
            }?;
        }
        Ok(())
    }

    /// `text` with each path below `/boks` leading here.
    fn moved(&self, text: &OsStr) -> OsString {
        let (text, mut moved) = (text.as_bytes(), Vec::new());
        for (at, &byte) in text.iter().enumerate() {
            let starts_path = at == 0 || b":= \t\n'\"".contains(&text[at - 1]);
            if starts_path && text[at..].starts_with(OWN.as_bytes()) {
                moved.extend(self.0.as_os_str().as_bytes());
            }
            moved.push(byte);
        }
        OsString::from_vec(moved)
    }

    /// What the user typed reaches the tool byte for byte.
    fn word(&self, word: &Sourced<OsString>) -> OsString {
        match word.origin {
            Origin::CommandLine => word.value.clone(),
            _ => self.moved(&word.value),
        }
    }

    pub fn command(&self, plan: &Plan, program: &Program) -> Command {
        let mut command = match plan.root.tree() {
            Some(_) => Command::new(&program.source),
            // Scripts and interpreters find their own files by the path that they were run under.
            None => Command::new(self.moved(program.found.as_ref())),
        };
        let variables = plan.env.iter();
        command
            .arg0(self.word(&plan.command[0]))
            .args(plan.command[1..].iter().map(|word| self.word(word)))
            .env_clear()
            .envs(variables.map(|(name, value)| (name, self.word(value))))
            .env("TMPDIR", self.0.join("tmp"));
        if let Some(cwd) = locate::source(plan, &plan.cwd).filter(|_| plan.cwd.starts_with(OWN)) {
            command.env("PWD", cwd);
        }
        if let (Some(_), Some(path)) = (plan.root.tree(), plan.env.get(OsStr::new("PATH"))) {
            let in_image = |folder| locate::source(plan, &locate::follow(plan, folder)?);
            let folders: Vec<_> = env::split_paths(&path.value).collect();
            let folders = folders.iter().filter_map(|folder| in_image(folder));
            command.env("PATH", env::join_paths(folders).unwrap_or_default());
        }
        command
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // What resists is left to whoever tidies the temporary folder.
        let _ = crate::store::remove_tree(&self.0);
    }
}
