//! What a build may do, and what is kept of it.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::{Scene, base};
use crate::support::Run;
use crate::support::oci::{Image, Layer};
use crate::support::session::Session;

#[test]
fn changes_to_the_root_are_kept_and_the_image_is_left_alone() {
    let scene = Scene::new();
    let show = "cd /data; cat kept; ls -A . old";
    let before = scene.sh("sh", show).run().ok();
    scene.change_root(
        "cd /data && echo more >>kept && rm -r old /bin/sleep && mkdir old && echo >old/new \
         && echo >closed && chmod 4000 closed && chmod 0 old",
    );
    let first = scene.sh("sh", show).run().fails(0, &["installing apk:"]);
    assert_eq!(
        first.ok(),
        "kept\nmore\n.:\nclosed\nkept\nold\n\nold:\nnew\n"
    );
    let script =
        "! test -e /bin/sleep && ! test -u /data/closed && ! test -w /data && cat /data/closed";
    let second = scene.sh("sh", script).run();
    assert_eq!((second.status.code(), &*second.stderr), (Some(0), ""));
    assert!(scene.environments()[0]["size"].as_u64().unwrap() < 500_000);
    scene.configure("", "");
    assert_eq!(scene.sh("sh", show).run().ok(), before);
}

#[test]
fn a_step_that_renames_a_folder_of_the_image_passes_on_a_copy() {
    let scene = Scene::new();
    let probe = std::fs::read(crate::support::fixture::probe_binary()).unwrap();
    let image = base().layer(Layer::new().executable("bin/probe", probe));
    scene.registry.push("base:latest", &image);
    scene.change_root("probe rename /data/old /data/new && echo changed >/data/kept");
    let outcome = scene.sh("-v sh", "cat /data/new/file /data/kept").run();
    assert_eq!(
        outcome.fails(0, &["trying on a copy"]).ok(),
        "old\nchanged\n"
    );
    let steps = scene.fixture.store().join("v1/steps");
    let entry = steps.read_dir().unwrap().next().unwrap().unwrap().path();
    let links = |file: &str| entry.join("root").join(file).metadata().unwrap().nlink();
    assert!(links("bin/probe") > 1 && links("data/kept") == 1);
}

#[test]
fn a_build_is_root_and_may_give_files_away_and_enter_its_root() {
    let scene = Scene::new();
    let image = base().layer(Layer::new().host_programs("chown chroot id"));
    scene.registry.push("base:latest", &image);
    scene
        .sh("sh", "chown 1234:4 /boks/home")
        .run()
        .fails(1, &["chown"]);
    scene
        .sh("sh", "chroot / id")
        .run()
        .fails(125, &["not permitted"]);
    scene.change_root("chown 1234:4 /data/kept && chroot / id -u >/data/uid");
    assert_eq!(scene.sh("sh", "cat /data/uid").run().ok(), "0\n");
}

#[test]
fn a_build_sees_neither_the_work_directory_nor_a_secret() {
    let scene = Scene::new();
    let Scene { fixture, .. } = &scene;
    fixture.write("code", "from-the-project");
    fixture.write(".env", "FROM_FILE=from-dotenv\n");
    fixture.write(fixture.home.join(".tool/login"), "from-a-dotfile");
    let look = format!(
        "env; cat {}/code /boks/workdir/code /boks/home/.tool/login; ls /dev",
        fixture.work.display()
    );
    let grants =
        "capabilities = ['rw']\ndotfiles = ['~/.tool']\npass_env = ['TOKEN']\ndotenv = ['.env']";
    let packages = format!("packages = ['apk:({look}) >/data/seen', 'pip:({look}) >seen']");
    scene.configure(&format!("{grants}\n{packages}"), "");
    let run = |script: &str| {
        let mut command = scene.sh("--env TYPED=from-a-flag sh", script);
        command.env("TOKEN", "from-a-variable");
        command.env("PIP_INDEX_URL", "http://me:from-a-mirror@127.0.0.1/simple");
        command.env("FTP_PROXY", "http://127.0.0.1:9").run().ok()
    };
    let (by_build, by_tool) = (run("cat /data/seen /boks/pip/seen"), run(&look));
    for secret in ["the-project", "a-dotfile", "a-variable", "a-flag", "dotenv"] {
        assert!(
            by_tool.contains(&format!("from-{secret}")),
            "{secret}: {by_tool}"
        );
    }
    assert!(
        !by_build.contains("from-") && !by_build.contains("\ntty\n"),
        "{by_build}"
    );
    assert!(by_build.contains("PIP_INDEX_URL=http://127.0.0.1/simple"));
    assert!(by_build.contains("FTP_PROXY=http://127.0.0.1:9"));
}

#[test]
fn a_mirrors_credentials_are_given_only_on_request() {
    let scene = Scene::new();
    let run = || {
        let mut command = scene.sh(
            "'sh:case $PIP_INDEX_URL in *s3cret*) ;; *) false; esac'",
            ":",
        );
        command
            .env("PIP_INDEX_URL", "http://me:s3cret@127.0.0.1/1")
            .run()
    };
    run().fails(125, &["mirror_credentials = true"]);
    scene.configure("", "[global]\nmirror_credentials = true");
    run().ok();
}

