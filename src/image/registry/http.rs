//! Blocking HTTP for any number of threads, in which every wait has an end.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, Url, redirect};
use tokio::runtime::Runtime;

use super::endpoint::{Reach, Referral, origin};
use crate::error::{Error, Result};
use crate::image::io_error;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;

/// How much trouble is waited out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// Nothing runs without the answer, so failures that may pass are retried.
    Full,
    /// A stored image can run instead, so only a transfer that is getting on is worth the wait.
    Little,
    /// All waiting ends then.
    Until(Instant),
}

impl Patience {
    /// When a silence that begins now has lasted too long.
    pub fn deadline(self) -> Instant {
        match self {
            Self::Full => Instant::now() + Duration::from_secs(30),
            Self::Little => Instant::now() + Duration::from_secs(5),
            Self::Until(deadline) => deadline,
        }
    }
}

/// Why a request has no answer.
pub enum Failure {
    /// No connection was made.
    Unreachable(Error),
    /// The connection was lost, which may not happen again.
    Broken(Error),
    Final(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Unreachable(error) | Failure::Broken(error) | Failure::Final(error)) =
            failure;
        error
    }
}

pub struct Http {
    client: Client,
    /// It has no thread of its own: whichever thread waits drives it. `None` once dropped.
    runtime: Option<Runtime>,
    pub patience: Patience,
}

impl Http {
    pub fn new(reach: Reach, insecure: bool, patience: Patience) -> Result<Self> {
        crate::sys::entry::use_built_in_resolver();
        let client = Client::builder()
            .user_agent(concat!("boks/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIME)
            .redirect(redirect::Policy::none())
            .tls_backend_preconfigured(super::tls::config(insecure)?);
        // A proxy's loopback is not this machine's.
        let client = match reach {
            Reach::Loopback => client.no_proxy(),
            _ => client,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(Self {
            client: client.build()?,
            runtime: Some(runtime),
            patience,
        })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// Follows redirects. Credentials go no further than the origin that they are for.
    pub fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let mut request = request
            .build()
            .map_err(|error| Failure::Final(error.into()))?;
        for _ in 0..=MAX_REDIRECTS {
            let from = request.url().clone();
            let attempt = request.try_clone().expect("no body is a stream");
            let response = self.wait(&from, || self.client.execute(attempt))?;
            let location = header(&response, LOCATION);
            let Some(to) = location.and_then(|location| from.join(location).ok()) else {
                return Ok(response);
            };
            // A form holds credentials too, so it is not sent on.
            if !response.status().is_redirection() || request.body().is_some() {
                return Ok(response);
            }
            Referral::Redirect
                .check(&from, &to)
                .map_err(Failure::Final)?;
            if to.origin() != from.origin() {
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = to;
        }
        let message = format!("{} redirects without end", origin(request.url()));
        Err(Failure::Final(Error::new(message)))
    }

    pub fn body(&self, response: Response) -> Body<'_> {
        Body {
            http: self,
            url: response.url().clone(),
            response,
            chunk: Bytes::new(),
        }
    }

    fn wait<T, F>(&self, url: &Url, start: impl FnOnce() -> F) -> Result<T, Failure>
    where
        F: Future<Output = reqwest::Result<T>>,
    {
        let end = self.patience.deadline();
        let runtime = self.runtime.as_ref().expect("it is taken only by `drop`");
        match runtime.block_on(async { tokio::time::timeout_at(end.into(), start()).await }) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) if error.is_connect() => {
                Err(Failure::Unreachable(unreachable(url, &error)))
            }
            Ok(Err(error)) => Err(Failure::Broken(Error::new(format!(
                "the connection to {} broke: {}",
                origin(url),
                root_cause(&error)
            )))),
            Err(_) => Err(Failure::Final(
                Error::new(format!("{} does not answer", origin(url))).hint("try again later"),
            )),
        }
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        // Name lookups run on threads. An idle one ends at once; a stuck one is not waited for.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(Duration::from_millis(100));
        }
    }
}

pub fn header(response: &Response, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn unreachable(url: &Url, error: &reqwest::Error) -> Error {
    let cause = root_cause(error);
    let hint = if cause.contains("certificate") {
        "name its CA in SSL_CERT_FILE, or give the registry `insecure = true` in boks.toml"
    } else if cause.contains("corrupt message") {
        "if it speaks plain HTTP, give the registry `insecure = true` in boks.toml"
    } else {
        "check the registry's name, your network and your proxy variables"
    };
    Error::new(format!("cannot reach {}: {cause}", origin(url))).hint(hint)
}

/// The outer errors only name the layers of the HTTP stack, and the whole URL.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub struct Body<'a> {
    http: &'a Http,
    url: Url,
    response: Response,
    chunk: Bytes,
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.http.wait(&self.url, || self.response.chunk()) {
                Ok(Some(chunk)) => self.chunk = chunk,
                Ok(None) => break,
                Err(failure) => return Err(io_error(failure.into())),
            }
        }
        let count = buffer.len().min(self.chunk.len());
        buffer[..count].copy_from_slice(&self.chunk.split_to(count));
        Ok(count)
    }
}
