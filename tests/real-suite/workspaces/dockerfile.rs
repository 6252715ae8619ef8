//! A Dockerfile gives the files and the config that buildah makes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::Run;
use crate::support::oci::{digest, walk};
use crate::support::registry::{Response, Server, real};
use crate::support::workspace::Workspaces;

const CONTEXT: &str = r#"
mkdir -p context && cd context
mkdir -p src/deep/empty src/.hidden rootfs/lib/extra rootfs/etc deps/kept packed/bin
for file in a.txt b.txt 'with space' notes.md README.md src/main.c src/main.o src/deep/x.o \
    src/.hidden/é rootfs/lib/extra/one rootfs/etc/motd deps/big deps/kept/small packed/bin/tool
do echo "$file" >"$file"; done
chmod 755 packed/bin/tool && chmod 640 b.txt && chmod 750 src/deep
ln -s main.c src/link && ln -s /etc/passwd src/absolute && ln -s src/deep shortcut
ln packed/bin/tool packed/bin/same && ln -s bin/tool packed/link
tar -cf plain.tar -C packed . && gzip <plain.tar >no-suffix && gzip <a.txt >not.tar.gz
python3 -c 'import bz2, lzma
for name, kind in ("a.tar.bz2", bz2), ("a.tar.xz", lzma):
    open(name, "wb").write(kind.compress(open("plain.tar", "rb").read()))'
printf '%s\n' '# Comment' '**/*.o' '*.md' '!README.md' deps '!deps/kept' >.dockerignore
"#;

const DOCKERFILE: &str = r#"
ARG IMAGE
ARG VERSION=1.0
FROM ${IMAGE} AS base
ENV APP=/srv/app LIST="a b" ESCAPED=c\ d QUOTED='$APP'
ENV OLD  the older  form
ENV APP=/opt/app BEFORE=$APP PATH=$APP/bin:$PATH
LABEL stage=base "with space"="${LIST}" \
      # A comment within.
      fallback=${UNSET:-none}${LIST:+set}
RUN useradd --create-home --uid 1234 app && rm -r /usr/share/perl5
CMD ["inherited"]
ONBUILD COPY a.txt /triggered
ONBUILD ENV TRIGGERED=yes

FROM $IMAGE as builder
ARG VERSION
ARG GIVEN=default
WORKDIR /build
WORKDIR sub/../out
COPY src ./src/
RUN ["sh", "-c", "echo $VERSION $GIVEN $HOME $(pwd) >facts"]
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
RUN echo {1..3} \
    >expanded && ln expanded linked && ln -s facts symlinked && mkdir -m 700 closed
RUN --mount=type=bind,source=packed,target=/mnt --mount=type=cache,target=/media \
    ls -A /mnt >bound && touch /media/cached

FROM scratch AS data
COPY *.txt /data/

