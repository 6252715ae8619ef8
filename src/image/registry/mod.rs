//! The pulling half of the OCI distribution protocol.
//!
//! Requests are made with reqwest rather than through oci-client's `Client`, which reads manifests,
//! tokens and errors of any size, hides `Retry-After`, and sends a login to any token service.

mod auth;
mod challenge;
mod credentials;
mod download;
mod endpoint;
pub mod fetch;
mod http;
mod tls;

use std::fmt::Display;
use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use oci_client::errors::OciEnvelope;
use reqwest::header::{ACCEPT, RANGE, RETRY_AFTER, WARNING};
use reqwest::{Method, Response, StatusCode, Url};

pub use self::endpoint::Endpoint;
pub use self::http::Patience;

use self::auth::Auth;
use self::download::Download;
use self::endpoint::{Reach, origin};
use self::http::{Failure, Http, header};
use super::digest::Blob;
use super::limits::read_document;
use super::manifest::{MEDIA_TYPES, Source};
use super::{Digest, Version, excerpt};
use crate::error::{Context, Error, Result};
use crate::ui;

const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A registry that asks for more patience than this is given up on.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// A session with one endpoint.
pub struct Repository<'a> {
    endpoint: &'a Endpoint,
    http: Http,
    auth: Auth,
    /// Known from the first answer on.
    scheme: OnceLock<&'static str>,
    has_warned: AtomicBool,
}

impl<'a> Repository<'a> {
    pub fn new(endpoint: &'a Endpoint, patience: Patience) -> Result<Self> {
        let reach = Reach::of(&endpoint.url("https", "")?);
        Ok(Self {
            endpoint,
            http: Http::new(reach, endpoint.insecure, patience)?,
            auth: Auth::default(),
            scheme: OnceLock::new(),
            // A check on a tag is part of a warm run, which says nothing.
            has_warned: matches!(patience, Patience::Until(_)).into(),
        })
    }

    /// A manifest or an index, unverified.
    pub fn document(&self, version: &Version) -> Result<Vec<u8>> {
        let response = self.fetch(Method::GET, &format!("manifests/{version}"), 0)?;
        if !self.has_warned.swap(true, Relaxed) {
            self.pass_on_warnings(&response);
        }
        read_document(self.http.body(response)).context(|| "cannot read the manifest")
    }

    /// This is how a registry says that an image is deprecated.
    fn pass_on_warnings(&self, response: &Response) {
        let values = response.headers().get_all(WARNING).iter();
        let texts = values.filter_map(|value| value.to_str().ok()?.strip_prefix("299 - "));
        for text in texts.map(|text| excerpt(text.trim_matches('"'))).take(4) {
            ui::notice(format_args!("{} warns: {text:?}", self.endpoint.host));
        }
    }

    /// What the registry claims to have under a tag. Docker Hub does not count a HEAD as a pull.
    pub fn digest(&self, version: &Version) -> Result<Digest> {
        let response = self.fetch(Method::HEAD, &format!("manifests/{version}"), 0)?;
        match header(&response, "docker-content-digest").map(str::parse) {
            Some(Ok(digest)) => Ok(digest),
            _ => Ok(Digest::of(&self.document(version)?)),
        }
    }

    /// A successful answer for `path`, if possible from byte `from` on.
    fn fetch(&self, method: Method, path: &str, from: u64) -> Result<Response> {
        let mut may_log_in = true;
        loop {
            let pass = self.auth.pass();
            let send = |url| {
                let mut request = pass.attach(self.http.request(method.clone(), url));
                if path.starts_with("manifests/") {
                    request = request.header(ACCEPT, MEDIA_TYPES.join(", "));
                }
                if from > 0 {
                    request = request.header(RANGE, format!("bytes={from}-"));
                }
                self.http.send(request)
            };
            let response = self.persist(|| self.with_scheme(path, send))?;
            if response.status().is_success() {
                return Ok(response);
            }
            // A host that the registry redirects to has no claim to its login.
            let own = self.endpoint.url(response.url().scheme(), path)?.origin();
            let is_challenge =
                response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == own;
            if !(is_challenge
                && std::mem::take(&mut may_log_in)
                && self.log_in(&pass, &response)?)
            {
                return Err(self.refusal(response));
            }
        }
    }

