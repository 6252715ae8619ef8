//! An account with workspaces, none of which outlives the test.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::oci::{Image, Layer};
use super::{Fixture, Run};

pub struct Workspaces(pub Fixture);

impl Workspaces {
    /// An image whose `/bin/sh -c` takes the probe's steps.
    pub fn probe_image(&self) -> String {
        let layer = Layer::new()
            .symlink("bin/sh", "probe")
            .dir("run/service")
            .symlink("var/run", "/run")
            .file("etc/passwd", "db:x:70:71::/:/bin/sh\n");
        Image::probe().layer(layer).layout(self, "workspace-image")
    }

    /// A new account whose project has a workspace on that image, with these further keys.
    pub fn with(keys: &str) -> Self {
        let this = Self(Fixture::new());
        this.define(&format!("image: '{}'\n{keys}", this.probe_image()));
        this
    }

    /// Writes and approves the `workspace` section.
    pub fn define(&self, keys: &str) {
        let keys: String = keys.lines().map(|line| format!("  {line}\n")).collect();
        self.write(".boksrc", format!("workspace:\n{keys}"));
        self.boks(["--trust"]).run().ok();
    }

    /// `boks -w WORDS`, split as a shell would.
    pub fn w(&self, words: &str) -> Command {
        let mut command = self.boks(["-w"]);
        command.args(shlex::split(words).unwrap());
        command
    }

    pub fn status(&self) -> Value {
        self.status_in(&self.work)
    }

    pub fn status_in(&self, worktree: &Path) -> Value {
        serde_json::from_str(&self.w("status --json").current_dir(worktree).run().ok()).unwrap()
    }

    pub fn kill_supervisor(&self) {
        let pid = rustix::process::Pid::from_raw(self.status()["pid"].as_i64().unwrap() as i32);
        rustix::process::kill_process(pid.unwrap(), rustix::process::Signal::KILL).unwrap();
    }
}

impl Deref for Workspaces {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.0
    }
}

impl Drop for Workspaces {
    fn drop(&mut self) {
        let listing = self.w("ls --json").current_dir(self.root()).run().stdout;
        for workspace in serde_json::from_str::<Vec<Value>>(&listing).unwrap_or_default() {
            let worktree = self.mkdir(workspace["worktree"].as_str().unwrap());
            self.w("down").current_dir(worktree).run();
        }
    }
}
