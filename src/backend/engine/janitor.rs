//! Removes a container and its folder, even if boks is killed.
//!
//! The janitor is a shell outside boks's process group, which waits for a pipe to close.

use std::fs;
use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::path::DecInt;

use super::Engine;
use crate::engine::Kind;
use crate::error::{Context, Result};
use crate::sys;

/// It reads the client's pid, and then how the client ended. With no word of that, the client may
/// be about to make the container, so the removal is repeated for as long as it lives.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM
folder=$1 tries=30; shift
read -r client; read -r ending
while [ -z "$ending" ] && [ $((tries -= 1)) -gt 0 ] && kill -0 "$client"; do "$@"; sleep 1; done
[ "$ending" = removed ] || "$@"
chmod -R u+rwX "$folder"; rm -rf "$folder"
"#;

/// Dropping it waits until all is gone.
pub struct Janitor {
    /// For the container.
    pub name: String,
    /// Private, and out of every sandbox's reach.
    pub folder: PathBuf,
    /// Set this if the engine has removed the container by itself.
    pub is_removed: bool,
    shell: Child,
    pipe: Option<PipeWriter>,
}

impl Janitor {
    pub fn hire(engine: &Engine) -> Result<Self> {
        // Generated files may hold a login, so they stay in memory where the engine can see that.
        let session = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let session =
            session.filter(|folder| !engine.is_in_machine && folder.starts_with("/run/user"));
        let parent = session.unwrap_or_else(|| engine.store.root().join("runs"));
        Self::hire_in(engine, &parent)
            .context(|| format!("cannot prepare a container in {}", parent.display()))
    }

    fn hire_in(engine: &Engine, parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new()
            .prefix("boks-run-")
            .rand_bytes(12)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent.canonicalize()?)?;
        let name = folder
            .path()
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let mut remove = engine.client.command(["rm", "--force", "--volumes", &name]);
        if engine.client.kind == Kind::Podman {
            remove.arg("--time=0");
        }
        let (reader, pipe) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "boks-janitor"])
            .arg(folder.path())
            .arg(remove.get_program())
            .args(remove.get_args())
            .envs(
                remove
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            )
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            name,
            folder: folder.keep(),
            is_removed: false,
            shell,
            pipe: Some(pipe),
        })
    }

    /// For the one command that makes the container.
    pub fn watch<'a>(&self, client: &'a mut Command) -> io::Result<&'a mut Command> {
        let pipe = self
            .pipe
            .as_ref()
            .expect("only dropping takes it")
            .try_clone()?;
        // The child says it itself, since boks may be killed right after the fork.
        sys::child::before_exec(client, move || {
            let pid = DecInt::new(rustix::process::getpid().as_raw_pid());
            rustix::io::write(&pipe, pid.as_bytes()).map(drop)
        });
        Ok(client)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let ending = if self.is_removed {
            "\nremoved\n"
        } else {
            "\nended\n"
        };
        // If the shell has been killed, there is nobody to tell or to wait for.
        let _ = self
            .pipe
            .take()
            .map(|mut pipe| pipe.write_all(ending.as_bytes()));
        let _ = self.shell.wait();
    }
}
