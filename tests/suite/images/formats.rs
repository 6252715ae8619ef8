//! The ways in which a layer can be compressed, written and ended.

use std::os::unix::fs::MetadataExt;

use super::*;
use crate::support::oci::gzip;

fn two_files() -> Vec<u8> {
    Layer::new().file("first", "1").file("last", "2").tar()
}

fn reference(fixture: &Fixture, tar: &[u8], blob: Vec<u8>) -> String {
    Image::scratch().blob(tar, blob).layout(fixture, "image")
}

#[test]
fn every_member_and_frame_is_decoded_whatever_the_media_type_says() {
    let (fixture, tar) = (Fixture::new(), two_files());
    let (head, tail) = tar.split_at(1024);
    let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
    let skippable = b"\x50\x2a\x4d\x18\x03\0\0\0toc".to_vec();
    let blobs = [
        tar.clone(),
        [gzip(head), gzip(tail), gzip(b"")].concat(),
        [gzip(&tar), vec![0; 700]].concat(),
        zstd(&tar[..]),
        [skippable.clone(), zstd(head), zstd(tail), skippable].concat(),
    ];
    for blob in blobs {
        let root = fixture.pull(&reference(&fixture, &tar, blob));
        assert_eq!([text(&root, "first"), text(&root, "last")], ["1", "2"]);
    }
    refuse(
        &fixture,
        &reference(&fixture, &tar, b"\xfd7zXZ\0".into()),
        &["xz"],
    );
}

#[test]
fn a_tar_may_lack_its_trailer_or_padding_but_not_its_data() {
    let (fixture, tar) = (Fixture::new(), two_files());
    let cut = |length: usize| reference(&fixture, &tar[..length], gzip(&tar[..length]));
    let data_end = 3 * 512 + 1;
    for length in [data_end, data_end + 100, 4 * 512, 5 * 512] {
        assert_eq!(text(&fixture.pull(&cut(length)), "last"), "2");
    }
    fixture.pull(&cut(0));
    refuse(&fixture, &cut(data_end - 1), &["\"last\"", "ends within"]);
    refuse(&fixture, &cut(2 * 512 + 200), &["layer"]);

    let padded = [tar, vec![0; 1 << 20]].concat();
    assert_eq!(
        text(
            &fixture.pull(&reference(&fixture, &padded, gzip(&padded))),
            "last"
        ),
        "2"
    );
    let mut short = gzip(&padded);
    short.truncate(short.len() - 4);
    refuse(&fixture, &reference(&fixture, &padded, short), &["layer"]);
}

#[test]
fn sparse_files_keep_their_content_and_their_holes() {
    let fixture = Fixture::new();
    let mut map = b"2\n0\n2\n9000000\n3\n".to_vec();
    map.resize(512, 0);
    let layer = Layer::new()
        .pax(&[
            ("GNU.sparse.major", b"1"),
            ("GNU.sparse.name", b"one"),
            ("GNU.sparse.realsize", b"10000000"),
        ])
        .file("GNUSparseFile.0/one", [&map[..], b"abcde"].concat())
        .pax(&[
            ("GNU.sparse.size", b"10000000"),
            ("GNU.sparse.map", b"0,2,9000000,3"),
        ])
        .file("zero", "abcde");
    let root = unpack(&fixture, [layer]);
    let mut expected = vec![0; 10_000_000];
    expected[..2].copy_from_slice(b"ab");
    expected[9_000_000..][..3].copy_from_slice(b"cde");
    for file in ["one", "zero"].map(|name| root.join(name)) {
        assert!(fs::read(&file).unwrap() == expected, "{file:?}");
        assert!(file.metadata().unwrap().blocks() < 1000, "{file:?}");
    }

    let past_the_end = [("GNU.sparse.size", &b"4"[..]), ("GNU.sparse.map", b"3,5")];
    let image = Image::scratch().layer(Layer::new().pax(&past_the_end).file("bad", "abcde"));
    refuse(&fixture, &image.layout(&fixture, "bad"), &["sparse"]);
}
