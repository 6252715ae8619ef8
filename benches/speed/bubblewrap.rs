//! bubblewrap with boks's namespaces and main mounts, as a peer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::registry::real;
use crate::support::{Fixture, Run};

/// How libseccomp compiles podman's allow list.
#[derive(Clone, Copy)]
pub enum Filter {
    None,
    Default,
    Tree,
}

pub struct Bubblewrap<'a> {
    fixture: &'a Fixture,
    program: PathBuf,
    root: PathBuf,
}

impl<'a> Bubblewrap<'a> {
    /// On the real image `name`.
    pub fn on(fixture: &'a Fixture, name: &str) -> Self {
        let bundle = fixture.root().join("bundle");
        let mut umoci = Command::new("umoci");
        umoci.args(["unpack", "--rootless", "--image"]);
        umoci.arg(format!("{}:latest", real::layout(name).display()));
        umoci.arg(&bundle).run().ok();
        fixture.own(&bundle);
        for mode in ["default", "tree"] {
            let script =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed/podman_filter.py");
            let program = File::create(fixture.root().join(mode)).unwrap();
            let mut python = Command::new("/usr/bin/python3");
            python.arg(script).arg(mode).stdout(program).run().ok();
        }
        Self {
            fixture,
            program: boks::host_programs::find("bwrap").expect("bwrap is on PATH"),
            root: bundle.join("rootfs"),
        }
    }

    pub fn version(&self) -> String {
        Command::new(&self.program)
            .arg("--version")
            .run()
            .ok()
            .trim()
            .into()
    }

    pub fn run(&self, filter: Filter, command: &str) -> Command {
        let work = &self.fixture.work;
        let mut bwrap = self.fixture.command(&self.program);
        bwrap.args(["--unshare-all", "--die-with-parent", "--ro-bind"]);
        bwrap
            .arg(&self.root)
            .args(["/", "--proc", "/proc", "--dev", "/dev"]);
        for folder in ["/tmp", "/var/tmp", "/run", "/home"] {
            bwrap.args(["--tmpfs", folder]);
        }
        bwrap
            .arg("--ro-bind")
            .args([work, work])
            .arg("--chdir")
            .arg(work);
        let mode = match filter {
            Filter::None => None,
            Filter::Default => Some("default"),
            Filter::Tree => Some("tree"),
        };
        if let Some(mode) = mode {
            let program = File::open(self.fixture.root().join(mode)).unwrap();
            bwrap.args(["--seccomp", "0"]).stdin(program);
        }
        bwrap.arg(command);
        bwrap
    }
}
