//! Whatever the layers hold, nothing outside the root changes and nothing privileged is made.

#![no_main]

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use boks::image::limits::Budget;
use boks::image::{Tree, layer};
use libfuzzer_sys::arbitrary::{self, Unstructured};
use tar::{Builder, EntryType, Header};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scratch = tempfile::tempdir().unwrap();
    let outside = scratch.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("a"), "canary").unwrap();
    let state = || {
        [&outside, &outside.join("a")].map(|path| {
            let meta = path.symlink_metadata().unwrap();
            (
                meta.mode(),
                meta.nlink(),
                meta.len(),
                meta.modified().unwrap(),
            )
        })
    };
    let before = state();

    // Random bytes rarely pass for a tar, so most inputs are read as a recipe for some.
    let blobs = match input {
        [0, blob @ ..] => vec![blob.to_vec()],
        recipe => tars(&mut Unstructured::new(recipe), &outside).unwrap_or_default(),
    };
    let _ = stack(&blobs, scratch.path());

    assert_eq!(state(), before);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2);
    assert_harmless(&scratch.path().join("root"));
});

fn stack(blobs: &[Vec<u8>], scratch: &Path) -> io::Result<()> {
    let budget = Budget::new(4 << 20);
    let mut tree = Tree::create(&scratch.join("root"), &budget).unwrap();
    for blob in blobs {
        let folder = tempfile::tempdir_in(scratch)?;
        layer::unpack(layer::decompress(&blob[..])?, folder.path(), &budget)?;
        tree.apply(&layer::Layer::open(folder.path())?)?;
    }
    tree.finish()
}

fn assert_harmless(path: &Path) {
    // A path may be too long to look at from here.
    let Ok(meta) = path.symlink_metadata() else {
        return;
    };
    assert!(meta.is_dir() || meta.is_file() || meta.is_symlink());
    assert_eq!(meta.mode() & 0o6000, 0);
    if meta.is_dir() {
        assert_eq!(meta.mode() & 0o700, 0o700);
        for child in fs::read_dir(path).unwrap() {
            assert_harmless(&child.unwrap().path());
        }
    }
}

fn tars(recipe: &mut Unstructured, outside: &Path) -> arbitrary::Result<Vec<Vec<u8>>> {
    let mut tars = Vec::new();
    while !recipe.is_empty() && tars.len() < 4 {
        let mut tar = Builder::new(Vec::new());
        for _ in 0..recipe.int_in_range(1..=8)? {
            append(recipe, &mut tar, outside)?;
        }
        tars.push(tar.into_inner().unwrap());
    }
    Ok(tars)
}

fn append(
    recipe: &mut Unstructured,
    tar: &mut Builder<Vec<u8>>,
    outside: &Path,
) -> arbitrary::Result<()> {
    let kind = *recipe.choose(b"0001222555346SLKxg")?;
    let text = |recipe: &mut Unstructured| {
        let length = recipe.int_in_range(0..=24)?.min(recipe.len());
        recipe.bytes(length).map(<[u8]>::to_vec)
    };
    if kind == b'x' {
        let keys = "path linkpath size mtime GNU.sparse.major GNU.sparse.name GNU.sparse.size GNU.sparse.map";
        let mut records = Vec::new();
        for _ in 0..recipe.int_in_range(1..=3)? {
            records.push((
                recipe.choose_iter(Vec::from_iter(keys.split(' ')))?,
                text(recipe)?,
            ));
        }
        let records = records.iter().map(|(key, value)| (*key, &value[..]));
        tar.append_pax_extensions(records).unwrap();
        return Ok(());
    }
    let mut header = Header::new_gnu();
    let fields = header.as_old_mut();
    for field in [&mut fields.name, &mut fields.linkname] {
        let path = path(recipe, outside)?;
        let length = path.len().min(field.len());
        field[..length].copy_from_slice(&path.as_bytes()[..length]);
    }
    let mut data = match kind {
        b'1'..=b'6' => Vec::new(),
        _ => text(recipe)?,
    };
    // The map of a sparse file fills a block.
    if data.ends_with(b"\n") {
        data.resize(600, 0);
    }
    header.set_entry_type(EntryType::new(kind));
    header.set_mode(recipe.arbitrary::<u16>()?.into());
    header.set_size(data.len() as u64);
    header.set_cksum();
    tar.append(&header, &data[..]).unwrap();
    Ok(())
}

/// So few names that entries often meet.
fn path(recipe: &mut Unstructured, outside: &Path) -> arbitrary::Result<String> {
    let outside = outside.to_str().unwrap();
    let starts = ["a", "b", "etc", ".", ".wh.a", "../outside", outside];
    let names = ["a", "b", "", ".", "a/..", ".wh.a", ".wh.b", ".wh..wh..opq"];
    let mut path = vec![*recipe.choose(&starts)?];
    for _ in 0..recipe.int_in_range(0..=2)? {
        path.push(recipe.choose(&names)?);
    }
    Ok(path.join("/"))
}
