//! Programs of one image on the PATH of another.

use std::os::unix::process::ExitStatusExt;

use boks::build::compose::elf::Elf;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{Scene, base};
use crate::support::Run;
use crate::support::oci::{Image, Layer};

/// A scene with more tools, all from a second image that has the host's `sh`, `sed` and `cat`.
fn scene(rest: &str) -> Scene {
    let scene = Scene::new();
    let layer = Layer::new()
        .host_programs("cat sed sh")
        .executable("bin/script", "#!/bin/sh\n")
        .executable("bin/needy", needing_an_absent_library())
        .symlink("bin/linked", "/bin/sed")
        .file("data/kept", "theirs\n")
        .file("data/extra", "extra\n")
        .file("secluded", "");
    let image = scene
        .registry
        .push("other:latest", &Image::scratch().layer(layer));
    let entry = |(name, keys): (&str, &str)| format!("[tools.{name}]\nimage = '{image}'\n{keys}\n");
    let entries = [
        ("cat", "command = 'cat'"),
        (
            "edit",
            "command = '/bin/linked'\ncompose_paths = ['/dat*', '/absent']",
        ),
        (
            "dash",
            "command = 'sh'\ncapabilities = ['rw', 'net']\nenv = { THEIRS = '1' }",
        ),
        ("script", "command = 'script'"),
        ("needy", "command = 'needy'"),
        ("gone", "command = 'gone'"),
        ("flagged", "command = ['sed', '-n']"),
    ];
    scene.configure("", &(entries.map(entry).concat() + rest));
    scene
}

fn needing_an_absent_library() -> Vec<u8> {
    let mut program = std::fs::read("/bin/true").unwrap();
    let name = program.windows(9).position(|name| name == b"libc.so.6");
    program[name.unwrap() + 3] = b'x';
    program
}

#[test]
fn a_dynamic_program_runs_in_a_scratch_image_as_itself() {
    let scene = scene("");
    let run = |script| {
        let mut command = scene.fixture.probe("-e dash,edit", "exec dash -c");
        command.arg(script).run()
    };
    assert_eq!(
        run("echo $0 | edit s/da/ba/; exit 7").fails(7, &[]).stdout,
        "bash\n"
    );
    assert_eq!(run("kill -TERM $$").status.signal(), Some(libc::SIGTERM));
    assert_eq!(
        run("/bin/sh -c 'echo at its own path'").ok(),
        "at its own path\n"
    );
}

#[test]
fn declared_paths_appear_and_the_main_image_wins() {
    let scene = scene("");
    let script =
        "command -v cat; cat /data/kept /data/extra; ls /secluded /boks/tools/*/secluded; :";
    assert_eq!(
        scene.sh("-e cat,edit sh", script).run().ok(),
        "/bin/cat\nkept\nextra\n"
    );
    scene
        .sh("sh", "! ls /data/extra && ! command -v edit")
        .run()
        .ok();
    let exact = scene.sh("-e cat@latest sh", "command -v cat").run().ok();
    assert!(exact.starts_with("/boks/tools/"), "{exact}");
}

#[test]
fn composing_grants_nothing_of_the_members() {
    let scene = scene("");
    let script = "echo ${THEIRS-none}; echo >file && echo wrote; :";
    assert_eq!(scene.sh("dash", script).run().ok(), "1\nwrote\n");
    let nested = format!("dash -c '{script}'");
    assert_eq!(scene.sh("-e dash sh", &nested).run().ok(), "none\n");
}

#[test]
fn what_the_image_has_already_is_not_fetched() {
    let scene = scene("");
    let was_fetched = || {
        scene
            .registry
            .take_requests()
            .iter()
            .any(|one| one.path.contains("other"))
    };
    scene.sh("-e cat sh", "cat /data/kept").run().ok();
    assert!(!was_fetched());
    scene.sh("-e edit sh", ":").run().ok();
    assert!(was_fetched());
    assert_eq!(scene.sh("-e edit sh", ":").run().stderr, "");
    assert!(scene.registry.take_requests().is_empty());
    assert_eq!(scene.environments().len(), 1);
}

#[test]
fn groups_come_from_flags_projects_and_entries_and_the_users_shadow_the_built_in() {
    let scene = scene(
        "[groups]\ncoreutils = ['edit', 'dash']\n\
         [tools.mine]\nalias = 'sh'\ndefault_compose = ['coreutils']",
    );
    let script = "command -v edit && command -v dash && ! command -v sort";
    scene.sh("-e coreutils sh", script).run().ok();
    scene.sh("mine", script).run().ok();
    assert!(!scene.sh("sh", script).run().status.success());
    scene.fixture.write(".boksrc", "compose: [coreutils]");
    scene.fixture.boks(["--trust"]).run().ok();
    scene.sh("sh", script).run().ok();
}

