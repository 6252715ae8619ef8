//! How much an image may ask of this machine.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;

/// Of a manifest, an index or an image's config.
pub const MAX_DOCUMENT: u64 = 8 << 20;
const MAX_LAYERS: usize = 256;
const MAX_ENTRIES: u64 = 4_000_000;
/// Of all that describes one entry of a tar: long names, attributes, a sparse map.
pub const MAX_HEADER: u64 = 1 << 20;
/// Of a path or a link's target, as in Linux.
pub const MAX_PATH: usize = 4095;
/// Of folders within folders. Walking a tree holds a descriptor for each level.
pub const MAX_DEPTH: usize = 256;

/// Reads a document to its end, or to the limit and no further.
pub fn read_document(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_DOCUMENT + 1).read_to_end(&mut bytes)?;
    check_document_size(bytes.len() as u64)?;
    Ok(bytes)
}

pub fn check_document_size(size: u64) -> io::Result<()> {
    if size > MAX_DOCUMENT {
        let limit = MAX_DOCUMENT >> 20;
        return Err(io::Error::other(format!(
            "it is over the limit of {limit} MiB"
        )));
    }
    Ok(())
}

pub fn check_layer_count(count: usize) -> io::Result<()> {
    if count > MAX_LAYERS {
        let message = format!("it has {count} layers, and the limit is {MAX_LAYERS}");
        return Err(io::Error::other(message));
    }
    Ok(())
}

/// What the layers of one image have used, across the threads that unpack them.
pub struct Budget {
    max_bytes: u64,
    bytes: AtomicU64,
    entries: AtomicU64,
}

impl Budget {
    pub fn new(max_bytes: u64) -> Self {
        Self {
            max_bytes,
            bytes: AtomicU64::new(0),
            entries: AtomicU64::new(0),
        }
    }

    pub fn spend(&self, bytes: u64, entries: u64) -> io::Result<()> {
        let add = |counter: &AtomicU64, amount: u64| {
            let sum = |used: u64| used.saturating_add(amount);
            sum(counter.update(Relaxed, Relaxed, sum))
        };
        if add(&self.bytes, bytes) > self.max_bytes {
            return Err(io::Error::other(format!(
                "the image unpacks to more than {}, which is `max_image_size` in boks.toml",
                ByteSize(self.max_bytes)
            )));
        }
        if add(&self.entries, entries) > MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "the image has more than the limit of {} million entries",
                MAX_ENTRIES / 1_000_000
            )));
        }
        Ok(())
    }

    pub fn is_exceeded(&self) -> bool {
        self.spend(0, 0).is_err()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}
