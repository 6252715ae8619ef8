//! What a stack of layers becomes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tar::EntryType;

use super::*;
use crate::support::oci::{MOUNT_POINTS, MTIME, walk};

fn meta(root: &Path, path: &str) -> fs::Metadata {
    root.join(path).symlink_metadata().unwrap()
}

fn mode(root: &Path, path: &str) -> u32 {
    meta(root, path).mode() & 0o7777
}

#[test]
fn no_entry_reaches_outside_the_root() {
    let fixture = Fixture::new();
    let canary = fixture.write(fixture.root().join("outside/canary"), "intact");
    fs::set_permissions(&canary, fs::Permissions::from_mode(0o600)).unwrap();
    let outside = canary.parent().unwrap();
    let before = format!("{:?}", (outside.metadata().unwrap().mode(), walk(outside)));
    let (folder, file) = (outside.to_str().unwrap(), canary.to_str().unwrap());
    let climb = format!("{}{folder}", "../".repeat(20));

    let confined = [
        Layer::new().file(file, "absolute"),
        Layer::new()
            .symlink("a", folder)
            .file("a/canary", "through a link"),
        Layer::new()
            .symlink("a", &climb)
            .file("a/canary", "through a climbing link"),
        Layer::new()
            .symlink("a", folder)
            .entry(EntryType::Directory, "a", 0o777, ""),
        Layer::new()
            .symlink("a", file)
            .entry(EntryType::Regular, "a", 0o777, "over a link"),
        Layer::new()
            .symlink("a", file)
            .hard_link("b", "a")
            .file("b", "over a linked link"),
        Layer::new().symlink("etc", folder).symlink("var", folder),
    ];
    for layer in confined {
        unpack(&fixture, [layer]);
    }
    let removals = Layer::new()
        .file("a/.wh.canary", "")
        .file("a/.wh..wh..opq", "");
    unpack(&fixture, [Layer::new().symlink("a", folder), removals]);

    let refused = [
        (
            Layer::new().file(&format!("{climb}/canary"), ""),
            "out of the image",
        ),
        (
            Layer::new().hard_link("a", &format!("{climb}/canary")),
            "out of the image",
        ),
        (Layer::new().hard_link("a", file), "leads to no file"),
        (
            Layer::new().symlink("a", folder).hard_link("b", "a/canary"),
            "leads to no file",
        ),
        (
            Layer::new().symlink("/.", folder).file("canary", ""),
            "must be a folder",
        ),
        (
            Layer::new().symlink("a", "a").file("a/b", ""),
            "symbolic links",
        ),
    ];
    for (layer, cause) in refused {
        refuse(
            &fixture,
            &Image::scratch().layer(layer).layout(&fixture, "bad"),
            &[cause],
        );
    }
    assert_eq!(
        format!("{:?}", (outside.metadata().unwrap().mode(), walk(outside))),
        before
    );
    assert_eq!(
        (
            fixture.read(&canary).as_str(),
            meta(outside, "canary").nlink()
        ),
        ("intact", 1)
    );
}

#[test]
fn whiteouts_affect_lower_layers_only() {
    let fixture = Fixture::new();
    let lower = Layer::new()
        .file("opaque/old", "")
        .file("opaque/sub/old", "")
        .file("gone/deep/file", "")
        .file("target/kept", "")
        .symlink("link", "target")
        .file("again", "old");
    let upper = Layer::new()
        .file("opaque/sub/new", "")
        .file("opaque/.wh..wh..opq", "")
        .file("again", "new")
        .file(".wh.again", "")
        .file(".wh.gone", "")
        .file(".wh.link", "")
        .file("never/.wh.there", "");
    let root = unpack(&fixture, [lower, upper]);
    assert_eq!(names(&root.join("opaque")), ["sub"]);
    assert_eq!(names(&root.join("opaque/sub")), ["new"]);
    assert_eq!(names(&root.join("target")), ["kept"]);
    assert_eq!(text(&root, "again"), "new");
    for absent in ["gone", "link", "never", ".wh.gone"] {
        assert!(!names(&root).contains(&absent.into()), "{absent}");
    }
    for name in ["a/.wh.", "a/.wh..", "a/.wh..."] {
        let image = Image::scratch().layer(Layer::new().file(name, ""));
        refuse(&fixture, &image.layout(&fixture, "bad"), &["names no file"]);
    }
}