FROM base AS dev
MAINTAINER nobody
ARG TARGETOS
WORKDIR $APP
COPY --from=builder /build/out built
COPY --from=1 /build/out/symlinked /build/out/e?panded ./
COPY --from=data /data /data
COPY . /context
COPY ["with space", "/names/also spaced"]
COPY a.txt renamed
COPY b.txt /etc
COPY --chmod=750 --chown=app:app src /changed
COPY shortcut /followed
COPY [ab].txt src/*.c /globbed/
COPY rootfs/etc/ /etc/
COPY rootfs/lib/ /lib/
ADD plain.tar /unpacked/plain
ADD no-suffix /unpacked/gzip/
ADD a.tar.bz2 /unpacked/bzip2/
ADD a.tar.xz not.tar.gz a.txt /unpacked/xz/
ADD http://SERVER/files/fetched /downloads/
USER app
RUN echo $TARGETOS $(id) $HOME "$OLD" $TRIGGERED >~/who
EXPOSE 80 53/udp
VOLUME ["/data"]
VOLUME /home/app $APP
STOPSIGNAL SIGQUIT
HEALTHCHECK --interval=5s CMD true
ENTRYPOINT exec server "$LIST"

FROM dev
USER 1234:0
LABEL stage=last
CMD echo last
ENTRYPOINT ["env"]
SHELL ["/bin/bash", "-c"]
ONBUILD RUN echo later
"#;

fn describe(root: &Path) -> BTreeMap<PathBuf, String> {
    let line = |(path, meta): (PathBuf, fs::Metadata)| {
        let content = match fs::read_link(root.join(&path)) {
            Ok(target) => format!("link to {target:?}"),
            Err(_) if meta.is_dir() => "folder".into(),
            Err(_) => digest(&fs::read(root.join(&path)).unwrap()),
        };
        (path, format!("{content}, {:o}", meta.mode()))
    };
    let mut files = walk(root);
    // buildah leaves its own mount point there.
    files.remove(Path::new("etc/hosts"));
    files.into_iter().map(line).collect()
}

/// An image's config, in the form of `status --json`.
fn config_of(mut config: Value) -> Value {
    let labels = config["Labels"].as_object_mut().unwrap();
    labels.remove("io.buildah.version");
    let list = |name: &str| json!(config[name].as_array().cloned().unwrap_or_default());
    let keys = |name: &str| json!(Vec::from_iter(config[name].as_object().unwrap().keys()));
    json!({
        "env": list("Env"),
        "entrypoint": list("Entrypoint"),
        "cmd": list("Cmd"),
        "labels": config["Labels"],
        "working_dir": config["WorkingDir"],
        "user": config["User"],
        "exposed_ports": keys("ExposedPorts"),
        "volumes": keys("Volumes"),
        "stop_signal": config["StopSignal"],
        "shell": list("Shell"),
        "on_build": list("OnBuild"),
    })
}

#[test]
fn the_same_files_and_config_as_buildah() {
    let project = Workspaces(real::account());
    let server = Server::start(|_| Response::new(200).body("from afar"));
    let base = real::reference("debian:latest");
    project.write("Dockerfile", DOCKERFILE.replace("SERVER", &server.host()));
    real::prepare(&project.work, CONTEXT);
    project.own(&project.work);

    let targets = [
        ("dev", "--target dev", "build_target: dev"),
        ("last", "", ""),
    ];
    let mut script = format!(
        "export TMPDIR={0}
         buildah='buildah --root {0}/storage --runroot {0}/run --storage-driver overlay'
         trap '$buildah rm --all; $buildah rmi --all --force' EXIT\n",
        project.root().display()
    );
    for (name, flag, _) in targets {
        script += &format!(
            "$buildah build --layers --format docker --isolation chroot --tls-verify=false {flag} \
                 --build-arg IMAGE={base} --build-arg 'GIVEN=by hand' -f Dockerfile -t {name} context
             $buildah push --tls-verify=false {name} docker://{}\n",
            real::reference(&format!("dockerfile:{name}"))
        );
    }
    real::prepare(&project.work, &script);

    for (name, _, key) in targets {
        project.define(&format!(
            "build: Dockerfile\nbuild_context: context\n{key}\n\
             build_args: {{ IMAGE: '{base}', GIVEN: by hand }}"
        ));
        project.w("up").run().ok();
        let mut status = project.status();
        project.w("down").run().ok();
        let ours = describe(status["image_root"].as_str().unwrap().as_ref());

        let reference = real::reference(&format!("dockerfile:{name}"));
        let theirs = describe(&project.pull(&reference));
        assert!(theirs.len() > 3000 && theirs.contains_key(Path::new("home/app/who")));
        let paths: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
        let both = paths
            .into_iter()
            .map(|path| (path, ours.get(path), theirs.get(path)));
        let differences: Vec<_> = both.filter(|(_, ours, theirs)| ours != theirs).collect();
        assert!(differences.is_empty(), "{name}: {differences:#?}");

        let inspect =
            format!("skopeo inspect --tls-verify=false --config --raw docker://{reference}");
        let image: Value = serde_json::from_str(&real::prepare(&project.work, &inspect)).unwrap();
        let (mut ours, mut theirs) = (
            status["image_config"].take(),
            config_of(image["config"].clone()),
        );
        // buildah moves a variable that is set again to the end, and Docker does not.
        for config in [&mut ours, &mut theirs] {
            config["env"]
                .as_array_mut()
                .unwrap()
                .sort_by_key(Value::to_string);
        }
        assert_eq!(ours, theirs, "{name}");
    }
}
