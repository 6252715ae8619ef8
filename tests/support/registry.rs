//! A registry on loopback that records its requests and can be made to misbehave.
//!
//! `let reference = registry.push("tool:latest", &Image::probe());`

pub mod index;
pub mod podman;
pub mod real;
mod server;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub use server::{Body, Request, Response, Server, closed_port};

use super::oci::{self, Image};

type Hook = dyn Fn(&Request, Response) -> Response + Send + Sync;

pub struct Registry {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By digest, and manifests also by `REPOSITORY:TAG`.
    content: BTreeMap<String, Arc<Vec<u8>>>,
    hook: Option<Arc<Hook>>,
}

impl Registry {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |request| {
            let state = shared.lock().unwrap();
            let (response, hook) = (state.answer(request), state.hook.clone());
            drop(state);
            match hook {
                Some(hook) => hook(request, response),
                None => response,
            }
        });
        Self { server, state }
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.server.host()
    }

    /// Serves `image` as `name`, which is `REPOSITORY:TAG`, and gives its whole reference.
    pub fn push(&self, name: &str, image: &Image) -> String {
        for (digest, blob) in image.blobs() {
            self.put(&digest, blob);
        }
        self.push_document(name, &image.manifest())
    }

    /// The same for a manifest or an index alone.
    pub fn push_document(&self, name: &str, document: &Value) -> String {
        let bytes = document.to_string().into_bytes();
        self.put(&oci::digest(&bytes), bytes.clone());
        self.put(name, bytes);
        format!("{}/{name}", self.host())
    }

    /// Serves any bytes under a digest or a `REPOSITORY:TAG`.
    pub fn put(&self, name: &str, bytes: Vec<u8>) {
        let content = &mut self.state.lock().unwrap().content;
        content.insert(name.into(), bytes.into());
    }

    /// From now on `hook` sees each request with its proper answer, and gives the one to send.
    pub fn intercept(&self, hook: impl Fn(&Request, Response) -> Response + Send + Sync + 'static) {
        self.state.lock().unwrap().hook = Some(Arc::new(hook));
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        self.server.take_requests()
    }
}

impl State {
    fn answer(&self, request: &Request) -> Response {
        let found = request.path.split_once("/v2/").and_then(|(_, path)| {
            let (rest, name) = path.rsplit_once('/')?;
            let tagged = || format!("{}:{name}", rest.trim_end_matches("/manifests"));
            self.content
                .get(name)
                .or_else(|| self.content.get(&tagged()))
        });
        let Some(bytes) = found else {
            let errors =
                json!({ "errors": [{ "code": "MANIFEST_UNKNOWN", "message": "unknown" }] });
            return Response::new(404).body(errors.to_string());
        };
        if !request.is_blob() {
            let response = Response::new(200).header("Docker-Content-Digest", oci::digest(bytes));
            return response.body(bytes.to_vec());
        }
        let range = request
            .header("range")
            .and_then(|range| range.strip_prefix("bytes="));
        match range.map(|range| range.trim_end_matches('-').parse::<usize>().unwrap()) {
            None => Response::new(200).body(bytes.to_vec()),
            Some(start) => {
                let range = format!("bytes {start}-{}/{}", bytes.len() - 1, bytes.len());
                Response::new(206)
                    .header("Content-Range", range)
                    .body(&bytes[start..])
            }
        }
    }
}