#[test]
fn replacing_a_name_leaves_its_other_names_and_other_images_alone() {
    let fixture = Fixture::new();
    let lower = || {
        Layer::new()
            .file("busybox", "applets")
            .symlink("ls", "busybox")
            .hard_link("changed", "busybox")
            .hard_link("deleted", "busybox")
            .hard_link("busybox", "busybox")
            .file("relinked", "old")
            .file("folder/inner", "")
            .file("file", "")
    };
    let upper = Layer::new()
        .file("ls", "real ls")
        .file("changed", "new")
        .file(".wh.deleted", "")
        .hard_link("relinked", "busybox")
        .file("folder", "now a file")
        .dir("file");
    let base = unpack(&fixture, [lower()]);
    let root = unpack(&fixture, [lower(), upper]);
    let contents = ["busybox", "ls", "changed", "folder"].map(|name| text(&root, name));
    assert_eq!(contents, ["applets", "real ls", "new", "now a file"]);
    assert_eq!(meta(&root, "relinked").ino(), meta(&root, "busybox").ino());
    assert!(meta(&root, "file").is_dir() && !root.join("deleted").exists());
    assert_eq!(
        [text(&base, "changed"), text(&base, "relinked")],
        ["applets", "old"]
    );
}

#[test]
fn a_symlinked_parent_is_followed_unless_the_layer_lists_it() {
    let fixture = Fixture::new();
    let lower = || {
        let folder = Layer::new().entry(EntryType::Directory, "usr/lib", 0o750, "");
        folder.file("usr/lib/old", "old").symlink("lib", "/usr/lib")
    };
    let implied = Layer::new()
        .file("lib/new", "")
        .hard_link("omitted/parent/link", "lib/old");
    let root = unpack(&fixture, [lower(), implied]);
    assert_eq!(names(&root.join("usr/lib")), ["new", "old"]);
    assert_eq!(text(&root, "omitted/parent/link"), "old");
    assert_eq!(
        [mode(&root, "usr/lib"), mode(&root, "omitted")],
        [0o750, 0o755]
    );

    let listed = Layer::new()
        .dir("lib")
        .file("lib/.wh..wh..opq", "")
        .file("lib/new", "");
    let root = unpack(&fixture, [lower(), listed]);
    assert!(meta(&root, "lib").is_dir());
    assert_eq!(
        [names(&root.join("lib")), names(&root.join("usr/lib"))],
        [["new"], ["old"]]
    );
}

#[test]
fn closed_modes_and_the_umask_stop_neither_later_layers_nor_deletion() {
    let fixture = Fixture::new();
    let lower = Layer::new()
        .entry(EntryType::Directory, "closed", 0o555, "")
        .entry(EntryType::Regular, "closed/shadow", 0, "old")
        .entry(EntryType::Regular, "closed/secret", 0, "kept");
    let upper = Layer::new()
        .executable("closed/shadow", "new")
        .file("implied/file", "");
    let reference = Image::scratch()
        .layer(lower)
        .layer(upper)
        .layout(&fixture, "image");
    fixture
        .sh(&format!("umask 077; boks --pull --image {reference}"))
        .run()
        .ok();
    let root = fixture.stored_root(&reference);
    let paths = [
        "closed",
        "closed/shadow",
        "closed/secret",
        "implied",
        "implied/file",
    ];
    assert_eq!(
        paths.map(|path| mode(&root, path)),
        [0o755, 0o755, 0o400, 0o755, 0o644]
    );
    assert_eq!(text(&root, "closed/shadow"), "new");
    fixture
        .command("rm")
        .arg("-r")
        .arg(fixture.store())
        .run()
        .ok();
}