#[test]
fn a_failed_build_leaves_nothing_and_shows_what_was_said() {
    let scene = Scene::new();
    scene.change_root(r"mkdir -m 0 /x; printf 'no such \033[2Jpackage\n' >&2; false");
    let failed = scene.sh("sh", "echo ran").run();
    let failed = failed.fails(125, &["apk failed", r"no such \u{1b}[2Jpackage"]);
    assert_eq!(failed.stdout, "");
    assert_eq!((scene.environments().len(), scene.drafts()), (0, 0));
}

#[test]
fn an_interrupted_build_leaves_nothing_and_ends_boks_by_the_signal() {
    let scene = Scene::new();
    let words = "-v 'sh:trap \"exit 1\" INT; echo under $((1))way; while sleep 0.05; do :; done'";
    let mut session = Session::on_terminal(&scene.fixture, &scene.sh(words, ":"));
    session.expect("under 1way");
    session.send("\x03");
    assert_eq!(session.finish().0.signal(), Some(Signal::INT.as_raw()));
    assert_eq!((scene.environments().len(), scene.drafts()), (0, 0));
}

#[test]
fn parallel_runs_build_once() {
    let scene = Scene::new();
    scene.fixture.boks(["--pull", "sh"]).run().ok();
    let run = || {
        let words = "'sh:sleep 0.3; cat /proc/sys/kernel/random/uuid >mark'";
        scene.sh(words, "cat /boks/pip/mark").run()
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let runs: Vec<_> = (0..6).map(|_| scope.spawn(run)).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    let builds = outcomes
        .iter()
        .filter(|run| run.stderr.contains("installing"));
    assert_eq!(builds.count(), 1);
    let marks: Vec<_> = outcomes.into_iter().map(|run| run.ok()).collect();
    assert!(marks[0].len() > 30 && marks.iter().all(|mark| *mark == marks[0]));
}

#[test]
fn a_base_without_the_package_manager_is_named_as_the_cause() {
    let scene = Scene::new();
    for (provider, lacking) in [("apt", "apt-get"), ("npm", "npm"), ("gem", "Ruby")] {
        let outcome = scene.sh(&format!("sh:{provider}:a"), ":").run();
        outcome.fails(125, &["the image has no", lacking]);
    }
    scene.registry.push("base:latest", &Image::probe());
    let outcome = scene.fixture.boks(["--pull", "sh:apk:a"]).run();
    outcome.fails(125, &["the image has no apk"]);
    let outcome = scene.sh("sh@host:apt:a", ":").run();
    outcome.fails(125, &["the host's own files"]);
    let outcome = scene.fixture.boks(["cat@host:a"]).run();
    outcome.fails(125, &["which package manager", "cat:apt:a"]);
}

#[test]
fn explaining_and_being_offline_build_nothing_and_pulling_does() {
    let scene = Scene::new();
    let explain = || scene.fixture.boks(["--explain", "sh:true"]).run().ok();
    assert!(explain().contains("pip:true, not built yet"));
    let offline = || scene.sh("--offline sh:true", ":").run();
    offline().fails(125, &["offline", "--pull"]);
    assert!(scene.environments().is_empty());
    scene.fixture.boks(["--pull", "sh:true"]).run().ok();
    offline().ok();
    assert!(explain().contains(scene.environments()[0]["name"].as_str().unwrap()));
}

#[test]
fn cleaning_removes_environments_that_are_not_in_use_and_keeps_images() {
    let scene = Scene::new();
    scene.change_root("true");
    scene.sh("sh:pwd", ":").run().ok();
    let mut running =
        Session::piped(scene.sh("sh:true", "echo ready; cat; cat /boks/pip/versions"));
    running.expect("ready");
    assert_eq!(scene.environments().len(), 3);
    let clean = || scene.fixture.boks(["--clean"]).run().fails(0, &["removed"]);
    clean().fails(0, &["in use"]);
    assert_eq!(scene.environments().len(), 2);
    running.close_input();
    assert!(running.finish().0.success());
    clean();
    assert!(scene.environments().is_empty());
    scene.configure("", "");
    scene.sh("--offline sh", ":").run().ok();
}

#[test]
fn a_store_that_cannot_hold_an_overlay_builds_on_a_copy() {
    let no_attributes = |_: &Scene| format!("refuse-call {} {}", libc::SYS_setxattr, libc::ENOTSUP);
    let on_an_overlay = |scene: &Scene| {
        let [lower, upper, work] = ["lower", "upper", "work"].map(|name| scene.fixture.mkdir(name));
        let store = scene.fixture.mkdir(scene.fixture.store());
        let [store, lower, upper, work] =
            [&store, &lower, &upper, &work].map(|path| path.display());
        format!(
            "unshare then mount none {store} overlay lowerdir={lower},upperdir={upper},workdir={work},userxattr"
        )
    };
    for setting in [&no_attributes as &dyn Fn(&Scene) -> String, &on_an_overlay] {
        let scene = Scene::new();
        scene.change_root("cd /data; rm -r old; mkdir old; cat /proc/mounts >kept");
        let run = scene.sh("sh", "ls /data/old; read -r root </data/kept; echo $root");
        let steps = format!("{} then exec", setting(&scene));
        let printed = scene.fixture.after(&steps, &run).run().ok();
        assert!(
            printed.contains(" / ") && !printed.contains("/proc/image"),
            "{printed}"
        );
        assert_eq!(printed.lines().count(), 1);
    }
    let scene = Scene::new();
    scene.change_root("cat /proc/mounts >/data/kept");
    assert!(
        scene
            .sh("sh", "cat /data/kept")
            .run()
            .ok()
            .contains("lowerdir=/proc/image")
    );
}