#[test]
fn a_member_that_cannot_be_composed_is_named() {
    let scene = scene("[groups]\nouter = ['edit', 'inner']\ninner = ['edit', 'edyt']");
    for (list, phrases) in [
        ("outer", ["the group outer", "inner is a group"]),
        ("inner", ["edyt of the group inner", "did you mean `edit`"]),
        ("inner@1", ["inner@1", "neither a version"]),
        ("edit,script", ["compose script", "not an ELF program"]),
        ("needy", ["compose needy", "libx.so.6 is missing"]),
        ("gone", ["compose gone", "no program gone"]),
        ("flagged", ["compose flagged", "has arguments"]),
        ("edit@absent", ["compose edit", "cannot pull"]),
        ("sh:a", ["compose sh:a", "pip packages"]),
    ] {
        scene
            .sh(&format!("-e {list} sh"), ":")
            .run()
            .fails(125, &phrases);
    }
    scene
        .fixture
        .boks(["inner"])
        .run()
        .fails(125, &["is a group"]);
    assert_eq!((scene.environments().len(), scene.drafts()), (0, 0));
}

#[test]
fn the_host_can_be_either_side() {
    let scene = scene("");
    assert_eq!(
        scene
            .sh("-e edit sh@host", "echo a | edit s/a/b/")
            .run()
            .ok(),
        "b\n"
    );
    let mut counted = scene.sh("-e wc@host sh", "echo é | wc -m");
    assert_eq!(counted.env("LANG", "C.UTF-8").run().ok(), "2\n");
}

#[test]
fn under_a_host_tool_declared_paths_appear_where_the_host_has_none() {
    let scene = Scene::new();
    let layer = Layer::new()
        .host_programs("sed")
        .executable("usr/bin/boks-test-helper", "#!/bin/sh\necho helper")
        .file("data/file", "data\n")
        .symlink("usr/share/boks-test-data", "/data")
        .file("usr/lib/boks-test-file", "");
    let image = Image::scratch().layer(layer);
    let image = scene.registry.push("other:latest", &image);
    let paths = ["/usr/bin/boks-test-*", "/usr/share/boks-test-*", "/usr/lib"];
    scene.configure(
        "",
        &format!("[tools.edit]\nimage = '{image}'\ncommand = 'sed'\ncompose_paths = {paths:?}"),
    );
    let script =
        "edit -n p /usr/share/boks-test-data/file; boks-test-helper; ! ls /usr/lib/boks-test-file";
    assert_eq!(
        scene.sh("-e edit sh@host", script).run().ok(),
        "data\nhelper\n"
    );
    assert_eq!(scene.sh("sh@host", script).run().stdout, "");
}

#[test]
fn members_stand_beside_packages_and_follow_their_own_image() {
    let scene = scene("[global]\nfreshness = '0s'");
    let show = || {
        scene
            .sh("-e edit sh:true", "edit -n p /data/extra /boks/pip/listed")
            .run()
            .ok()
    };
    assert_eq!(show(), "extra\n");
    let layer = Layer::new()
        .host_programs("sed")
        .symlink("bin/linked", "sed");
    let moved = Image::scratch().layer(layer.file("data/extra", "newer\n"));
    scene.registry.push("other:latest", &moved);
    assert_eq!(show(), "newer\n");
}

#[test]
fn an_images_symlinks_cannot_steer_a_composition_out_of_the_store() {
    let scene = scene("");
    let canary = scene.fixture.mkdir("canary");
    let layer = Layer::new()
        .symlink("boks", canary.to_str().unwrap())
        .symlink("away", canary.to_str().unwrap())
        .symlink("data", "/absent/../away");
    scene.registry.push("base:latest", &base().layer(layer));
    scene.sh("-e edit sh", "edit --version").run().ok();
    assert_eq!(canary.read_dir().unwrap().count(), 0);
}

#[test]
fn a_damaged_program_is_refused_or_redirected_as_asked() {
    let program = std::fs::read("/bin/true").unwrap();
    let config = Config {
        failure_persistence: None,
        ..Config::with_cases(500)
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let damage = prop::collection::vec((0..800_usize, any::<u8>()), 0..6);
    let check = |damage: Vec<(usize, u8)>| {
        let mut bytes = program.clone();
        damage.iter().for_each(|&(place, byte)| bytes[place] = byte);
        let patch = Elf::parse(&bytes).and_then(|elf| {
            elf.needs()?;
            elf.redirect("/l", &["/a".into(), "/b".into()], &["libx".into()])
        });
        if damage.is_empty() {
            let patch = patch.unwrap();
            bytes.splice(..patch.header.len(), patch.header);
            bytes.resize(patch.offset as usize, 0);
            bytes.extend(patch.tail);
            let needs = Elf::parse(&bytes).unwrap().needs().unwrap();
            prop_assert_eq!(needs.loader.unwrap(), "/l");
            prop_assert_eq!(
                [needs.folders, needs.libraries].concat(),
                ["/a", "/b", "libx"]
            );
        }
        Ok(())
    };
    runner.run(&damage, check).unwrap();
}
