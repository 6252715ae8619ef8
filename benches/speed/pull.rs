//! Cold pull to first output from `docker-registry` on loopback, beside podman.
//!
//! The images hold copies of a real Debian root: two, in 1 layer and in 20; and for the scaling
//! rows two and twenty.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use flate2::read::MultiGzDecoder;

use crate::support::registry::podman::Podman;
use crate::support::registry::real;
use crate::support::{Fixture, Run};
use crate::timing::{median, medians};

const ROUNDS: usize = 5;
const COMMAND: [&str; 2] = ["/usr/bin/echo", "ready"];

pub fn report() {
    let fixture = Fixture::new();
    let podman = Podman::beside(&fixture);
    let root = debian_root();
    println!(
        "Cold pull to first output: medians of {ROUNDS}, in turn with {}",
        podman.version()
    );

    for layers in [1, 20] {
        let (image, size) = push(&fixture, &root, 2, layers);
        let round = |_| {
            let ours = boks(&fixture, &image);
            podman.remove_images();
            (ours, time_to_output(podman.run(&image, &COMMAND)))
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let ((seconds, memory), theirs) = (summary(&ours), median(theirs));
        println!(
            "  {layers:2} layers, {size}: boks {seconds:.2} s in {memory:.0} MiB, \
             podman {theirs:.2} s, {:.2} times as long",
            theirs / seconds
        );
    }

    let [small, large] = [2, 20].map(|copies| {
        let (image, size) = push(&fixture, &root, copies, 1);
        let runs: Vec<_> = (0..3).map(|_| boks(&fixture, &image)).collect();
        let (seconds, memory) = summary(&runs);
        let start = || {
            fixture.become_owner();
            medians(
                100,
                [&|| fixture.boks(["--image", &image, "/usr/bin/true"])],
            )
        };
        let [warm] = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        println!(
            "   1 layers, {size}: boks {seconds:.2} s in {memory:.0} MiB; a warm start {warm:.2} ms"
        );
        (seconds, memory)
    });
    println!(
        "  ten times the size: {:.1} times the time, {:.2} times the memory",
        large.0 / small.0,
        large.1 / small.1
    );
}

/// Seconds, and the peak resident memory in MiB.
fn boks(fixture: &Fixture, image: &str) -> (f64, f64) {
    fixture.boks(["--prune", "0s"]).run().ok();
    let mut command = fixture.command("time");
    command
        .args(["-f", "%M", "-o", "peak", "boks", "-q", "--image", image])
        .args(COMMAND);
    let seconds = time_to_output(command);
    (
        seconds,
        fixture.read("peak").trim().parse::<f64>().unwrap() / 1024.0,
    )
}

fn time_to_output(mut command: Command) -> f64 {
    // Nobody pays for what the last run left unwritten.
    rustix::fs::sync();
    let start = Instant::now();
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut line)
        .unwrap();
    let seconds = start.elapsed().as_secs_f64();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && line == "ready\n",
        "{command:?}: {output:?}"
    );
    seconds
}

/// The median time and the highest peak.
fn summary(runs: &[(f64, f64)]) -> (f64, f64) {
    let (times, peaks): (Vec<_>, Vec<_>) = runs.iter().copied().unzip();
    (median(times), peaks.into_iter().fold(0.0, f64::max))
}

/// The tar of the image's one layer, which is its largest blob.
fn debian_root() -> Vec<u8> {
    let blobs = fs::read_dir(real::layout("debian").join("blobs/sha256"));
    let blobs = blobs
        .expect("this runs through `tests/real bench`")
        .flatten();
    let layer = blobs
        .max_by_key(|blob| blob.metadata().unwrap().len())
        .unwrap();
    let mut tar = Vec::new();
    MultiGzDecoder::new(File::open(layer.path()).unwrap())
        .read_to_end(&mut tar)
        .unwrap();
    tar
}

/// Pushes `copies` of `root` as `layers` layers of equal size. Gives the reference and the size.
fn push(fixture: &Fixture, root: &[u8], copies: usize, layers: usize) -> (String, String) {
    let folder = tempfile::TempDir::new_in(fixture.root()).unwrap();
    let tar_of = |layer: usize| folder.path().join(format!("{layer}.tar"));
    let create = |layer| tar::Builder::new(File::create(tar_of(layer)).unwrap());
    let mut tars: Vec<_> = (0..layers).map(create).collect();
    let (total, mut entries) = (root.len() * copies, 0);
    for copy in 0..copies {
        let prefix = if copy == 0 {
            ".".into()
        } else {
            format!("copy{copy}")
        };
        for entry in tar::Archive::new(root).entries().unwrap() {
            let mut entry = entry.unwrap();
            let position = copy * root.len() + entry.raw_header_position() as usize;
            let tar = &mut tars[position * layers / total];
            let path = Path::new(&prefix).join(entry.path().unwrap());
            let mut header = entry.header().clone();
            match entry.link_name().unwrap() {
                // podman can neither make devices nor link across layers.
                _ if header.entry_type().is_character_special() => continue,
                Some(_) if header.entry_type().is_hard_link() => continue,
                Some(target) => tar.append_link(&mut header, path, target),
                None => tar.append_data(&mut header, path, &mut entry),
            }
            .unwrap();
            entries += 1;
        }
    }
    drop(tars);

    let layout = folder.path().join("layout").display().to_string();
    let image = format!("{layout}:latest");
    let umoci = |args: &[&str]| Command::new("umoci").args(args).run().ok();
    umoci(&["init", "--layout", &layout]);
    umoci(&["new", "--image", &image]);
    for layer in 0..layers {
        umoci(&[
            "raw",
            "add-layer",
            "--image",
            &image,
            tar_of(layer).to_str().unwrap(),
        ]);
    }
    let name = format!("bench:{copies}-in-{layers}");
    let size = format!("{} MB, {entries} entries", total / 1_000_000);
    (real::push(&format!("oci:{image}"), &name, &[]), size)
}
