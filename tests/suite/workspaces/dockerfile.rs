//! Dockerfiles, on an image with the host's shell. `tests/real-suite` compares with buildah.

mod cache;
mod context;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use serde_json::json;

use crate::support::oci::{Image, Layer, digest, gzip, walk};
use crate::support::registry::{Registry, Response, Server};
use crate::support::workspace::Workspaces;
use crate::support::{Fixture, Outcome, Run};

fn base() -> Image {
    static BASE: OnceLock<Image> = OnceLock::new();
    let build = || {
        let layer = Layer::new()
            .host_programs("cat ln ls mv sh")
            .executable(
                "bin/probe",
                fs::read(crate::support::fixture::probe_binary()).unwrap(),
            )
            .file("etc/passwd", "app:x:70:71::/home/app:/bin/sh\n");
        Image::scratch().layer(layer).set("Env", ["PATH=/bin"])
    };
    BASE.get_or_init(build).clone()
}

/// A project whose context is its folder `app`.
struct Scene {
    project: Workspaces,
    registry: Registry,
}

impl Scene {
    fn new() -> Self {
        let (project, registry) = (Workspaces(Fixture::new()), Registry::start());
        registry.push("base:latest", &base());
        project.mkdir("app");
        Self { project, registry }
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.project.write(format!("app/{path}"), content);
    }

    /// `BASE` stands for the image, and `keys` are more of the workspace's.
    fn define(&self, dockerfile: &str, keys: &str) {
        let base = format!("{}/base", self.registry.host());
        self.project
            .write("Dockerfile", dockerfile.replace("BASE", &base));
        self.project
            .define(&format!("build: Dockerfile\nbuild_context: app\n{keys}"));
    }

    fn up(&self) -> Command {
        self.project.w("up --recreate")
    }

    fn attempt(&self, dockerfile: &str) -> Outcome {
        self.define(dockerfile, "");
        self.up().run()
    }

    /// Builds, and gives the lines whose steps ran.
    #[track_caller]
    fn rebuild(&self) -> Vec<usize> {
        lines_run(self.up().run())
    }

    #[track_caller]
    fn build(&self, dockerfile: &str) -> Vec<usize> {
        lines_run(self.attempt(dockerfile))
    }

    fn root(&self) -> PathBuf {
        self.project.status()["image_root"].as_str().unwrap().into()
    }

    fn read(&self, path: &str) -> String {
        self.project.read(self.root().join(path))
    }

    /// All below a folder of the image.
    fn listing(&self, folder: &str) -> String {
        let paths = walk(&self.root().join(folder)).into_keys();
        let paths: Vec<_> = paths.map(|path| path.display().to_string()).collect();
        paths.join(" ").trim().into()
    }
}

#[track_caller]
fn lines_run(outcome: Outcome) -> Vec<usize> {
    let number = |line: &str| {
        line.strip_prefix("boks: Dockerfile:")?
            .split(':')
            .next()?
            .parse()
            .ok()
    };
    let lines = outcome.stderr.lines().filter_map(number).collect();
    outcome.ok();
    lines
}

#[test]
fn commands_get_the_stages_variables_user_and_folder() {
    let scene = Scene::new();
    let dockerfile = r#"ARG HIDDEN=global SHOWN=global
FROM BASE
ARG SHOWN GIVEN=default BOTH=arg
ENV BOTH=env
WORKDIR /out
RUN echo "$HIDDEN,$SHOWN,$GIVEN,$BOTH,$UNDECLARED,$FROM_HOST,$HOME,$PWD" >vars
USER app
RUN echo $HOME >home 2>/dev/null && probe stat home >>home
SHELL ["/bin/probe", "write", "shell"]
RUN $as it is
RUN ["probe", "write", "exec", "$HOME"]
EXPOSE 80-81/UDP
"#;
    scene.define(dockerfile, "build_args: { GIVEN: '$(x) y', UNDECLARED: z }");
    scene.up().env("FROM_HOST", "1").run().ok();
    assert_eq!(scene.read("out/vars"), ",global,$(x) y,env,,,/root,/out\n");
    assert_eq!(scene.read("out/home"), "/home/app\n100644 70 71 10\n");
    assert_eq!(
        [scene.read("out/shell"), scene.read("out/exec")],
        ["$as it is", "$HOME"]
    );
    let seen = scene
        .project
        .w("run sh -c 'echo $BOTH,$GIVEN; cat /out/exec'")
        .run();
    assert_eq!(seen.ok(), "env,\n$HOME");
    let config = &scene.project.status()["image_config"];
    assert_eq!(config["exposed_ports"], json!(["80/udp", "81/udp"]));
}

#[test]
fn here_documents_are_scripts_input_and_files() {
    let scene = Scene::new();
    let dockerfile = "FROM BASE
ENV WORD=hi
WORKDIR /out
RUN <<END
echo one >script
echo two >>script
END
RUN <<END
#!/bin/sh -e
echo $- >interpreted
END
RUN cat >input <<A && cat >>input <<-'B'
$WORD
A
\t$WORD
\tB
COPY --chmod=u+x <<filled <<'plain' ./
\"$WORD\"
filled
$WORD
plain
";
    scene.build(&format!("\u{feff}{}", dockerfile.replace('\n', "\r\n")));
    let files = ["script", "interpreted", "input", "filled", "plain"];
    let found = files.map(|name| scene.read(&format!("out/{name}")));
    assert_eq!(
        found,
        ["one\ntwo\n", "e\n", "hi\n$WORD\n", "\"hi\"\n", "$WORD\n"]
    );
    assert_eq!(
        scene.root().join("out/plain").metadata().unwrap().mode() & 0o777,
        0o744
    );
}

