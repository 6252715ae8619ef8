//! The plan of a build step: root in a sandbox that has nothing of the user's but the network.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::protected::Secrets;
use super::{Base, Draft, Intent, accounts, host_network, installation, system};
use crate::dirs::Dirs;
use crate::error::Result;
use crate::grants::Protection;
use crate::origin::Origin;
use crate::plan::{Access, Content, Guards, HOME, Kind, Plan, Root, User};

/// One command of a build.
#[derive(Clone, Debug)]
pub struct Step {
    /// Never empty.
    pub command: Vec<OsString>,
    /// Over the base's own.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    /// Read-only, by absolute path. They are held in memory, and are no part of the result.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Whether it gets the host's network, with its resolver, proxies and CA trust.
    pub network: bool,
    pub user: User,
}

pub struct Inputs<'a> {
    pub step: &'a Step,
    pub base: &'a Base,
    /// An empty folder on the host, for downloads that may be too large for memory.
    pub scratch: &'a Path,
    pub dirs: &'a Dirs,
    pub protection: &'a Protection,
    pub guards: Guards,
}

pub fn plan(inputs: &Inputs) -> Result<Plan> {
    let Inputs { step, scratch, .. } = *inputs;
    let command = step.command.iter().cloned();
    let command: Vec<_> = command.map(|word| Origin::Default.with(word)).collect();
    let inputs = super::Inputs {
        name: "build",
        base: inputs.base,
        command: &command,
        grants: &Default::default(),
        protection: inputs.protection,
        mount_git_config: false,
        presets: &Default::default(),
        dirs: inputs.dirs,
        shim_dir: scratch,
        cwd: scratch,
        guards: inputs.guards,
        intent: Intent::Run,
    };
    let mut draft = Draft::new(&inputs);
    draft.plan.user = step.user;
    draft.plan.filter.build = true;
    draft.plan.cwd.clone_from(&step.cwd);
    system::furnish(&mut draft)?;
    places_to_write(&mut draft, scratch);
    // Nobody is there to answer, and a package has no business at the user's terminal.
    for terminal in ["/dev/console", "/dev/tty"] {
        draft.plan.mounts.remove(terminal.as_ref());
    }
    if step.network {
        host_network::join(&mut draft, Origin::Default);
    }
    installation::show(&mut draft)?;
    for (path, content) in &step.files {
        let (mounts, file) = (&mut draft.plan.mounts, Content::File(content.clone()));
        mounts.set(path, file, Origin::Default, "the step's input");
    }
    for (name, value) in &step.env {
        draft.set_env(name, value, Origin::Default);
    }
    Ok(draft.finish())
}

fn places_to_write(draft: &mut Draft, scratch: &Path) {
    let mut on_disk = vec![HOME];
    if let Root::Overlay { .. } | Root::Writable(_) = draft.plan.root {
        // What one step leaves there, the next may expect.
        for kept in ["/run", "/tmp", "/var/tmp"] {
            draft.plan.mounts.remove(kept.as_ref());
        }
    } else {
        accounts::write(draft);
        on_disk.push("/tmp");
    }
    for target in on_disk {
        let content = Content::Host {
            path: scratch.into(),
            kind: Kind::Folder,
            access: Access::Write,
        };
        let mounts = &mut draft.plan.mounts;
        mounts.set(target, content, Origin::Default, "scratch space");
    }
}

/// Whether a file must not be given to a build. `file` is free of symlinks.
pub fn is_secret(file: &Path, protection: &Protection, dirs: &Dirs) -> bool {
    secret_test(file, protection, dirs)(file)
}

/// The same, for many files at or below `top`.
pub fn secret_test(
    top: &Path,
    protection: &Protection,
    dirs: &Dirs,
) -> impl Fn(&Path) -> bool + use<> {
    let home = dirs.home.as_ref().and_then(|home| home.canonicalize().ok());
    let mut secrets = Secrets::new(protection, dirs, home.as_deref());
    let is_related = |end: &Path| end.starts_with(top) || top.starts_with(end);
    secrets.dotfiles.retain(|dotfile| is_related(&dotfile.end));
    move |file| secrets.covers(file) || secrets.is_project_file(file)
}
