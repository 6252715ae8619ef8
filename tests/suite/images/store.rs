//! The store under sharing, races, kills, damage and pruning.

use std::os::unix::fs::MetadataExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant, SystemTime};

use super::*;
use crate::support::eventually;
use crate::support::oci::{self, walk};
use crate::support::registry::{Body, Registry};

fn spawn(mut command: Command) -> Child {
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn fetches(registry: &Registry, blob: &[u8]) -> usize {
    let digest = oci::digest(blob);
    let requests = registry.take_requests();
    requests
        .iter()
        .filter(|request| request.path.ends_with(&digest))
        .count()
}

/// Four layers of many small files.
fn many_files() -> Image {
    let layer = |layer: usize| {
        let add =
            |tar: Layer, n: usize| tar.file(&format!("d{}/f{layer}-{n}", n % 5), noise(100 * n));
        (0..30).fold(Layer::new(), add)
    };
    (0..4).map(layer).fold(Image::scratch(), Image::layer)
}

fn contents(root: &Path) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let read = |path: PathBuf| (path.clone(), fs::read(root.join(path)).ok());
    walk(root).into_keys().map(read).collect()
}

#[test]
fn a_shared_layer_is_fetched_and_stored_once() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let roots = ["a", "b"].map(|name| {
        let image = tiny("shared").layer(Layer::new().file(name, ""));
        fixture.pull(&registry.push(&format!("{name}:1"), &image))
    });
    assert_eq!(fetches(&registry, &tiny("shared").layers[0]), 1);
    let [a, b] = roots.map(|root| root.join("version").metadata().unwrap().ino());
    assert_eq!((a, entries(&fixture, "layers").len()), (b, 3));
}

#[test]
fn sixteen_parallel_first_runs_pull_once_and_all_succeed() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    // Two images that share a layer, each under two tags.
    let start = |n: usize| {
        let reference = registry.push(&format!("tool:{}", n % 4), &runnable(&(n % 2).to_string()));
        version_command(&fixture, &reference)
    };
    let commands: Vec<_> = (0..16).map(start).collect();
    let runs: Vec<_> = commands.into_iter().map(spawn).collect();
    for (n, run) in runs.into_iter().enumerate() {
        let output = run.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stdout == (n % 2).to_string().as_bytes(),
            "{output:?}"
        );
    }
    // Four manifests, two configs and three layers.
    assert_eq!(registry.take_requests().len(), 9);
    assert_eq!(
        [entries(&fixture, "drafts"), entries(&fixture, "locks")],
        [[""; 0]; 2]
    );
}

#[test]
fn a_hundred_kills_never_leave_a_wrong_image() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let reference = registry.push("tool:1", &many_files());
    let no_roots = [("SSL_CERT_FILE", "/dev/null")];
    let timed_pull = || {
        let start = Instant::now();
        fixture.pull_command(&reference).envs(no_roots).run().ok();
        start.elapsed()
    };
    let whole_pull = timed_pull();
    let expected = contents(&fixture.stored_root(&reference));
    let (mut kills, mut span) = (0, whole_pull);
    for (round, moment) in noise(2000).into_iter().enumerate() {
        // Every fourth kill hits a prune instead.
        let mut victim = fixture.boks(["--prune", "0s"]);
        if round % 4 != 3 {
            victim.run().ok();
            victim = fixture.pull_command(&reference);
        }
        victim.envs(no_roots);
        let mut victim = spawn(victim);
        std::thread::sleep(span * u32::from(moment) / if round % 4 == 3 { 1024 } else { 255 });
        victim.kill().unwrap();
        match victim.wait().unwrap().code() {
            None => kills += 1,
            Some(_) => span = span * 9 / 10,
        }
        timed_pull();
        assert!(
            contents(&fixture.stored_root(&reference)) == expected,
            "round {round}"
        );
        if kills == 100 {
            break;
        }
    }
    assert_eq!(kills, 100);
    fixture.boks(["--prune", "0s"]).run().ok();
    let left = walk(&fixture.store().join("v1"));
    assert!(left.keys().all(|path| path.iter().count() == 1), "{left:?}");
}

#[test]
fn a_waiter_says_so_and_takes_over_from_a_puller_that_is_killed() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let reference = registry.push("tool:1", &many_files());
    registry.intercept(|_, answer| answer.delivered(Body::StalledAt(2000)));
    let mut first = spawn(fixture.pull_command(&reference));
    eventually("the image and its layers are drafted", || {
        (entries(&fixture, "drafts").len() == 5).then_some(())
    });
    let second = spawn(fixture.sh(&format!("boks --pull --image {reference} 2>log")));
    eventually("the second pull waits", || {
        fs::read_to_string(fixture.work.join("log"))
            .ok()?
            .find("waiting for")
    });
    registry.intercept(|_, answer| answer);
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(second.wait_with_output().unwrap().status.success());
    assert_eq!(entries(&fixture, "drafts"), [""; 0]);
}

