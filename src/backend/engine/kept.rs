//! A container with no command of its own, for a workspace.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::Mutex;

use sha2::{Digest, Sha256};

use super::janitor::Janitor;
use super::{Container, Engine, container};
use crate::error::{Context, Error, Result};
use crate::origin::Origin;
use crate::plan::{Plan, Root};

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
        plan.command = ["/bin/sh", "-c", KEEPER]
            .map(|word| Origin::Default.with(word.into()))
            .into();
        // Variables go to each command instead.
        plan.env.retain(|name, _| name == "PATH");
        let actual = container::user(self, &plan).uid;
        if actual != plan.user.uid {
            return Err(self
                .cannot(format_args!(
                    "run a workspace as uid {}: its files would not be yours",
                    plan.user.uid
                ))
                .hint(format!("set `user: {actual}`, or use rootless podman")));
        }
        let place = Sha256::digest(copy.as_os_str().as_encoded_bytes());
        let label = format!("boks.workspace={}", hex::encode(place));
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
            ports: container.ports,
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
