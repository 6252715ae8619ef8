//! From a manifest to a root in the store.
//!
//! A few workers each take the next layer, and within a layer three threads download, inflate and
//! write. Meanwhile the calling thread stacks the layers that are ready.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread;

use serde::{Deserialize, Serialize};

use super::digest::{Blob, Hashing, Verified};
use super::layer::{self, Cost, Layer};
use super::limits::Budget;
use super::manifest::{Manifest, Source};
use super::pipe::Pipe;
use super::progress::Progress;
use super::{Digest, Image, ROOT, Record, Tree, image_key};
use crate::error::{Context, Error, Result};
use crate::store::{About, Draft, Key, Kind, Lease, Store, draft_error};

/// Enough to hide a registry's latency, and few enough to bound memory.
const WORKERS: usize = 4;
/// How much more of a blob that cannot be unpacked is read, to learn whether it is damaged.
const DIAGNOSIS_BYTES: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
struct LayerRecord {
    /// Of the tar, as it was hashed here.
    diff_id: Digest,
    cost: Cost,
}

/// The image, from the store if it is there. `name` is for people.
pub fn install(
    store: &Store,
    source: &dyn Source,
    manifest: &Manifest,
    name: &str,
    budget: &Budget,
) -> Result<Image> {
    let key = image_key(manifest.digest);
    let build = |draft: Draft<'_>| {
        let (config, diff_ids) = manifest.fetch_config(source)?;
        let layers: Vec<_> = manifest.layers.iter().copied().zip(diff_ids).collect();
        let sizes = manifest.layers.iter().map(|blob| blob.size);
        let job = Job {
            store,
            source,
            budget,
            progress: Progress::start(name, sizes.fold(0, u64::saturating_add)),
            failure: OnceLock::new(),
            unpublished: OnceLock::new(),
        };
        let tree = Tree::create(&draft.path().join(ROOT), budget).map_err(draft_error)?;
        let _leases = job.run(&layers, tree)?;
        let about = About {
            origin: name.into(),
            size: budget.bytes(),
            needs: manifest.layers.iter().map(layer_key).collect(),
        };
        let record = Record {
            digest: manifest.digest,
            config,
        };
        Ok(Image::new(draft.publish(&record, &about)?, record)?)
    };
    let find = || Image::lease(store, &key);
    store.find_or_build(&key, format_args!("pulling {name}"), find, build)
}

fn layer_key(blob: &Blob) -> Key {
    Key {
        kind: Kind::Layer,
        name: blob.digest.hex(),
    }
}

struct Job<'a> {
    store: &'a Store,
    source: &'a dyn Source,
    budget: &'a Budget,
    progress: Progress,
    /// The first one, which stops all other work.
    failure: OnceLock<Error>,
    /// Why a layer that was ready lost its files, which is the cause of whatever tripped over that.
    unpublished: OnceLock<Error>,
}

impl Job<'_> {
    /// `layers` are blobs with their diff IDs. The leases keep them from being pruned.
    fn run(self, layers: &[(Blob, Digest)], tree: Tree<'_>) -> Result<Vec<Lease>> {
        let mut seen = BTreeSet::new();
        let distinct = layers
            .iter()
            .filter(|(blob, id)| seen.insert((blob.digest, *id)));
        let (queue, leases) = (Mutex::new(distinct), Mutex::new(Vec::new()));
        let next = || {
            let next = queue.lock().expect("no worker panics").next();
            next.filter(|_| self.failure.get().is_none())
        };
        let (announce, ready) = mpsc::channel();
        let work = |announce: mpsc::Sender<_>| {
            while let Some(&(blob, diff_id)) = next() {
                let lease = self.obtain(blob, diff_id, |layer| {
                    let _ = announce.send((blob.digest, layer));
                });
                let lease = self.note(lease.context(|| format!("layer {}", blob.digest.short())));
                leases.lock().expect("no worker panics").extend(lease);
            }
        };
        thread::scope(|scope| {
            for announce in std::iter::repeat_n(announce, WORKERS.min(layers.len())) {
                let worker = thread::Builder::new().spawn_scoped(scope, || work(announce));
                self.note(worker.context(|| "cannot start a thread"));
            }
            self.note(stack(layers, &ready, tree));
        });
        match self.unpublished.into_inner().or(self.failure.into_inner()) {
            Some(error) => Err(error),
            None => Ok(leases.into_inner().expect("no worker panics")),
        }
    }

    fn note<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.set(error)).ok()
    }

    /// Finds or fetches one layer. It is `ready` once verified, without waiting for the disk.
    fn obtain(&self, blob: Blob, diff_id: Digest, ready: impl Fn(Layer)) -> Result<Lease> {
        let key = layer_key(&blob);
        let check = |record: &LayerRecord| {
            let matches = record.diff_id.must_be(diff_id);
            matches.context(|| "it is not the layer that the image's config names")
        };
        let find = || {
            let (lease, record) = self.store.lease::<LayerRecord>(&key)?;
            let layer = Layer::open(lease.path()).ok()?;
            Some(check(&record).and_then(|()| {
                self.budget.spend(record.cost.bytes, record.cost.entries)?;
                self.progress.skip(blob.size);
                ready(layer);
                Ok(lease)
            }))
        };
        let build = |draft: Draft<'_>| {
            let record = self.fetch(blob, draft.path())?;
            check(&record)?;
            ready(Layer::open(draft.path())?);
            let about = About {
                origin: blob.digest.to_string(),
                size: record.cost.bytes,
                needs: Vec::new(),
            };
            let published = draft.publish(&record, &about);
            Ok(published.inspect_err(|error| _ = self.unpublished.set(error.clone())))
        };
        let activity = format_args!("pulling layer {}", blob.digest.short());
        self.store.find_or_build(&key, activity, find, build)?
    }

    fn fetch(&self, blob: Blob, folder: &Path) -> Result<LayerRecord> {
        let download = Abortable {
            inner: self.progress.watch(self.source.blob(blob)?),
            failure: &self.failure,
        };
        let mut download = Verified::new(download, blob);
        let unpacked = thread::scope(|scope| {
            let tar = layer::decompress(Pipe::spawn(scope, &mut download)?)?;
            let mut tar = Hashing::new(Pipe::spawn(scope, tar)?);
            let cost = layer::unpack(&mut tar, folder, self.budget)?;
            let diff_id = tar.digest();
            Ok(LayerRecord { diff_id, cost })
        });
        unpacked.or_else(|error| {
            // A damaged blob usually trips a parser first, but its digest says best what is wrong.
            io::copy(&mut download.take(DIAGNOSIS_BYTES), &mut io::sink())?;
            Err(draft_error(error))
        })
    }
}

/// Applies the layers in their order, whatever order they get ready in.
fn stack(
    layers: &[(Blob, Digest)],
    ready: &mpsc::Receiver<(Digest, Layer)>,
    mut tree: Tree<'_>,
) -> Result<()> {
    let mut arrived = BTreeMap::new();
    for (Blob { digest, .. }, _) in layers {
        while !arrived.contains_key(digest) {
            arrived.extend([ready.recv()?]);
        }
        let applied = tree.apply(&arrived[digest]).map_err(draft_error);
        applied.context(|| format!("layer {}", digest.short()))?;
    }
    tree.finish().map_err(draft_error)
}

/// Stops reading once the pull has failed elsewhere.
struct Abortable<'a, R> {
    inner: R,
    failure: &'a OnceLock<Error>,
}

impl<R: Read> Read for Abortable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.failure.get() {
            Some(error) => Err(io::Error::other(error.to_string())),
            None => self.inner.read(buffer),
        }
    }
}