#[test]
fn nothing_privileged_is_unpacked() {
    let fixture = Fixture::new();
    let layer = Layer::new()
        .pax(&[
            ("SCHILY.xattr.security.capability", b"\x01\n\0\x02"),
            ("SCHILY.xattr.user.overlay.opaque", b"y"),
        ])
        .entry(EntryType::Regular, "sudo", 0o6755, "content")
        .entry(EntryType::Directory, "mail", 0o3775, "")
        .entry(EntryType::Char, "null", 0o666, "")
        .entry(EntryType::Block, "disk", 0o666, "")
        .entry(EntryType::Fifo, "fifo", 0o666, "");
    let root = unpack(&fixture, [layer]);
    assert_eq!([mode(&root, "sudo"), mode(&root, "mail")], [0o755, 0o1775]);
    for special in ["null", "disk", "fifo"] {
        assert!(meta(&root, special).is_file(), "{special}");
    }
    let overlay = rustix::fs::getxattr(root.join("sudo"), "user.overlay.opaque", &mut [0; 8]);
    assert!(overlay.is_err());
    let owner = meta(&fixture.home, "");
    for (path, meta) in walk(&root) {
        assert_eq!(
            (meta.uid(), meta.gid()),
            (owner.uid(), owner.gid()),
            "{path:?}"
        );
    }
    assert_eq!(
        [mode(&fixture.store(), ""), mode(&fixture.store(), "v1")],
        [0o700; 2]
    );
}

#[test]
fn times_and_long_names_are_kept() {
    let fixture = Fixture::new();
    let long = format!("{0}/{0}", "n".repeat(255));
    let lower = Layer::new()
        .dir("folder")
        .pax(&[("mtime", b"1600000000.25"), ("path", "folder/é".as_bytes())])
        .file("short", "")
        .file(&long, "long")
        .symlink("link", &long);
    let root = unpack(&fixture, [lower, Layer::new().file("folder/later", "")]);
    assert_eq!(text(&root, "link"), "long");
    for path in ["folder", "link", &long] {
        assert_eq!(meta(&root, path).mtime(), MTIME as i64, "{path}");
    }
    let exact = meta(&root, "folder/é");
    assert_eq!(
        (exact.mtime(), exact.mtime_nsec()),
        (1_600_000_000, 250_000_000)
    );
}

#[test]
fn mount_points_are_added_only_where_the_name_is_free() {
    let fixture = Fixture::new();
    let added: Vec<_> = walk(&unpack(&fixture, [])).into_keys().collect();
    assert_eq!(added, MOUNT_POINTS.map(PathBuf::from));

    let own = Layer::new()
        .file("etc/hosts", "own")
        .dir("real")
        .symlink("var", "real");
    let root = unpack(&fixture, [own.symlink("etc/passwd", "/nowhere")]);
    assert_eq!(text(&root, "etc/hosts"), "own");
    assert!(meta(&root, "etc/passwd").is_symlink() && !root.join("nowhere").exists());
    assert_eq!(names(&root.join("real")), [""; 0]);
}

#[test]
fn the_most_layers_stack_in_order_even_when_some_repeat() {
    let fixture = Fixture::new();
    let layer = |n: usize| {
        Layer::new()
            .file("top", n.to_string())
            .file(&format!("seen/{n}"), "")
    };
    let image = (0..256)
        .map(|n| layer(n % 130))
        .fold(Image::scratch(), Image::layer);
    let reference = image.layout(&fixture, "image");
    let outcome = fixture
        .sh(&format!("ulimit -n 1024; boks --pull --image {reference}"))
        .run();
    assert!(
        outcome.status.success() && !outcome.stderr.contains("waiting"),
        "{outcome:?}"
    );
    let root = fixture.stored_root(&reference);
    assert_eq!(
        (&*text(&root, "top"), names(&root.join("seen")).len()),
        ("125", 130)
    );
}
