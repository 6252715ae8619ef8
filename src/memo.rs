//! Small derived values that are cheaper to read back than to work out on every start.
//!
//! A memo is only ever a shortcut: whoever reads one checks that it still holds, and a memo that
//! is missing, damaged or from another build of boks is a miss.

use std::fs::{self};
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::Stat;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::own_files;
use crate::ui;

/// The store's folder of memos. Deleting any of it is safe.
pub const FOLDER: &str = "memo";

/// The place of one value.
pub struct Memo {
    file: PathBuf,
    key: Vec<u8>,
}

impl Memo {
    /// `key` holds every input that the reader does not check by itself.
    pub fn new(store: &Path, kind: &str, key: &impl Serialize) -> Self {
        let key = encode(&(env!("BOKS_SOURCE_HASH"), key));
        let file = store
            .join(FOLDER)
            .join(format!("{kind}-{:016x}", checksum(&key)));
        Self { file, key }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        self.read_into(&mut Vec::new())
    }

    /// For a value that borrows from `bytes`.
    pub fn read_into<'a, T: Deserialize<'a>>(&self, bytes: &'a mut Vec<u8>) -> Option<T> {
        *bytes = fs::read(&self.file).ok()?;
        let (sum, value) = bytes.strip_prefix(&*self.key)?.split_first_chunk()?;
        // Memos are not synced, so a power cut can leave one with holes.
        (u64::from_le_bytes(*sum) == checksum(value)).then(|| postcard::from_bytes(value).ok())?
    }

    /// A store that cannot be written only makes the next start slower.
    pub fn write(&self, value: &impl Serialize) {
        let value = encode(value);
        let content = [&self.key, &checksum(&value).to_le_bytes()[..], &value].concat();
        if let Err(error) = own_files::replace_unsynced(&self.file, &content) {
            ui::detail(format_args!(
                "cannot write {}: {error}",
                self.file.display()
            ));
        }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("memos hold plain data, with paths as bytes")
}

fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// What changes whenever a file's content, or a folder's list of names, does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub device: u64,
    inode: u64,
    changed: (i64, u32),
}

impl Stamp {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the field types differ between platforms"
    )]
    pub fn of(stat: &Stat) -> Self {
        Self {
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as u32),
        }
    }

    /// Whether any later change is sure to give another stamp. File times advance in ticks, so
    /// two changes within one tick look like one. `read_at` is a time before the content was read.
    pub fn is_settled(&self, read_at: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        let changed = Duration::new(seconds.max(0).unsigned_abs(), nanoseconds);
        SystemTime::UNIX_EPOCH + changed + tick < read_at
    }
}