    /// Sends by HTTPS, or by plain HTTP where that is allowed and HTTPS has never worked.
    fn with_scheme(
        &self,
        path: &str,
        send: impl Fn(Url) -> Result<Response, Failure>,
    ) -> Result<Response, Failure> {
        let send = |scheme| send(self.endpoint.url(scheme, path).map_err(Failure::Final)?);
        if let Some(scheme) = self.scheme.get() {
            return send(scheme);
        }
        let (scheme, response) = match send("https") {
            Err(Failure::Unreachable(cause)) if self.endpoint.may_be_plain() => {
                match send("http") {
                    // This is how a TLS server answers plain HTTP, so the first failure is the real one.
                    Ok(response) if response.status() == StatusCode::BAD_REQUEST => {
                        return Err(Failure::Unreachable(cause));
                    }
                    response => ("http", response?),
                }
            }
            response => ("https", response?),
        };
        self.scheme.get_or_init(|| scheme);
        Ok(response)
    }

    /// Sends again after a failure that may pass.
    fn persist(&self, send: impl Fn() -> Result<Response, Failure>) -> Result<Response> {
        let mut backoff = Backoff::default();
        loop {
            let result = send();
            let again = match &result {
                _ if self.http.patience != Patience::Full => false,
                Ok(response) => {
                    let wish = header(response, RETRY_AFTER).and_then(|wish| wish.parse().ok());
                    matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504)
                        && backoff.pause(&response.status(), wish.map(Duration::from_secs))
                }
                // A registry that never answered is more likely misspelt than restarting.
                Err(Failure::Unreachable(_)) if self.scheme.get().is_none() => false,
                Err(Failure::Unreachable(cause) | Failure::Broken(cause)) => {
                    backoff.pause(cause, None)
                }
                Err(Failure::Final(_)) => false,
            };
            if !again {
                return Ok(result?);
            }
        }
    }

    fn refusal(&self, response: Response) -> Error {
        let status = response.status();
        let mut message = format!("{} answers {status}", origin(response.url()));
        let body = self.http.body(response).take(16 << 10);
        if let Ok(OciEnvelope { errors }) = serde_json::from_reader(body)
            && let Some(first) = errors.first()
        {
            message = format!("{message}: {:?}", excerpt(&first.message));
        }
        let error = Error::new(message);
        match status.as_u16() {
            401 | 403 => self.auth.advise(error, &self.endpoint.host),
            404 => error.hint("check the image's name and tag"),
            429 => error.hint("try again later, log in, or add a mirror in boks.toml"),
            500.. => error.hint("try again later"),
            _ => error,
        }
    }
}

impl Source for Repository<'_> {
    fn manifest(&self, digest: Digest) -> Result<Vec<u8>> {
        self.document(&Version::Digest(digest))
    }

    /// A descriptor's `urls` are never used: they would let an image send boks anywhere.
    fn blob(&self, blob: Blob) -> Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(Download::start(self, blob)?))
    }
}

#[derive(Default)]
struct Backoff {
    retries: u32,
}

impl Backoff {
    /// Waits, at least as long as the server's `wish`, unless it is time to give up.
    fn pause(&mut self, cause: &dyn Display, wish: Option<Duration>) -> bool {
        let pause = wish
            .unwrap_or_default()
            .max(FIRST_PAUSE * (1 << self.retries));
        if self.retries == RETRIES || pause > LONGEST_PAUSE {
            return false;
        }
        ui::detail(format_args!("trying again in {pause:?} after: {cause}"));
        std::thread::sleep(pause);
        self.retries += 1;
        true
    }
}
