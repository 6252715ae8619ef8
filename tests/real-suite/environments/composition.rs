//! Real programs in images that have another libc, or none.

use std::fs;

use super::{account, sh};
use crate::support::oci::{Image, Layer};
use crate::support::registry::{Response, Server, index};
use crate::support::{Fixture, Run};

/// With arguments it runs them. Without, it prints its name and what a library's library says.
const PROGRAM: &str = r#"
#include <stdio.h>
#include <unistd.h>
char large[1 << 24];
const char *outer(void);
int main(int count, char **words) {
    if (count > 1) return execvp(words[1], words + 1);
    large[sizeof large - 1] = 7;
    printf("%s %s\n", words[0], outer());
    return large[0] + large[sizeof large - 1];
}"#;

/// Compiles that, with libraries that say `mark`, and adds it all to `layer`.
fn with_program(layer: Layer, fixture: &Fixture, compiler: &str, mark: &str) -> Layer {
    fixture.write("main.c", PROGRAM);
    fixture.write(
        "outer.c",
        "const char *inner(void); const char *outer(void) { return inner(); }",
    );
    fixture.write(
        "inner.c",
        format!("const char *inner(void) {{ return \"{mark}\"; }}"),
    );
    let library = format!("{compiler} -shared -fPIC");
    let script = format!(
        "{library} inner.c -o libinner.so; {library} outer.c -o libouter.so -L. -linner -Wl,-rpath,/usr/lib
         {compiler} main.c -o main -L. -louter -Wl,-rpath-link,.,-rpath,'$ORIGIN/../lib'"
    );
    sh(fixture, &script).ok();
    let read = |name: &str| fs::read(fixture.work.join(name)).unwrap();
    layer
        .executable("opt/bin/main", read("main"))
        .file("opt/lib/libouter.so", read("libouter.so"))
        .file("usr/lib/libinner.so", read("libinner.so"))
}

/// An account with the tools `musl`, `fixed` and `glibc`: that program, each in an image of its own.
fn account_with_programs() -> Fixture {
    let fixture = account();
    let loader = format!("lib/ld-musl-{}.so.1", std::env::consts::ARCH);
    let musl = Layer::new().executable(&loader, fs::read(format!("/{loader}")).unwrap());
    let glibc = || Layer::new().host_programs("true");
    let entry = |(name, layer, compiler)| {
        let image = Image::scratch().layer(with_program(layer, &fixture, compiler, name));
        let image = image.layout(&fixture, &format!("{name}-image"));
        format!("[tools.{name}]\nimage = '{image}'\ncommand = '/opt/bin/main'\n")
    };
    let tools = [
        ("musl", musl, "musl-gcc"),
        ("fixed", glibc(), "gcc -no-pie"),
        ("glibc", glibc(), "gcc"),
    ];
    index::configure(&fixture, &tools.map(entry).concat());
    fixture
}

#[test]
fn a_program_keeps_its_own_libraries_whatever_the_main_image_has() {
    let fixture = account_with_programs();
    for (member, main) in [
        ("musl", "env"),
        ("musl", "glibc"),
        ("glibc", "musl"),
        ("fixed", "glibc"),
        ("fixed", "musl"),
    ] {
        let outcome = fixture.boks(["-e", member, main, member]).run();
        assert_eq!(outcome.fails(7, &[]).stdout, format!("{member} {member}\n"));
    }
}

#[test]
fn coreutils_keep_utf8_and_signals_in_a_musl_image_and_in_a_scratch_one() {
    let fixture = account_with_programs();
    let script = "echo é | sed s/./x/; echo é | wc -m; echo é | grep -ci É; echo a | awk '{ print NF }'; \
                  yes | head -1; echo ${PIPESTATUS[0]}; whoami >/dev/null";
    let in_musl = fixture.boks(["-e", "coreutils,bash", "musl", "bash", "-ec"]);
    for mut command in [in_musl, fixture.probe("-e coreutils,bash", "exec bash -ec")] {
        let printed = command.arg(script).env("LANG", "en_US.UTF-8").run().ok();
        assert_eq!(printed, "x\n2\n1\n1\ny\n141\n");
    }
}

#[test]
fn git_and_python_keep_their_helpers() {
    let fixture = account();
    fixture.write(
        "script.sh",
        "set -e; cd; git init -q; git submodule status; test -d .git/hooks; ssh -G a | grep ^hostname
         git remote-https 2>&1 | grep -o 'remote-curl: usage'
         python -m venv --without-pip v
         v/bin/python -c 'import sqlite3, ssl, subprocess, sys; subprocess.run([sys.executable, \"-c\", \"print(1)\"])'",
    );
    let printed = sh(&fixture, "boks -e git,ssh,python bash script.sh").ok();
    assert_eq!(printed, "hostname a\nremote-curl: usage\n1\n");
}

#[test]
fn git_keeps_its_helpers_on_a_host_that_has_no_git() {
    let fixture = account();
    let refs = format!("{}\trefs/heads/main\n", "1".repeat(40));
    let body = refs.clone();
    let server = Server::start(move |request| match request.path.contains("/info/refs") {
        true => Response::new(200).body(body.clone()),
        false => Response::new(404),
    });
    // In an overlay, this device stands for a name that is removed.
    let script = format!(
        "boks -q --pull git; mkdir -p gone/bin gone/lib gone/local/bin gone/share
         for name in bin/git lib/git-core local/bin/git share/git-core; do mknod gone/$name c 0 0; done
         probe unshare then mount none /usr overlay lowerdir=gone:/usr then exec \
             boks --cap net -e git bash@host -ec \
             'cd; git ls-remote http://{}/a; git init -q; test -d .git/hooks; git submodule status'",
        server.host()
    );
    assert_eq!(sh(&fixture, &script).ok(), refs);
}
