//! A container with no command of its own, for a workspace.
//!
//! It is as disposable as any other. What lasts is the workspace's copy of the image, each of whose
//! top folders is mounted over the image's.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::Mutex;

use super::janitor::Janitor;
use super::{Container, Engine, container};
use crate::error::{Context, Error, Result};
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, Network, Plan, Root};
use crate::symlinks::{self, under};

/// It says that it is up, reaps while it waits, and at a word from the supervisor asks all else to end.
const KEEPER: &str = "trap '' HUP INT TERM; echo; exec 3<&0; read -r _ <&3 & wait $!
kill -TERM -1; kill -CONT -1; while kill -0 -1; do sleep 0.05; done";

pub struct Kept {
    pub name: String,
    /// Each published port, and its address on the host.
    pub ports: Vec<(u16, SocketAddr)>,
    stdin: ChildStdin,
    stdout: Mutex<BufReader<ChildStdout>>,
    running: Mutex<Option<(Child, Janitor)>>,
}

impl Engine {
    /// The plan's root has to be a copy of the store's tree `image`.
    pub(in crate::backend) fn keep(&self, plan: &Plan, image: &Path) -> Result<Kept> {
        let Root::Writable(copy) = &plan.root else {
            return Err(self
                .cannot("use a root that the native backend has changed")
                .hint("boks -w up --recreate starts afresh; volumes stay"));
        };
        self.check_case(copy).map_err(|_| {
            self.cannot("keep a workspace's root on a disk that ignores case")
                .hint("point XDG_DATA_HOME and BOKS_CACHE_DIR at a case-sensitive volume")
        })?;
        let mut plan = self.on_image(plan, copy, image)?;
        let actual = container::user(self, &plan).uid;
        if actual != plan.user.uid {
            return Err(self
                .cannot(format_args!(
                    "run a workspace as uid {}: its files would not be yours",
                    plan.user.uid
                ))
                .hint(format!("set `user: {actual}`, or use rootless podman")));
        }
        let ports = settle_ports(&mut plan).context(|| "cannot pick a port")?;
        let label = format!("boks.workspace={}", crate::build::hash(&copy.as_os_str()));
        self.remove_labelled(&label)?;

        let janitor = Janitor::hire(self)?;
        let mut container = Container::of(self, &plan, &janitor.folder, &[])?;
        // The root's folders would cover Docker's init.
        container.options.retain(|option| option != "--init");
        let complaints = janitor.folder.join("complaints");
        let mut command = self.client.command([
            "run",
            "--rm",
            "--interactive",
            "--name",
            &janitor.name,
            "--label",
            &label,
        ]);
        janitor.watch(&mut command)?;
        container.variables.attach(&mut command, 3)?;
        command
            .args(container.options)
            .arg(container.image)
            .args(container.command);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&complaints)?);
        let name = self.client.kind.name();
        let mut client = command
            .process_group(0)
            .spawn()
            .context(|| format!("cannot start {name}"))?;
        drop(command);
        let (Some(stdin), Some(stdout)) = (client.stdin.take(), client.stdout.take()) else {
            unreachable!("both are pipes");
        };
        let mut stdout = BufReader::new(stdout);
        if stdout.skip_until(b'\n')? == 0 {
            client.wait()?;
            let said = fs::read(complaints)?;
            return Err(Error::new(format!(
                "{name} says: {}",
                String::from_utf8_lossy(&said).trim()
            )));
        }
        Ok(Kept {
            name: janitor.name.clone(),
            ports,
            stdin,
            stdout: stdout.into(),
            running: Some((client, janitor)).into(),
        })
    }

    /// The container of a killed supervisor may still have the volumes and ports.
    fn remove_labelled(&self, label: &str) -> Result<()> {
        let list = || {
            self.client
                .ask(["ps", "--all", "--quiet", &format!("--filter=label={label}")])
        };
        for container in list()?.lines() {
            // Its janitor is at the same job.
            if let Err(error) = self.client.ask(["rm", "--force", container])
                && list()?.contains(container)
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// The same sandbox in terms that a container has. Variables go to each command instead.
    fn on_image(&self, plan: &Plan, copy: &Path, image: &Path) -> Result<Plan> {
        let mut moved = plan.clone();
        moved.root = Root::Image(image.into());
        moved.command = ["/bin/sh", "-c", KEEPER]
            .map(|word| Origin::Default.with(word.into()))
            .into();
        moved.env.retain(|name, _| name == "PATH");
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

fn settle_ports(plan: &mut Plan) -> io::Result<Vec<(u16, SocketAddr)>> {
    let Network::Routed(ports) = &mut plan.network else {
        return Ok(Vec::new());
    };
    // All are held until the end, so that no two are the same.
    let (mut held, mut settled) = (Vec::new(), Vec::new());
    for port in ports.iter_mut().map(|port| &mut port.value) {
        let host = match port.host {
            Some(host) => host,
            None => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                let free = listener.local_addr()?.port();
                held.push(listener);
                free
            }
        };
        port.host = Some(host);
        settled.push((port.inner, (Ipv4Addr::LOCALHOST, host).into()));
    }
    Ok(settled)
}

impl Kept {
    pub fn ask_to_end(&self) {
        // If the client has gone, that is done.
        let _ = (&self.stdin).write_all(b"\n");
    }

    pub fn wait(&self) {
        if let Ok(mut stdout) = self.stdout.lock() {
            let _ = io::copy(&mut *stdout, &mut io::sink());
        }
    }

    pub fn end(&self) {
        if let Some((mut client, janitor)) = self
            .running
            .lock()
            .ok()
            .and_then(|mut running| running.take())
        {
            drop(janitor);
            let _ = client.kill().and_then(|()| client.wait());
        }
    }
}
