//! Undoing a layer's compression. The first bytes tell which, because media types are often wrong.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// Reads `blob` to its very end, so that whatever checks it there gets its say.
pub fn decompress<'a>(mut blob: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let unsupported = |name: &str| {
        let message = format!("it is compressed with {name}; images use gzip or zstd");
        Err(io::Error::other(message))
    };
    match blob.fill_buf()? {
        [0x1f, 0x8b, 0x08, ..] => Ok(Box::new(Gzip(Some(GzDecoder::new(blob))))),
        // The second is a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Ok(Box::new(zstd::Decoder::with_buffer(blob)?))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => unsupported("xz"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => unsupported("bzip2"),
        _ => Ok(Box::new(blob)),
    }
}

/// Every member in turn. Unlike flate2's `MultiGzDecoder`, it accepts padding with zeros.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let more = skip_zeros(member.get_mut())?;
            let rest = self.0.take().filter(|_| more).map(GzDecoder::into_inner);
            self.0 = rest.map(GzDecoder::new);
        }
        Ok(0)
    }
}

/// Whether anything follows the zeros.
fn skip_zeros(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = source.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => source.consume(zeros),
        }
    }
}
