//! SHA-256 digests, and reading that checks them.

use std::fmt::{self, Debug, Display};
use std::io::{self, BufReader, Read};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::error::Error;

/// Only valid digests exist, so one is safe in a path or a URL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Reads to the end, and also gives how many bytes there were.
    pub fn of_stream(content: impl Read) -> io::Result<(Self, u64)> {
        let mut content = Hashing::new(content);
        let mut buffered = BufReader::with_capacity(32 << 10, &mut content);
        let size = io::copy(&mut buffered, &mut io::sink())?;
        Ok((content.digest(), size))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// The first digits, for messages.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }

    /// Fails unless this, the digest of some content, is the one that was asked for.
    pub(super) fn must_be(self, expected: Self) -> io::Result<()> {
        if self == expected {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "wrong digest: expected {expected}, but the content has {self}"
        )))
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 32];
        text.strip_prefix("sha256:")
            .filter(|digits| !digits.bytes().any(|digit| digit.is_ascii_uppercase()))
            .and_then(|digits| hex::decode_to_slice(digits, &mut bytes).ok())
            .map(|()| Self(bytes))
            .ok_or_else(|| {
                Error::new(format!(
                    "the digest {:?} is not \"sha256:\" and 64 lower-case hexadecimal digits",
                    super::excerpt(text)
                ))
            })
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Hashes what is read through it.
pub(super) struct Hashing<R> {
    inner: R,
    hasher: Sha256,
}

impl<R> Hashing<R> {
    pub fn new(inner: R) -> Self {
        let hasher = Sha256::new();
        Self { inner, hasher }
    }

    pub fn digest(&self) -> Digest {
        Digest(self.hasher.clone().finalize().into())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// A piece of content, as a manifest names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Blob {
    pub digest: Digest,
    pub size: u64,
}

/// Reads a blob, and gives an error instead of the end unless the size and the digest are right.
pub(super) struct Verified<R> {
    content: Hashing<R>,
    blob: Blob,
    seen: u64,
}

impl<R> Verified<R> {
    pub fn new(content: R, blob: Blob) -> Self {
        Self {
            content: Hashing::new(content),
            blob,
            seen: 0,
        }
    }
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.seen += count as u64;
        let (size, ended) = (self.blob.size, count == 0 && !buffer.is_empty());
        if self.seen > size || (ended && self.seen < size) {
            return Err(io::Error::other(format!(
                "wrong size: the content does not have the {size} bytes that the manifest states"
            )));
        }
        if ended {
            self.content.digest().must_be(self.blob.digest)?;
        }
        Ok(count)
    }
}
