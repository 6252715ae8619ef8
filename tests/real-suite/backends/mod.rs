//! One set of behaviour tests, on each backend that has a root of its own.
//!
//! Where an engine forces a difference, the test asserts each side, and `docs/backends.md` lists it.

mod builds;
mod engines;
mod files;
mod packages;
mod process;
mod workspaces;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use crate::support::oci::{Image, Layer};
use crate::support::registry::real;
use crate::support::{Fixture, Run};

const READ_ONLY: &str = "Read-only file system";
const ABSENT: &str = "No such file or directory";
const DENIED: &str = "Permission denied";

macro_rules! on_each_backend {
    ($($test:ident),* $(,)?) => {
        $crate::backends::on_each_backend!(@ native, $($test)*);
        $crate::backends::on_each_backend!(engines: $($test),*);
    };
    (engines: $($test:ident),* $(,)?) => {
        $crate::backends::on_each_backend!(@ podman, $($test)*);
        mod docker {$(
            #[test]
            #[ignore = "`tests/real docker` starts a daemon and runs these"]
            fn $test() {
                super::$test(&super::On::new("docker"));
            }
        )*}
    };
    (@ $backend:ident, $($test:ident)*) => {
        mod $backend {$(
            #[test]
            fn $test() {
                super::$test(&super::On::new(stringify!($backend)));
            }
        )*}
    };
}
use on_each_backend;

/// An account whose `boks` uses one backend.
struct On {
    fixture: Fixture,
    backend: &'static str,
}

impl std::ops::Deref for On {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

fn from_runner(name: &str) -> PathBuf {
    let value = std::env::var_os(name);
    value
        .unwrap_or_else(|| panic!("the test script sets {name}"))
        .into()
}

impl On {
    fn new(backend: &'static str) -> Self {
        let podman = from_runner("BOKS_TEST_PODMAN");
        let uid = podman.parent().unwrap().metadata().unwrap().uid();
        let gid = Command::new("id").args(["-g", &uid.to_string()]).run().ok();
        let fixture = Fixture::new().owned_by((uid, gid.trim().parse().unwrap()));
        std::fs::remove_file(fixture.bin.join("podman")).unwrap();
        fixture.symlink(&podman, fixture.bin.join("podman"));
        if backend == "docker" {
            fixture.symlink(from_runner("BOKS_TEST_DOCKER"), fixture.bin.join("docker"));
        }
        let on = Self { fixture, backend };
        // A store for each backend, so that each gets its images in its own way.
        let store = podman.with_file_name(format!("store-{backend}"));
        std::fs::create_dir_all(&store).unwrap();
        std::os::unix::fs::chown(&store, Some(uid), None).unwrap();
        on.symlink(store, on.store());
        on.configure("");
        on
    }

    fn is_engine(&self) -> bool {
        self.backend != "native"
    }

    /// `probe` and `debian` are tools. `more` goes on below them.
    fn configure(&self, more: &str) {
        let (probe, debian) = (self.image(), real::reference("debian:latest"));
        self.config(format!(
            "[global]\nbackend = '{}'\n[tools]\nprobe = {{ image = '{probe}', command = 'probe' }}\n\
             debian = {{ image = '{debian}', command = 'sh' }}\n{more}",
            self.backend
        ));
    }

    /// It asks for much that a sandbox has to ignore.
    fn image(&self) -> &'static str {
        static IMAGE: OnceLock<String> = OnceLock::new();
        IMAGE.get_or_init(|| {
            let files = Layer::new()
                .file("tmp/leftover", "")
                .file("data/file", "image")
                .file("bin/plain", "");
            let image = (Image::probe().layer(files))
                .set("Env", ["PATH=/usr/bin:/bin", "FROM_IMAGE=yes"])
                .set("Entrypoint", ["probe", "args"])
                .set("User", "1234")
                .set("WorkingDir", "/data");
            real::push(&image.layout(self, "image"), "behaviour:latest", &[])
        })
    }

    /// `boks LINE`, split into words as a shell would. It keeps quiet about other tests' pulls.
    fn line(&self, line: &str) -> Command {
        self.boks(shlex::split(&format!("-q {line}")).unwrap())
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let outcome = self.line(line).run();
        assert_eq!(outcome.stderr, "", "{outcome:#?}");
        outcome.ok()
    }

    /// Asserts that the probe ran, and that its last step failed with `error`.
    #[track_caller]
    fn refused(&self, line: &str, error: &str) {
        self.line(line).run().fails(1, &["probe ", error]);
    }

    /// What the engine itself prints.
    fn ask_engine(&self, args: &str) -> String {
        self.sh(&format!("{} {args}", self.backend)).run().ok()
    }
}
