//! What only the engines have.

use super::*;
use crate::support::registry::closed_port;
use crate::support::{Session, eventually};

on_each_backend!(engines:
    an_image_in_files_runs_and_one_that_the_engine_lost_comes_back,
    the_engine_pulls_through_a_mirror_and_follows_a_tag,
    an_images_symlink_cannot_move_a_mask,
);

#[test]
fn auto_turns_to_podman_where_mounts_are_refused() {
    let on = On::new("podman");
    // This also has podman make its namespaces, which it cannot under a filter.
    on.ok("probe");
    on.write("in", "input");
    let script = "boks --backend auto probe copy-stdin then stat /run/podman-init <in";
    let scene = format!(
        "refuse-call {} {} then exec",
        libc::SYS_mount_setattr,
        libc::EACCES
    );
    assert!(
        on.after(&scene, &on.sh(script))
            .run()
            .ok()
            .starts_with("input")
    );
    on.sh(script).run().fails(1, &[ABSENT]);
}

#[test]
fn podman_works_through_its_service_as_on_a_mac() {
    let on = On::new("podman");
    let socket = on.home.join("podman.sock");
    let address = format!("unix://{}", socket.display());
    on.ok("probe");
    on.write("file", "content");
    on.write(".env", "canary");
    let run = |line| on.line(line).env("CONTAINER_HOST", &address).feed("input");
    run("probe").fails(
        125,
        &["cannot reach podman's service", "podman machine start"],
    );

    let _service =
        Session::piped(on.sh(&format!("exec podman system service --time=60 {address}")));
    eventually("the service listens", || socket.exists().then_some(()));
    let steps =
        "--env A=b probe copy-stdin then cat file then cat .env then getenv A then write file x";
    assert_eq!(run(steps).fails(1, &[READ_ONLY]).stdout, "inputcontentb\n");
}

fn the_engine_pulls_through_a_mirror_and_follows_a_tag(on: &On) {
    let name = format!("moving-{}:1", on.backend);
    let publish = |content: &str| {
        let image = Image::probe().layer(Layer::new().file("version", content));
        real::push(&image.layout(on, content), &name, &[])
    };
    let mirrored = publish("first");
    // Nothing listens at the registry itself.
    let (mirror, upstream) = (real::reference(""), closed_port());
    on.configure(&format!(
        "t = {{ image = '{upstream}/{name}', command = 'probe' }}\n[registries.'{upstream}']\nmirrors = ['{mirror}']"
    ));
    on.line("--offline t").run().fails(125, &["--offline"]);
    assert_eq!(on.ok("t cat /version"), "first");
    assert_ne!(on.ask_engine(&format!("images --quiet {mirrored}")), "");
    publish("second");
    assert_eq!(on.ok("t cat /version"), "first");
    on.ok("--update t");
    assert_eq!(on.ok("t cat /version"), "second");
    let missing = format!("--image {} probe", real::reference("missing:1"));
    on.line(&missing)
        .run()
        .fails(125, &["cannot pull", " says: "]);
}

fn an_images_symlink_cannot_move_a_mask(on: &On) {
    let top = on.work.iter().nth(1).unwrap().to_str().unwrap();
    let link = Layer::new()
        .file("elsewhere/file", "")
        .symlink(top, "elsewhere");
    let image = Image::probe().layer(link).layout(on, "linked");
    on.write("file", "content");
    assert_eq!(on.ok(&format!("--image {image} probe cat file")), "content");
    on.write(".env", "canary");
    let outcome = on.line(&format!("--image {image} probe cat .env")).run();
    outcome.fails(125, &["the image has a symlink"]);
}

fn an_image_in_files_runs_and_one_that_the_engine_lost_comes_back(on: &On) {
    let store = on.mkdir("../own-store");
    let image = Image::probe().layer(Layer::new().file("mark", on.root().to_str().unwrap()));
    let layout = image.layout(on, "local");
    let run = |line: &str| on.line(line).env("BOKS_CACHE_DIR", &store).run().ok();
    let name = || {
        let mut records = store.join("engines").join(on.backend).read_dir().unwrap();
        format!(
            "localhost/{}",
            records.next().unwrap().unwrap().file_name().display()
        )
    };
    let read_mark = format!("--image {layout} probe cat /mark");
    assert_eq!(run(&read_mark), on.root().to_str().unwrap());
    on.ask_engine(&format!("rmi {}", name()));
    assert_eq!(run(&read_mark), on.root().to_str().unwrap());

    let listing = format!("images --quiet {}", name());
    run("--clean");
    assert_ne!(on.ask_engine(&listing), "");
    run("--prune 0s");
    assert_eq!(on.ask_engine(&listing), "");
}
