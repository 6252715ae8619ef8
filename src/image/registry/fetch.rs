//! One small document from any URL, with the TLS, proxy and redirect rules of a pull.

use std::io::Read;
use std::time::{Duration, Instant};

use reqwest::{Method, Url};

use super::endpoint::{Reach, origin};
use super::http::{Http, Patience};
use crate::error::{Error, Result};

/// Gives up after `time`, or on a body of more than `limit` bytes.
pub fn fetch(url: &str, time: Duration, limit: u64) -> Result<Vec<u8>> {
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
    let mut body = Vec::new();
    http.body(response).take(limit + 1).read_to_end(&mut body)?;
    if body.len() as u64 > limit {
        let limit = bytesize::ByteSize(limit);
        return Err(Error::new(format!(
            "it is larger than the limit of {limit}"
        )));
    }
    Ok(body)
}
