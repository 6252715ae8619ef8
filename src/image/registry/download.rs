//! A blob as one stream, however often its connection breaks.

use std::io::{self, Read};

use reqwest::header::CONTENT_RANGE;
use reqwest::{Method, StatusCode};

use super::http::{Body, header};
use super::{Backoff, Patience, Repository};
use crate::error::{Error, Result};
use crate::image::digest::Blob;
use crate::image::io_error;

/// A connection that gave this much was worth making, so its loss does not count as a failure.
const PROGRESS: u64 = 1 << 20;

pub struct Download<'a> {
    repository: &'a Repository<'a>,
    blob: Blob,
    /// An error is final, and is given to every later read.
    body: Result<Body<'a>>,
    position: u64,
    /// How much of the body was given out before, by a server that ignores `Range`.
    repeated: u64,
    resumed_at: u64,
    backoff: Backoff,
}

impl<'a> Download<'a> {
    pub fn start(repository: &'a Repository<'a>, blob: Blob) -> Result<Self> {
        let (body, _) = connect(repository, blob, 0)?;
        Ok(Self {
            repository,
            blob,
            body: Ok(body),
            position: 0,
            repeated: 0,
            resumed_at: 0,
            backoff: Backoff::default(),
        })
    }

    fn resume(&mut self, cause: &io::Error) -> Result<Body<'a>> {
        let got_on = self.position - self.resumed_at >= PROGRESS;
        if got_on {
            self.backoff = Backoff::default();
        }
        let is_worth_it = got_on || self.repository.http.patience == Patience::Full;
        if !(is_worth_it && self.backoff.pause(cause, None)) {
            return Err(Error::new(cause));
        }
        let (body, start) = connect(self.repository, self.blob, self.position)?;
        (self.resumed_at, self.repeated) = (self.position, self.position - start);
        Ok(body)
    }
}

/// A body, and where it starts: at `position` or before.
fn connect<'a>(
    repository: &'a Repository<'a>,
    blob: Blob,
    position: u64,
) -> Result<(Body<'a>, u64)> {
    let path = format!("blobs/{}", blob.digest);
    let response = repository.fetch(Method::GET, &path, position)?;
    let start = match response.status() {
        StatusCode::PARTIAL_CONTENT => header(&response, CONTENT_RANGE)
            .and_then(|range| {
                range
                    .strip_prefix("bytes ")?
                    .split('-')
                    .next()?
                    .parse()
                    .ok()
            })
            .filter(|start| *start <= position)
            .ok_or_else(|| Error::new("the registry resumes at the wrong place"))?,
        _ => 0,
    };
    Ok((repository.http.body(response), start))
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let body = self
                .body
                .as_mut()
                .map_err(|error| io_error(error.clone()))?;
            let skipped = match std::mem::take(&mut self.repeated) {
                0 => Ok(0),
                repeated => io::copy(&mut body.take(repeated), &mut io::sink()),
            };
            match skipped.and_then(|_| body.read(buffer)) {
                Ok(count) => {
                    self.position += count as u64;
                    return Ok(count);
                }
                // Nothing is missing, and there is no range left to ask for.
                Err(_) if self.position >= self.blob.size => return Ok(0),
                Err(cause) => self.body = self.resume(&cause),
            }
        }
    }
}