#[test]
fn only_the_stages_that_the_target_needs_are_built() {
    let scene = Scene::new();
    scene.write("one", "1");
    let dockerfile = "FROM BASE AS broken
RUN exit 1
FROM scratch AS files
COPY one /out/
FROM BASE AS Dev
COPY --from=files / /
FROM broken
";
    scene.define(dockerfile, "build_target: dev");
    assert_eq!(scene.rebuild(), [4, 6]);
    assert_eq!(scene.read("out/one"), "1");
    assert!(scene.read("etc/passwd").starts_with("app:"));
    scene.define(dockerfile, "build_target: prod");
    scene
        .up()
        .run()
        .fails(125, &["no stage \"prod\"", "broken, files, dev"]);
}

#[test]
fn an_images_triggers_and_shell_are_inherited() {
    let scene = Scene::new();
    let image = base()
        .set("OnBuild", ["COPY one /", "RUN triggered"])
        .set("Shell", ["/bin/probe", "write", "/two"]);
    scene.registry.push("base:onbuild", &image);
    let dockerfile = "\nFROM BASE:onbuild\n";
    scene
        .attempt(dockerfile)
        .fails(125, &["line 2: ONBUILD COPY one /: the context has no one"]);
    scene.write("one", "1");
    scene.build(dockerfile);
    assert_eq!([scene.read("one"), scene.read("two")], ["1", "triggered"]);
    assert_eq!(
        scene.project.status()["image_config"]["on_build"],
        json!([])
    );
}

#[test]
fn add_fetches_once_and_checks_the_sum() {
    let scene = Scene::new();
    let archive = gzip(&Layer::new().file("inner", "").tar());
    let body = archive.clone();
    let server = Server::start(move |_| Response::new(200).body(body.clone()));
    let add = |sum: &[u8]| {
        let (sum, host) = (digest(sum), server.host());
        format!("FROM BASE\nADD --checksum={sum} http://{host}/v1/a%2Bb.tgz?key=1 /out/")
    };
    scene
        .attempt(&add(b"other"))
        .fails(125, &["line 2", "its checksum is"]);
    scene.build(&add(&archive));
    assert_eq!(fs::read(scene.root().join("out/a+b.tgz")).unwrap(), archive);
    assert_eq!(server.take_requests().len(), 2);
    assert!(scene.rebuild().is_empty() && server.take_requests().is_empty());
}

#[test]
fn a_command_has_the_network_unless_told_otherwise() {
    let scene = Scene::new();
    let server = Server::start(|_| Response::new(200));
    let run = |flag: &str| format!("FROM BASE\nRUN {flag} probe connect {}", server.host());
    scene
        .attempt(&run("--network=none"))
        .fails(125, &["line 2", "refused"]);
    scene.define(&run(""), "");
    let offline = || {
        scene
            .project
            .boks(["--offline", "-w", "up", "--recreate"])
            .run()
    };
    offline().fails(125, &["line 2", "offline"]);
    assert_eq!(scene.rebuild(), [2]);
    offline().ok();
}

#[test]
fn errors_name_the_line() {
    let scene = Scene::new();
    scene.write("one", "");
    scene.write("two", "");
    for (line, cause) in [
        ("RUN echo why; exit 3", "status 3"),
        ("RUN [\"absent\"]", "absent"),
        ("COPY three /", "the context has no three"),
        ("COPY one two /file", "end the destination with /"),
        ("COPY one /bin/sh/", "a file is in the way"),
        ("COPY --chown=nobody one /", "no user \"nobody\""),
        ("COPY --from=last one /", "does not come before"),
        ("COPY --from=0 one /", "0 has no one"),
        ("ADD git@example.org:a.git /", "not supported"),
        ("WORKDIR $UNSET", "$UNSET, is empty"),
        ("EXPOSE http", "not a port"),
        (
            "RUN --mount=type=tmpfs,dst=/proc ls",
            "nothing can be mounted",
        ),
        ("FROM --platform=linux/s390x BASE", "not supported"),
        ("FROM BASE:absent", "cannot pull"),
    ] {
        let outcome = scene.attempt(&format!("FROM BASE\nFROM BASE AS last\n{line}"));
        assert!(!outcome.status.success(), "{line}");
        let said = &outcome.stderr;
        assert!(
            said.contains("Dockerfile: line 3: ") && said.contains(cause),
            "{said}"
        );
    }
    let nested = scene.attempt("FROM BASE\nRUN echo w''hy; exit 1\nFROM BASE\nCOPY --from=0 / /");
    nested.fails(125, &["Dockerfile: line 2: ", "why"]);
    let early = scene.attempt("FROM BASE\nRUN ls\nRUN --mount=type=ssh ls");
    assert!(!early.fails(125, &["line 3: "]).stderr.contains("RUN ls"));
    let doubling = format!("FROM BASE\nENV A=a\n{}", "ENV A=$A$A\n".repeat(60));
    scene
        .attempt(&doubling)
        .fails(125, &["line 26: ", "16 MiB"]);
}
