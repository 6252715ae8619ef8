//! The archives that ADD unpacks. It is the content that makes one, never the name.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::source::{Nature, Source};
use crate::error::Result;
use crate::image::Tree;
use crate::image::layer::{self, Layer};
use crate::image::limits::Budget;

/// The most memory that an xz file may ask for. `xz -9` asks for 65 MiB.
const XZ_KIBIBYTES: u32 = 1 << 20;

/// Unpacks `file` in the new `folder`, as strictly as a layer. `None` if it is no tar archive.
pub fn unpack(file: &File, folder: &Path, most_bytes: u64) -> Result<Option<Source>> {
    let mut stream = decompress(BufReader::new(file))?;
    let mut header = tar::Header::new_old();
    if stream.read_exact(header.as_mut_bytes()).is_err() || !is_intact(&header) {
        return Ok(None);
    }
    fs::create_dir(folder)?;
    let (budget, root) = (Budget::new(most_bytes), folder.join("root"));
    layer::unpack(header.as_bytes().chain(stream), folder, &budget)?;
    Tree::create(&root, &budget)?.apply(&Layer::open(folder)?)?;
    Source::open(&root, Nature::Archive, "the archive").map(Some)
}

fn decompress<'a>(mut file: BufReader<&'a File>) -> io::Result<Box<dyn Read + Send + 'a>> {
    match file.fill_buf()? {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Box::new(lzma_rust2::XzReader::new_mem_limit(
            file,
            true,
            XZ_KIBIBYTES,
        ))),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(file)))
        }
        _ => layer::decompress(file),
    }
}

fn is_intact(header: &tar::Header) -> bool {
    let mut summed = header.clone();
    summed.set_cksum();
    header
        .cksum()
        .is_ok_and(|sum| Some(sum) == summed.cksum().ok())
}
