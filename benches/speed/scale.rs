//! Starts and verbs on inputs that are much larger or smaller than the usual.

use std::process::Command;

use crate::support::oci::{Image, Layer};
use crate::support::registry::real;
use crate::support::{Fixture, Run};
use crate::timing::{median, medians, milliseconds};

const ROUNDS: usize = 100;

pub fn report() {
    let fixture = crate::start::account();
    println!("Other inputs: medians of {ROUNDS}, each in turn with a plain start");
    let row = |name: &str, command: &dyn Fn() -> Command| {
        let [plain, time] = medians(ROUNDS, [&|| fixture.boks(["t"]), command]);
        println!("  {name:44}{time:7.2} ms against {plain:.2}");
    };
    let pulled = |image: Image, name: &str| {
        let image = image.layout(&fixture, name);
        fixture.boks(["--pull", "--image", &image]).run().ok();
        image
    };
    let layer = |index| Layer::new().file(&format!("file{index}"), "");

    row("a scratch image", &|| fixture.probe("", ""));
    let tall = pulled(
        (1..100).map(layer).fold(Image::probe(), Image::layer),
        "tall",
    );
    row("an image of 100 layers", &|| {
        fixture.boks(["--image", &tall, "probe"])
    });
    let tools = real::reference("tools:latest");
    row("the image with a JDK, gcc and Node", &|| {
        fixture.boks(["-q", "--image", &tools, "/usr/bin/true"])
    });

    let files: Vec<_> = (0..5000)
        .map(|index| fixture.write(format!("../files/{}/{index}", index % 50), ""))
        .collect();
    let words: Vec<_> = (0..5000)
        .map(|index| format!("folder1/file{index}"))
        .collect();
    for options in ["ro", "rw"] {
        row(&format!("5,000 arguments, {options}"), &|| {
            with(fixture.boks(["--cap", options, "t"]), |command| {
                command.args(&words)
            })
        });
    }
    row("100 paths outside, with --cap paths", &|| {
        with(fixture.boks(["--cap", "paths", "t"]), |command| {
            command.args(&files[..100])
        })
    });

    for index in 0..300 {
        fixture.write(format!("../.entry{index}/file"), "");
        fixture.write(format!("../monorepo/package{index}/src/lib/.env"), "");
    }
    for (name, options, folder) in [
        ("a monorepo with 300 secrets", "ro", "monorepo"),
        ("the same, rw", "rw", "monorepo"),
        ("a home with that and 300 dot entries", "ro", ""),
    ] {
        row(name, &|| {
            with(fixture.boks(["--cap", options, "t"]), |command| {
                command.current_dir(fixture.home.join(folder))
            })
        });
    }
    many_mounts(&fixture);

    for index in 0..200 {
        pulled(
            Image::scratch().layer(layer(index)),
            &format!("image{index}"),
        );
    }
    row("a store with 200 more images", &|| fixture.boks(["t"]));
    fixture.write("../trusted/.boksrc", "compose: []");
    for verb in [
        "--list",
        "--prune",
        "--clean",
        "--explain t",
        "--pull t",
        "--install t",
        "--trust",
        "--doctor",
        "--completions bash",
        "--man",
        "-w ls",
    ] {
        let verb_line = || {
            with(fixture.boks(["-q"]), |command| {
                command
                    .args(verb.split(' '))
                    .current_dir(fixture.home.join("trusted"))
            })
        };
        println!("  {verb:44}{:7.2} ms", medians(10, [&verb_line])[0]);
    }
}

fn with(mut command: Command, change: impl FnOnce(&mut Command) -> &mut Command) -> Command {
    change(&mut command);
    command
}

/// The mounts are made once for many starts, and the time to make them is taken off.
fn many_mounts(fixture: &Fixture) {
    let start_with = |mounts: usize| {
        let folders =
            (0..mounts).map(|index| fixture.mkdir(fixture.root().join(format!("mounts/{index}"))));
        let scene: String = folders
            .map(|folder| format!("mount none {} tmpfs then ", folder.display()))
            .collect();
        let time = |starts| {
            let script = fixture.sh(&format!("for run in $(seq {starts}); do boks t; done"));
            median(
                (0..3)
                    .map(|_| {
                        milliseconds(
                            &mut fixture.after(&format!("unshare then {scene}exec"), &script),
                        )
                    })
                    .collect(),
            )
        };
        (time(ROUNDS) - time(0)) / ROUNDS as f64
    };
    println!(
        "  {:44}{:7.2} ms against {:.2}",
        "a host with 500 more mounts",
        start_with(500),
        start_with(0)
    );
}
