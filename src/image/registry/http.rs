//! Blocking HTTP for any number of threads, in which every wait has an end.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, Url, redirect};
use tokio::runtime::Runtime;

use super::endpoint::{Reach, Referral, origin};
use crate::error::{Error, Result};
use crate::image::io_error;
use crate::ui;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The longest silence that is waited out.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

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
    /// When all waiting ends.
    pub deadline: Option<Instant>,
}

impl Http {
    pub fn new(reach: Reach, insecure: bool, deadline: Option<Instant>) -> Result<Self> {
        #[allow(
            deprecated,
            reason = "aws-lc, the alternative, runs code before every `main`"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let client = Client::builder()
            .user_agent(concat!("boks/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIME)
            .redirect(redirect::Policy::none());
        let client = if insecure {
            // It fails only if a provider is installed already.
            let _ = provider.install_default();
            client.tls_danger_accept_invalid_certs(true)
        } else {
            let tls = rustls::ClientConfig::builder_with_provider(Arc::new(provider))
                .with_safe_default_protocol_versions()?
                .with_root_certificates(trusted_roots())
                .with_no_client_auth();
            client.tls_backend_preconfigured(tls)
        };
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
            deadline,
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
        let end = self.deadline.unwrap_or_else(|| Instant::now() + SILENCE);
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

/// The host's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. Plain HTTP needs none.
fn trusted_roots() -> rustls::RootCertStore {
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(ui::detail);
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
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
