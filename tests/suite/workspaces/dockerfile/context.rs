//! What a Dockerfile can read and write.

use super::*;

impl Scene {
    /// Asserts that no file in the store holds `text`.
    #[track_caller]
    fn assert_not_stored(&self, text: &str) {
        let store = self.project.store();
        for (path, _) in walk(&store)
            .iter()
            .filter(|(_, meta)| meta.is_file() && meta.len() < 10_000)
        {
            let content = fs::read(store.join(path)).unwrap();
            assert!(
                !String::from_utf8_lossy(&content).contains(text),
                "{path:?}"
            );
        }
    }
}

#[test]
fn the_context_cannot_be_left() {
    let scene = Scene::new();
    let outside = scene.project.write("outside/file", "beyond the context");
    scene.write("inside/file", "within");
    scene.project.symlink(&outside, "app/absolute");
    scene.project.symlink("../outside", "app/relative");
    scene.project.symlink("absent/../relative", "app/detour");
    scene.project.symlink("/inside", "app/control");
    let image = Image::probe().layout(&scene.project, "local");
    for (line, cause) in [
        ("COPY ../outside/file /", "outside the context"),
        ("ADD inside/../../outside/* /", "outside the context"),
        (
            &format!("COPY {} /", outside.display()),
            "the context has no",
        ),
        ("COPY absolute /", "not in the context"),
        ("COPY abs* /", "not in the context"),
        ("COPY relative/file /", "not in the context"),
        ("COPY detour/file /", "the context has no"),
        ("RUN --mount=src=..,dst=/m ls", "outside the context"),
        ("RUN --mount=src=relative,dst=/m ls", "not in the context"),
        ("RUN --mount=dst=/m cat /m/absolute", "No such file"),
        ("ADD file:///etc/passwd /", "not supported"),
        (&format!("COPY --from={image} / /"), "outside the context"),
        (&format!("FROM {image}"), "outside the context"),
    ] {
        scene
            .attempt(&format!("FROM BASE\n{line}"))
            .fails(125, &["line 2: ", cause]);
    }
    scene.build("FROM BASE\nCOPY control/file relative/* /out/\nCOPY . /all");
    assert_eq!(
        [scene.listing("out"), scene.read("out/file")],
        ["file", "within"]
    );
    assert_eq!(
        fs::read_link(scene.root().join("all/absolute")).unwrap(),
        outside
    );
    scene.assert_not_stored("beyond the context");
}

#[test]
fn an_images_symlinks_lead_nowhere_on_the_host() {
    let scene = Scene::new();
    let kept = scene.project.write("host/kept", "");
    let host = kept.parent().unwrap().display();
    scene.write("tree/link/new", "1");
    scene.write(
        "links.tar",
        Layer::new()
            .symlink("up", &host.to_string())
            .file("up/unpacked", "")
            .tar(),
    );
    let start = format!("FROM BASE\nRUN ln -s {host} /link && ln -s {host}/kept /file\n");
    let from_stage = scene.attempt(&format!("{start}FROM BASE\nCOPY --from=0 /link/kept /"));
    from_stage.fails(125, &["line 4: ", "has no /link/kept"]);
    scene.build(&format!(
        "{start}COPY tree /\nCOPY tree/link/new /file\nWORKDIR /link/made\nADD links.tar /\n\
         RUN --mount=src=links.tar,dst=/point/kept mv /point /moved && ln -s {host} /point"
    ));
    assert_eq!(
        scene.listing(&host.to_string()[1..]),
        "kept made new unpacked"
    );
    assert_eq!(
        scene.project.sh("ls host; cat host/kept").run().ok(),
        "kept\n"
    );

    scene.write("climbs.tar", Layer::new().file("../../escaped", "").tar());
    scene
        .attempt("FROM BASE\nADD climbs.tar /")
        .fails(125, &["line 2: ", "leads out"]);
}

#[test]
fn secrets_are_in_no_snapshot() {
    let scene = Scene::new();
    for secret in [".env", "sub/.env.local", "values", "keys/id"] {
        scene.write(secret, "KEY=hunter2");
    }
    scene.write(".env.example", "KEY=");
    scene.project.symlink("values", "app/.env.test");
    scene.project.symlink(".env", "app/alias");
    scene
        .project
        .symlink("project/app/keys", scene.project.home.join(".ssh"));
    for name in [
        ".env",
        "sub/.env.local",
        "alias",
        "values",
        "keys",
        "keys/id",
    ] {
        for line in [
            format!("COPY {name} /"),
            format!("RUN --mount=src={name},dst=/m ls"),
        ] {
            scene
                .attempt(&format!("FROM BASE\n{line}"))
                .fails(125, &["line 2: ", "is protected"]);
        }
    }
    scene.build("FROM BASE\nCOPY . /all\nCOPY .env* */.e* k*/* /matched/\nRUN --mount=dst=/m ls -A /m >/bound");
    assert_eq!(scene.listing("all"), ".env.example alias sub");
    assert_eq!(scene.listing("matched"), ".env.example");
    assert_eq!(scene.read("bound"), ".env.example\nalias\nsub\n");
    scene.assert_not_stored("hunter2");
}

#[test]
fn ignored_files_are_not_there() {
    let scene = Scene::new();
    for file in [
        "a.log",
        "src/main",
        "src/b.log",
        "deps/big",
        "deps/kept/file",
        "private/file",
    ] {
        scene.write(file, "");
    }
    scene
        .project
        .sh("mkfifo app/src/fifo && chmod 0 app/private")
        .run()
        .ok();
    scene.write(
        ".dockerignore",
        "\u{feff}.*\r\n*.log\r\ndeps\r\n!deps/kept\r\nprivate/\r\n",
    );
    scene.build("FROM BASE\nCOPY . *.log /out/");
    assert_eq!(
        scene.listing("out"),
        "deps deps/kept deps/kept/file src src/b.log src/main"
    );
    scene
        .attempt("FROM BASE\nCOPY deps/big /")
        .fails(125, &["line 2: ", ".dockerignore"]);

    scene.project.write("Dockerfile.dockerignore", "*\n!a.log");
    scene.build("FROM BASE\nCOPY . /out/");
    assert_eq!(scene.listing("out"), "a.log");
    scene.project.write("Dockerfile.dockerignore", "");
    scene
        .up()
        .run()
        .fails(125, &["line 2: ", "app/private: Permission denied"]);
    scene.project.sh("chmod 700 app/private").run().ok();
}
