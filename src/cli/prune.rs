//! `--prune` and `--clean`: removing what went unused, or all that was built.

use std::time::Duration;

use bytesize::ByteSize;

use crate::dirs::Dirs;
use crate::error::Result;
use crate::store::{Kind, Pruned, Store};
use crate::{engine, ui};

pub fn prune(unused_for: Duration, dirs: &Dirs) -> Result<()> {
    let store = Store::open(&dirs.store)?;
    report(&store.prune(unused_for)?);
    engine::forget_stale(&store);
    Ok(())
}

pub fn clean(dirs: &Dirs) -> Result<()> {
    let store = Store::open(&dirs.store)?;
    report(&store.clear(&[Kind::Step, Kind::Composition])?);
    engine::forget_stale(&store);
    Ok(())
}

fn report(pruned: &Pruned) {
    for (verdict, entries) in [
        ("removed", &pruned.removed),
        ("in use, so kept", &pruned.spared),
    ] {
        for (_, about) in entries.iter().filter(|(key, _)| key.kind != Kind::Layer) {
            ui::notice(format_args!("{verdict}: {}", about.origin));
        }
    }
    for cache in &pruned.caches {
        ui::notice(format_args!("removed: the cache {cache}"));
    }
    ui::notice(format_args!("freed {}", ByteSize(pruned.freed)));
}
