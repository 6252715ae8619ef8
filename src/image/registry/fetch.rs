//! One file from any URL, with the TLS, proxy and redirect rules of a pull.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use reqwest::{Method, Url};

use super::endpoint::{Reach, origin};
use super::http::{Http, Patience};
use crate::error::{Error, Result};

/// Gives up after `time`, or on a body of more than `limit` bytes.
pub fn fetch(url: &str, time: Duration, limit: u64) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    download(url, time, limit, &mut body).map(|()| body)
}

/// The same, for a body that may not fit in memory.
pub fn download(url: &str, time: Duration, limit: u64, to: &mut impl Write) -> Result<()> {
    let url: Url = url.parse()?;
    let (reach, server) = (Reach::of(&url), origin(&url));
    if url.scheme() != "https" && (url.scheme(), reach) != ("http", Reach::Loopback) {
        return Err(Error::new("only HTTPS will do, or HTTP on loopback"));
    }
    let http = Http::new(reach, false, Patience::Until(Instant::now() + time))?;
    let response = http.send(http.request(Method::GET, url))?;
    if !response.status().is_success() {
        return Err(Error::new(format!(
            "{server} answers {}",
            response.status()
        )));
    }
    if io::copy(&mut http.body(response).take(limit.saturating_add(1)), to)? > limit {
        let limit = bytesize::ByteSize(limit);
        return Err(Error::new(format!(
            "it is larger than the limit of {limit}"
        )));
    }
    Ok(())
}
