//! The store on file systems that are full, limited or failing.

use super::*;
use crate::support::oci::{Image, Layer};

/// Layer N holds `/N`, of `size` bytes.
fn layered(count: usize, size: usize) -> Image {
    let layer = |n: usize| Layer::new().file(&n.to_string(), "x".repeat(size));
    (0..count).map(layer).fold(Image::probe(), Image::layer)
}

/// Runs `script` where it can mount, with the store in `disk`.
fn with_own_mounts(fixture: &Fixture, script: &str) -> Command {
    let mut command = fixture.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", script]);
    command.env("BOKS_CACHE_DIR", fixture.mkdir(fixture.home.join("disk")));
    command
}

/// Runs boks under strace with `options`, and logs to `trace`.
fn traced(fixture: &Fixture, options: &[&str], args: &[&str]) -> Command {
    let mut command = fixture.command("strace");
    command
        .args(["-f", "-qq", "-y", "-o", "trace"])
        .args(options);
    command.arg("boks").args(args);
    command
}

#[test]
fn a_disk_that_fills_at_any_point_is_named_and_recovered_from() {
    let fixture = Fixture::new();
    let image = layered(3, 100_000).layout(&fixture, "image");
    // Each round has a little more room, in bytes or in files, until the pull succeeds.
    for (limit, step) in [("size", 40_960), ("nr_inodes", 1)] {
        let script = format!(
            "room=0
             while room=$((room + {step})); mount -t tmpfs -o {limit}=$room none ~/disk
                 ! boks -q --pull --image {image} 2>error
             do
                 grep -q 'No space left' error && grep -q 'hint: free some space' error ||
                     {{ cat error >&2; exit 1; }}
                 mount --options-mode ignore -o remount,size=100m,nr_inodes=1000 ~/disk
                 boks -q --image {image} probe cat /0 then cat /1 then cat /2 | wc -c
                 umount ~/disk
             done"
        );
        let sizes = with_own_mounts(&fixture, &script).run().ok();
        let is_whole = |size| size == "300000";
        assert!(
            sizes.lines().count() > 10 && sizes.lines().all(is_whole),
            "{sizes}"
        );
    }
}

#[test]
fn pruning_works_on_a_full_disk() {
    let fixture = Fixture::new();
    let image = layered(1, 1).layout(&fixture, "image");
    let script = format!(
        "mount -t tmpfs -o size=8m none ~/disk
         boks --pull --image {image}
         cat /dev/zero >~/disk/filler || true
         boks --prune 0s
         find ~/disk/v1 -mindepth 2"
    );
    assert_eq!(with_own_mounts(&fixture, &script).run().ok(), "");
}

#[test]
fn a_tall_image_runs_from_a_store_on_overlayfs() {
    let fixture = Fixture::new();
    let image = layered(130, 1).layout(&fixture, "image");
    let script = format!(
        "mkdir ~/layers; mount -t tmpfs none ~/layers; cd ~/layers; mkdir lower upper work
         mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work none ~/disk
         cd ~/project
         boks --image {image} probe cat /0 then cat /129
         boks --prune 0s
         find ~/disk/v1 -mindepth 2"
    );
    assert_eq!(with_own_mounts(&fixture, &script).run().ok(), "xx");
}

#[test]
fn neither_attributes_nor_owners_are_needed() {
    let fixture = Fixture::new();
    let attribute = Layer::new().pax(&[("SCHILY.xattr.user.a", b"b")]);
    let image = Image::probe().layer(attribute.file("file", "read"));
    let image = image.layout(&fixture, "image");
    let options = ["-e", "inject=/xattr|chown:error=EOPNOTSUPP"];
    let mut run = traced(
        &fixture,
        &options,
        &["--image", &image, "probe", "cat", "/file"],
    );
    assert_eq!(run.run().ok(), "read");
}

/// This order is what makes a power cut harmless.
#[test]
fn nothing_gets_its_name_before_it_is_on_the_disk() {
    let fixture = Fixture::new();
    let image = layered(2, 1).layout(&fixture, "image");
    let pull = ["--pull", "--image", &image];
    let mut failing = traced(&fixture, &["-e", "inject=syncfs:error=EIO"], &pull);
    failing.run().fails(125, &["Input/output error"]);
    let mut find = fixture.command("find");
    find.arg(fixture.store()).args(["-mindepth", "3"]);
    assert_eq!(find.run().ok(), "");

    let calls = [
        "-e",
        "trace=/sync|rename|write|link|mkdir",
        "-e",
        "status=successful",
    ];
    traced(&fixture, &calls, &pull).run().ok();
    let trace = fixture.read("trace");
    let renamed = trace.lines().filter(|line| line.contains(" rename"));
    let drafts: Vec<_> = renamed.filter_map(|line| line.split('"').nth(1)).collect();
    assert_eq!(drafts.len(), 5, "three layers, the image and its name");
    for draft in drafts {
        // Linking a layer's files into the root does not change the layer.
        let is_change = |line: &&str| line.contains(draft) && !line.contains(" linkat(");
        let mut last = trace.lines().rev().filter(is_change).skip(1);
        assert!(last.next().unwrap().contains("sync"), "{draft} in {trace}");
    }
}