#[test]
fn the_store_can_be_moved_or_lose_any_part() {
    let (fixture, registry, image) = (Fixture::new(), Registry::start(), runnable("1"));
    let reference = registry.push("tool:1", &image);
    fixture.pull(&reference);
    registry.take_requests();
    let moved = fixture.home.join("moved");
    fs::rename(fixture.store(), &moved).unwrap();
    assert_eq!(
        version_command(&fixture, &reference)
            .env("BOKS_CACHE_DIR", &moved)
            .run()
            .ok(),
        "1"
    );
    assert!(registry.take_requests().is_empty());
    assert!(
        text(&moved, "CACHEDIR.TAG").starts_with("Signature: 8a477f597d28d172789f06886806bc55")
    );

    fixture.pull(&reference);
    for damage in [
        "rm -r names",
        "rm -r images/*/root",
        "rm -r images/*/record layers/*/files",
        "truncate -s 3 names/* images/*/record layers/*/record",
        "rm -r ../../boks",
    ] {
        fixture
            .sh(damage)
            .current_dir(fixture.store().join("v1"))
            .run()
            .ok();
        assert_eq!(
            version_command(&fixture, &reference).run().ok(),
            "1",
            "{damage}"
        );
    }
}

#[test]
fn a_store_that_cannot_be_written_is_named() {
    let fixture = Fixture::new();
    let mut command = fixture.pull_command(&tiny("1").layout(&fixture, "image"));
    let outcome = command.env("BOKS_CACHE_DIR", "/proc/boks").run();
    outcome.fails(
        125,
        &["cannot write to the store at /proc/boks", "BOKS_CACHE_DIR"],
    );
}

#[test]
fn pruning_spares_a_running_tool() {
    let fixture = Fixture::new();
    let reference = runnable("1").layout(&fixture, "image");
    let mut command = fixture.boks(["-q", "--image", &reference, "probe", "args", "up", "then"]);
    command
        .args(["copy-stdin", "then", "cat", "/version"])
        .stdin(Stdio::piped());
    let mut tool = spawn(command);
    std::io::Read::read_exact(tool.stdout.as_mut().unwrap(), &mut [0; 3]).unwrap();
    let outcome = fixture.boks(["--prune", "0s"]).run();
    assert!(outcome.stderr.contains("in use, so kept"), "{outcome:?}");
    fixture.boks(["--clean"]).run().ok();
    assert_eq!(entries(&fixture, "layers").len(), 2);
    assert_eq!(tool.wait_with_output().unwrap().stdout, b"1");

    fixture.boks(["--prune", "0s"]).run().ok();
    for folder in ["images", "layers", "names"] {
        assert_eq!(entries(&fixture, folder), [""; 0]);
    }
}

#[test]
fn pruning_goes_by_last_use_and_keeps_what_is_shared() {
    let (fixture, registry) = (Fixture::new(), Registry::start());
    let [used, unused] =
        ["used", "unused"].map(|name| registry.push(&format!("{name}:1"), &runnable(name)));
    fixture.pull(&used);
    fixture.pull(&unused);
    let cache = fixture.write(fixture.store().join("caches/old/read-only/file"), "");
    fixture
        .command("chmod")
        .arg("0")
        .arg(cache.parent().unwrap())
        .run()
        .ok();
    let memo = fixture.write(fixture.store().join("memo/old"), "");
    let long_ago = SystemTime::now() - Duration::from_secs(31 * 24 * 60 * 60);
    let records = walk(&fixture.store())
        .into_keys()
        .filter(|path| path.ends_with("record"));
    for path in records.chain(["caches/old".into(), memo.clone()]) {
        fs::File::open(fixture.store().join(path))
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
    }
    fixture.mkdir(fixture.store().join("caches/recent"));
    version_command(&fixture, &used).run().ok();

    fixture.boks(["--prune", "40d"]).run().ok();
    assert_eq!(entries(&fixture, "images").len(), 2);
    let outcome = fixture.boks(["--prune"]).run();
    assert!(
        outcome.stderr.contains(&format!("removed: {unused}")),
        "{outcome:?}"
    );
    assert_eq!(
        [
            entries(&fixture, "images").len(),
            entries(&fixture, "layers").len()
        ],
        [1, 2]
    );
    assert_eq!(names(&fixture.store().join("caches")), ["recent"]);
    assert!(!memo.exists());
    registry.take_requests();
    assert_eq!(version_command(&fixture, &used).run().ok(), "used");
    assert!(registry.take_requests().is_empty());
}
