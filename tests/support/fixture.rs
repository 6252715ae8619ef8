//! A throw-away account: a home, a work directory and a way to run boks there without privileges.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;

use tempfile::TempDir;

/// Who tests run as when they start as root. It has no account and no subuid range.
const UNPRIVILEGED: u32 = 54321;

pub struct Fixture {
    root: TempDir,
    /// `ROOT/home`.
    pub home: PathBuf,
    /// `ROOT/home/project`, where commands start.
    pub work: PathBuf,
    /// `ROOT/bin`, first on PATH, holding `boks` and `probe`.
    pub bin: PathBuf,
    probe_image: OnceLock<String>,
    /// The uid and gid that root drops to.
    owner: (u32, u32),
}

impl Fixture {
    pub fn new() -> Self {
        // Not under /tmp, where the sandbox has rules of its own that have their own tests.
        // Root's checkout may be out of reach of the account that the commands run as.
        Self::under(match rustix::process::geteuid().is_root() {
            true => "/home",
            false => env!("CARGO_TARGET_TMPDIR"),
        })
    }

    pub fn under(parent: impl AsRef<Path>) -> Self {
        let parent = parent.as_ref().canonicalize().unwrap();
        let root = TempDir::with_prefix_in("boks-test-", parent).unwrap();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        let fixture = Self {
            home: root.path().join("home"),
            work: root.path().join("home/project"),
            bin: root.path().join("bin"),
            root,
            probe_image: OnceLock::new(),
            owner: (UNPRIVILEGED, UNPRIVILEGED),
        };
        fixture.own(fixture.root());
        fixture.mkdir(&fixture.work);
        fixture.mkdir(&fixture.bin);
        fixture.install(boks_binary(), "boks");
        fixture.install(probe_binary(), "probe");
        // Where namespaces are refused, `auto` must not find the machine's own.
        fixture.symlink("/bin/false", fixture.bin.join("podman"));
        fixture
    }

    /// The same for another uid and gid, if the tests run as root.
    pub fn owned_by(mut self, owner: (u32, u32)) -> Self {
        self.owner = owner;
        self.own(&self.home);
        self
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn store(&self) -> PathBuf {
        self.home.join(".cache/boks")
    }

    /// Drops this thread's root for good. Its commands then start without a fork of the whole
    /// process, which would count in their time.
    pub fn become_owner(&self) {
        use rustix::process::{Gid, Uid};

        if rustix::process::geteuid().is_root() {
            rustix::thread::set_thread_groups(&[]).unwrap();
            rustix::thread::set_thread_gid(Gid::from_raw(self.owner.1)).unwrap();
            rustix::thread::set_thread_uid(Uid::from_raw(self.owner.0)).unwrap();
        }
    }

    /// The uid that commands run as.
    pub fn uid(&self) -> u32 {
        match rustix::process::geteuid().as_raw() {
            0 => self.owner.0,
            uid => uid,
        }
    }

    /// Makes a folder and its parents. A relative path starts at the work directory.
    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.work.join(path);
        if !path.exists() {
            self.mkdir(path.parent().unwrap());
            fs::create_dir(&path).unwrap();
            self.own(&path);
        }
        path
    }

