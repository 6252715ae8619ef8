//! Real images unpack to what `umoci unpack --rootless` makes of them, but for the differences
//! that `docs/images.md` lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::*;
use crate::support::oci::{MOUNT_POINTS, digest, walk};
use crate::support::registry::real;

/// One line for each path, with all that should be the same.
fn describe(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut first_names = BTreeMap::new();
    let line = |(path, meta): (PathBuf, fs::Metadata)| {
        let first_name = first_names.entry(meta.ino()).or_insert(path.clone());
        let (content, mode) = match fs::read_link(root.join(&path)) {
            Ok(target) => (format!("link to {target:?}"), 0),
            Err(_) if meta.is_dir() => ("folder".into(), meta.mode() & 0o1777 | 0o700),
            Err(_) if meta.is_file() => {
                let content = digest(&fs::read(root.join(&path)).unwrap());
                (content, meta.mode() & 0o777 | 0o400)
            }
            Err(_) => (digest(b""), meta.mode() & 0o777 | 0o400),
        };
        let line = format!("{content}, {mode:o}, {}, as {first_name:?}", meta.mtime());
        (path, line)
    };
    walk(root).into_iter().map(line).collect()
}

/// What umoci makes of a layout in the work directory.
fn by_umoci(fixture: &Fixture, layout: &str) -> BTreeMap<PathBuf, String> {
    fixture.own(&fixture.work.join(layout));
    let script = format!("umoci unpack --rootless --image {layout}:latest bundle");
    fixture.sh(&script).run().ok();
    describe(&fixture.work.join("bundle/rootfs"))
}

#[track_caller]
fn assert_same(fixture: &Fixture, reference: &str, expected: &BTreeMap<PathBuf, String>) {
    let found = describe(&fixture.pull(reference));
    let is_added = |path: &Path| {
        !expected.contains_key(path) && MOUNT_POINTS.contains(&path.to_str().unwrap())
    };
    let paths: BTreeSet<_> = found.keys().chain(expected.keys()).collect();
    let differences: Vec<_> = paths
        .into_iter()
        .map(|path| (path, found.get(path), expected.get(path)))
        .filter(|(path, ours, theirs)| ours != theirs && !is_added(path))
        .take(10)
        .collect();
    assert!(differences.is_empty(), "{reference}: {differences:#?}");
}

const CONTAINERFILE: &str = "\
FROM BASE
RUN dpkg --purge --force-all e2fsprogs logsave && rm -r /usr/share/perl5 /var/lib/apt \
 && mkdir /usr/share/perl5 && echo new >/usr/share/perl5/only
RUN mkdir -p /srv/a/b && echo one >/srv/a/b/file && ln /srv/a/b/file /srv/linked \
 && mkfifo /srv/fifo && cp /bin/true /srv/setuid && chmod 4711 /srv/setuid && chmod 555 /srv/a
RUN rm /srv/a/b/file /etc/motd && rmdir /srv/a/b /mnt && ln -s /etc /srv/a/b && mkdir /etc/motd \
 && echo file >/mnt && echo long >/lib/$(printf 'é%.0s' $(seq 120))
";

#[test]
fn what_buildah_builds_and_pushes() {
    let fixture = Fixture::new();
    let base = real::reference("debian:latest");
    fixture.write(
        "context/Containerfile",
        CONTAINERFILE.replace("BASE", &base),
    );
    let [as_docker, as_oci] = ["built:docker", "built:oci"].map(real::reference);
    let script = format!(
        "buildah='buildah --root {0}/storage --runroot {0}/run --storage-driver overlay'
         trap '$buildah rm --all; $buildah rmi --all --force' EXIT
         $buildah build --layers --isolation chroot --tls-verify=false -t built context
         $buildah push --tls-verify=false --format oci built docker://{as_oci}
         $buildah push --tls-verify=false --format v2s2 built docker://{as_docker}
         skopeo copy --src-tls-verify=false docker://{as_oci} oci:layout:latest",
        fixture.work.display()
    );
    prepare(&fixture.work, &script);
    let expected = by_umoci(&fixture, "layout");
    assert!(expected.len() > 3000 && expected.contains_key(Path::new("srv/linked")));
    for reference in [as_docker, as_oci] {
        assert_same(&fixture, &reference, &expected);
        let mut run = fixture.boks(["--image", &reference, "ls", "/usr/share/perl5"]);
        assert_eq!(run.run().ok(), "only\n");
    }
}

#[test]
fn what_gnu_tar_writes_in_every_form_that_skopeo_copies_it_to() {
    let fixture = Fixture::new();
    let script = "
        umoci init --layout layout
        umoci new --image layout:latest
        add() {
            mkdir -p tree/$1/$(printf 'long%.0s' {1..60})
            cp -a /usr/share/common-licenses tree/$1/long*
            ln tree/$1/long*/*/GPL-3 tree/$1/linked
            ln -s $(cd tree/$1; echo long*) tree/$1/symlink
            for hole in {1..30}; do
                echo $1 | dd of=tree/$1/sparse bs=64k seek=$hole conv=notrunc status=none
            done
            truncate -s 3M tree/$1/sparse
            tar -cf layer.tar -C tree \"${@:2}\" ./$1
            umoci raw add-layer --image layout:latest layer.tar
        }
        add plain --format=gnu
        for version in 0.0 0.1 1.0; do add pax$version --format=posix --sparse-version=$version; done
        skopeo copy oci:layout:latest oci-archive:oci.tar
        skopeo copy oci:layout:latest docker-archive:docker.tar:tool:1
        skopeo copy --dest-compress-format zstd docker-archive:docker.tar oci:zstd:latest
        skopeo copy --dest-compress-format zstd:chunked docker-archive:docker.tar oci:chunked:latest";
    prepare(&fixture.work, script);
    let expected = by_umoci(&fixture, "layout");
    assert!(expected.contains_key(Path::new("pax1.0/sparse")));
    fixture.own(&fixture.work);

    let at = |name: &str| fixture.work.join(name).display().to_string();
    let layouts = ["layout", "zstd", "chunked"].map(|name| (name, format!("oci:{}", at(name))));
    let pushed = layouts.map(|(name, layout)| real::push(&layout, &format!("{name}:1"), &[]));
    let local = [
        format!("oci:{}", at("layout")),
        format!("oci-archive:{}", at("oci.tar")),
        format!("docker-archive:{}", at("docker.tar")),
    ];
    for reference in pushed.iter().chain(&local) {
        assert_same(&fixture, reference, &expected);
        fixture.boks(["--prune", "0s"]).run().ok();
    }
}

/// umoci cannot read this kind of entry, so the original is the measure.
#[test]
fn a_sparse_file_in_gnu_tars_own_format() {
    let fixture = Fixture::new();
    let script = "
        for hole in {1..30}; do echo $hole | dd of=sparse bs=1M seek=$hole status=none; done
        truncate -s 40M sparse
        tar -cf layer.tar --format=gnu --sparse sparse";
    prepare(&fixture.work, script);
    let tar = fs::read(fixture.work.join("layer.tar")).unwrap();
    let image = crate::support::oci::Image::scratch().blob(&tar, tar.clone());
    let file = fixture
        .pull(&image.layout(&fixture, "image"))
        .join("sparse");
    assert!(fs::read(&file).unwrap() == fs::read(fixture.work.join("sparse")).unwrap());
    assert!(file.metadata().unwrap().blocks() * 512 < 10 << 20);
}
