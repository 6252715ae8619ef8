//! GNU tar's sparse files in PAX archives (formats 0.0, 0.1 and 1.0), which the tar crate passes
//! on as they are stored.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use crate::image::limits::MAX_HEADER;

/// What the `GNU.sparse.*` records of one entry say.
#[derive(Default)]
pub struct Sparse {
    pub name: Option<Vec<u8>>,
    /// With the holes. Every sparse file has one.
    pub size: Option<u64>,
    map_is_in_data: bool,
    /// The offset and the length of each stretch of data.
    map: Vec<u64>,
}

impl Sparse {
    /// `key` is what follows `GNU.sparse.`.
    pub fn note(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        match key {
            b"name" => self.name = Some(value.into()),
            b"size" | b"realsize" => self.size = Some(number(value)?),
            b"major" => self.map_is_in_data = value == b"1",
            b"offset" | b"numbytes" | b"map" => {
                for item in value.split(|&byte| byte == b',') {
                    self.map.push(number(item)?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn expand(mut self, size: u64, data: &mut impl Read, file: &mut File) -> io::Result<()> {
        if self.map_is_in_data {
            self.map = read_map(data)?;
        }
        for stretch in self.map.chunks(2) {
            let &[offset, length] = stretch else {
                return Err(malformed());
            };
            if offset.saturating_add(length) > size {
                return Err(malformed());
            }
            file.seek(SeekFrom::Start(offset))?;
            if io::copy(&mut data.take(length), file)? < length {
                return Err(malformed());
            }
        }
        file.set_len(size)
    }
}

/// A count and that many pairs, one number a line, padded to whole blocks.
fn read_map(data: &mut impl Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut digits, mut block) = (Vec::new(), Vec::new(), [0; 512]);
    for _ in 0..MAX_HEADER / 512 {
        data.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' {
                digits.push(byte);
                continue;
            }
            numbers.push(number(&digits)?);
            digits.clear();
            if (numbers.len() as u64 - 1) / 2 == numbers[0] {
                return Ok(numbers.split_off(1));
            }
        }
    }
    Err(malformed())
}

fn number(digits: &[u8]) -> io::Result<u64> {
    let text = str::from_utf8(digits).ok();
    text.and_then(|text| text.parse().ok())
        .ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("the map of the sparse file is malformed or too long")
}
