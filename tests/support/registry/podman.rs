//! Rootless podman from PATH, at its best, as a peer for the benchmarks.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Fixture, Run};

/// It has a store of its own, which goes when this is dropped.
pub struct Podman {
    program: PathBuf,
    home: tempfile::TempDir,
    /// The name, uid and gid to drop root for.
    account: Option<(String, u32, u32)>,
}

impl Podman {
    /// Its store is beside the fixture, on the same disk as boks's. Root must name an account with
    /// a subuid range in `BOKS_BENCH_USER`.
    pub fn beside(fixture: &Fixture) -> Self {
        let program = boks::host_programs::find("podman").expect("podman is on PATH");
        let disk = fixture.root().parent().unwrap();
        let home = tempfile::TempDir::with_prefix_in("podman-", disk).unwrap();
        let account = rustix::process::geteuid().is_root().then(|| {
            let name = std::env::var("BOKS_BENCH_USER").expect("`tests/real bench` names a user");
            let id = |flag: &str| Command::new("id").args([flag, &name]).run().ok();
            let [uid, gid] = ["-u", "-g"].map(|flag| id(flag).trim().parse().unwrap());
            std::os::unix::fs::chown(&home, Some(uid), Some(gid)).unwrap();
            (name, uid, gid)
        });
        Self {
            program,
            home,
            account,
        }
    }

    pub fn version(&self) -> String {
        self.command(&["--version"]).run().ok().trim().into()
    }

    /// `podman run`, pulling `image` from a plain-HTTP registry if it is not stored.
    pub fn run(&self, image: &str, command: &[&str]) -> Command {
        self.run_with(&[], image, command)
    }

    pub fn run_with(&self, flags: &[&str], image: &str, command: &[&str]) -> Command {
        let run = [
            "run",
            "--rm",
            "--quiet",
            "--network=none",
            "--tls-verify=false",
        ];
        self.command(&[&run, flags, &[image], command].concat())
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        let folder = self.program.parent().unwrap().display();
        command
            .env_clear()
            .env("PATH", format!("{folder}:/usr/sbin:/usr/bin:/sbin:/bin"))
            .env("PODMAN_IGNORE_CGROUPSV1_WARNING", "1")
            .env("HOME", self.home.path())
            .env("XDG_RUNTIME_DIR", self.home.path())
            .current_dir(self.home.path())
            .args([
                "--storage-driver=overlay",
                "--runtime=runc",
                "--log-level=error",
            ])
            .args(["--cgroup-manager=cgroupfs", "--events-backend=none"])
            .arg("--network-config-dir")
            .arg(self.home.path())
            .args(args);
        if let Some((name, uid, gid)) = &self.account {
            command.env("USER", name).uid(*uid).gid(*gid);
        }
        command
    }

    pub fn remove_images(&self) {
        self.command(&["rmi", "--all", "--force"]).run().ok();
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        // Only podman can delete what its subordinate ids own. `migrate` ends its pause process.
        let _ = self.command(&["rmi", "--all", "--force"]).output();
        let _ = self.command(&["system", "migrate"]).output();
    }
}
