//! What runs again, and what does not.

use super::*;

const DOCKERFILE: &str = "FROM BASE
COPY lock /app/
RUN cat /app/lock >/installed
COPY src /app/src
ARG MODE
RUN cat /app/src/main >/built
LABEL after=all
";

fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("lock", "lock 1");
    scene.write("src/main", "main 1");
    scene.write(".dockerignore", "**/*.log");
    scene
}

/// Waits until the files are old enough for their stamps to be trusted.
fn settle() {
    std::thread::sleep(std::time::Duration::from_millis(50));
}

#[test]
fn an_edit_reruns_only_the_later_steps() {
    let scene = scene();
    settle();
    assert_eq!(scene.build(DOCKERFILE), [2, 3, 4, 6]);
    assert!(scene.rebuild().is_empty());

    // The same size and time, as after `cp -p`.
    let main = scene.project.work.join("app/src/main");
    let modified = main.metadata().unwrap().modified().unwrap();
    scene.write("src/main", "main 2");
    fs::File::open(&main)
        .unwrap()
        .set_modified(modified)
        .unwrap();
    settle();
    assert_eq!(scene.rebuild(), [4, 6]);
    assert_eq!(scene.read("built"), "main 2");

    for change in [
        "chmod +x main",
        "mkdir empty",
        "ln -s a link",
        "ln -sf b link",
        "mv link other",
    ] {
        scene
            .project
            .sh(&format!("cd app/src && {change}"))
            .run()
            .ok();
        assert_eq!(scene.rebuild(), [4, 6], "{change}");
    }
    scene.write("lock", "lock 2");
    assert_eq!(scene.rebuild(), [2, 3, 4, 6]);
    scene.define(DOCKERFILE, "build_args: { MODE: fast }");
    assert_eq!(scene.rebuild(), [6]);
}

#[test]
fn what_no_step_sees_reruns_nothing() {
    let scene = scene();
    scene.build(DOCKERFILE);
    scene.write("src/debug.log", "");
    scene.write("src/.env", "A=1");
    scene.write("README", "");
    scene
        .project
        .sh("cp -r app fresh && rm -r app && mv fresh app")
        .run()
        .ok();
    let edited = format!(
        "# Moved down.\n{}",
        DOCKERFILE.replace("after=all", "other=label")
    );
    assert!(scene.build(&edited).is_empty());
}

#[test]
fn a_copy_leaves_the_steps_before_it_as_they_were() {
    let scene = scene();
    let start = "FROM BASE\nCOPY lock /file\n";
    scene.build(&format!(
        "{start}COPY src/main /file\nFROM BASE\nCOPY --from=0 /file /\n\
         RUN --mount=from=0,src=/etc,dst=/m,rw echo >/m/passwd"
    ));
    assert_eq!(scene.read("file"), "main 1");
    assert!(scene.build(start).is_empty());
    assert_eq!(scene.read("file"), "lock 1");
    assert!(scene.read("etc/passwd").starts_with("app:"));
}

#[test]
fn mounts_leave_no_trace_and_caches_stay_with_their_project() {
    let scene = scene();
    let dockerfile = "FROM BASE
WORKDIR /out
RUN --mount=src=lock,dst=lock --mount=src=src,dst=deep/src --mount=type=tmpfs,dst=/out/tmp \\
    --mount=type=cache,dst=deep/src/target \\
    cat lock >>deep/src/target/all && cat deep/src/target/all deep/src/main >seen \\
    && echo >tmp/file && ! probe write lock changed
";
    assert_eq!(scene.build(dockerfile), [3]);
    assert_eq!(
        ["out", "dev", "sys", "boks"].map(|folder| scene.listing(folder)),
        ["seen", "", "", ""]
    );
    assert!(scene.rebuild().is_empty() && !scene.project.work.join("app/src/target").exists());
    scene.write("lock", "lock 2");
    assert_eq!(scene.rebuild(), [3]);
    assert_eq!(scene.read("out/seen"), "lock 1lock 2main 1");

    let other = scene.project.home.join("other");
    scene.project.sh("cp -r . ../other").run().ok();
    scene
        .project
        .boks(["--trust"])
        .current_dir(&other)
        .run()
        .ok();
    assert_eq!(lines_run(scene.up().current_dir(&other).run()), [3]);
    let seen = scene
        .project
        .w("run cat /out/seen")
        .current_dir(&other)
        .run();
    assert_eq!(seen.ok(), "lock 2main 1");
}

#[test]
fn pruning_spares_a_running_workspaces_steps() {
    let scene = scene();
    scene.build(DOCKERFILE);
    let prune = || scene.project.boks(["--prune", "0s"]).run().ok();
    prune();
    assert!(scene.rebuild().is_empty());
    scene.project.w("down").run().ok();
    prune();
    assert_eq!(scene.rebuild(), [2, 3, 4, 6]);
}