    /// Writes a file, making its parents. A relative path starts at the work directory.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        self.mkdir(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        self.own(&path);
        path
    }

    pub fn symlink(&self, target: impl AsRef<Path>, link: impl AsRef<Path>) -> PathBuf {
        let link = self.work.join(link);
        self.mkdir(link.parent().unwrap());
        std::os::unix::fs::symlink(target, &link).unwrap();
        self.own(&link);
        link
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    /// Writes `boks.toml`.
    pub fn config(&self, toml: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.home.join(".config/boks/boks.toml"), toml)
    }

    /// Hands a path, and all below it, to the account that commands run as.
    pub fn own(&self, path: &Path) {
        if rustix::process::geteuid().is_root() {
            lchown(path, Some(self.owner.0), Some(self.owner.1)).unwrap();
            if path.symlink_metadata().unwrap().is_dir() {
                for entry in fs::read_dir(path).unwrap() {
                    self.own(&entry.unwrap().path());
                }
            }
        }
    }

    /// Any program, unprivileged, in the work directory, with a clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", self.bin.display());
        command
            .env_clear()
            .env("PATH", path)
            .env("HOME", &self.home);
        command.current_dir(&self.work).stdin(Stdio::null());
        if rustix::process::geteuid().is_root() {
            command.uid(self.owner.0).gid(self.owner.1);
        }
        command
    }

    pub fn boks(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = self.command(self.bin.join("boks"));
        command.args(args);
        command
    }

    pub fn pull_command(&self, reference: &str) -> Command {
        self.boks(["--pull", "--image", reference])
    }

    /// Pulls an image, and gives its root.
    #[track_caller]
    pub fn pull(&self, reference: &str) -> PathBuf {
        self.pull_command(reference).run().ok();
        self.stored_root(reference)
    }

    /// A script for the host's `sh`, outside the sandbox.
    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-c", script]);
        command
    }

    /// A copy is made in a child process: a descriptor open for writing here would leak into another
    /// test's fork, and running the copy would then fail with "text file busy".
    fn install(&self, binary: &Path, name: &str) {
        let file = self.bin.join(name);
        // Benchmarks get a copy, as users do: what the linker wrote is cached in smaller pages.
        if !cfg!(debug_assertions) || fs::hard_link(binary, &file).is_err() {
            Command::new("cp").arg(binary).arg(&file).run().ok();
        }
    }

    /// Writes an executable file.
    pub fn script(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.work.join(path);
        self.mkdir(file.parent().unwrap());
        let mut install = Command::new("install");
        install
            .args(["-m", "755", "/dev/stdin"])
            .arg(&file)
            .feed(content)
            .ok();
        self.own(&file);
        file
    }

    /// `boks OPTIONS --image IMAGE probe STEPS`, in an image that holds only the probe. Both are
    /// split into words as a shell would.
    pub fn probe(&self, options: &str, steps: &str) -> Command {
        let words = |line| shlex::split(line).unwrap();
        let mut command = self.boks(words(options));
        command
            .args(["--image", self.probe_image(), "probe"])
            .args(words(steps));
        command
    }

    /// The same as a line for `sh`.
    pub fn probe_line(&self, options: &str, steps: &str) -> String {
        format!(
            "boks {options} --image {} probe {steps}",
            self.probe_image()
        )
    }

    /// Runs `command` once the probe has taken `steps` outside the sandbox, to set the scene.
    pub fn after(&self, steps: &str, command: &Command) -> Command {
        let mut outer = self.command(self.bin.join("probe"));
        outer.args(shlex::split(steps).unwrap());
        outer.arg(command.get_program()).args(command.get_args());
        outer.current_dir(command.get_current_dir().unwrap());
        outer.env_clear().envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        outer
    }

    /// The reference of that image, which is in the store by now.
    pub fn probe_image(&self) -> &str {
        self.probe_image.get_or_init(|| {
            let image = super::oci::Image::probe().layout(self, "probe-image");
            self.pull_command(&image).run().ok();
            image
        })
    }
}

impl Default for Fixture {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // Images and tests leave folders that their owner may not write.
        let mut unlock = Command::new("chmod");
        let _ = unlock.args(["-R", "u+rwX"]).arg(self.root()).output();
    }
}

fn boks_binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_boks"))
}

/// The static program in `tests/probe`, which is the payload of the test images.
pub fn probe_binary() -> &'static Path {
    static PROBE: OnceLock<PathBuf> = OnceLock::new();
    PROBE.get_or_init(|| {
        use sha2::Digest;

        let sources = [
            include_str!("../probe/main.rs"),
            include_str!("../probe/kernel.rs"),
            include_str!("../probe/network.rs"),
            include_str!("../probe/restrict.rs"),
        ];
        let hash = sha2::Sha256::digest(sources.concat());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let probe = folder.join(format!("probe-{}", hex::encode(&hash[..8])));
        if !probe.exists() {
            fs::create_dir_all(folder).unwrap();
            let draft = TempDir::new_in(folder).unwrap();
            Command::new("rustc")
                .args(["--edition=2024", "-Ctarget-feature=+crt-static"])
                .args(["-Cstrip=symbols", "-Cpanic=abort", "-o"])
                .arg(draft.path().join("probe"))
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/probe/main.rs"))
                .run()
                .ok();
            fs::rename(draft.path().join("probe"), &probe).unwrap();
        }
        probe
    })
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts success and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// Asserts the exit status, and that stderr holds each of `phrases`.
    #[track_caller]
    pub fn fails(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status.code(), Some(status), "{self:#?}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in {self:#?}");
        }
        self
    }
}

pub trait Run {
    /// Runs to the end, capturing the output.
    fn run(&mut self) -> Outcome;
    /// The same, with `input` on a pipe as stdin.
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Outcome;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let output = self.output();
        outcome(self, output)
    }

    fn feed(&mut self, input: impl AsRef<[u8]>) -> Outcome {
        let piped = self.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        let output = std::thread::scope(|scope| {
            // A command may end without reading all of its input.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output()
        });
        outcome(self, output)
    }
}

fn outcome(command: &Command, output: std::io::Result<std::process::Output>) -> Outcome {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let command = format!("{:?}", words.collect::<Vec<_>>());
    let output = output.unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
    Outcome {
        command,
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
