//! Answering a registry's challenge, with a login or without one.

use std::sync::{Mutex, OnceLock};

use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Deserialize;

use super::Repository;
use super::challenge::Challenge;
use super::credentials::{self, Login, Search};
use super::endpoint::Referral;
use crate::error::{Context, Error, Result};
use crate::image::limits::read_document;

/// What goes with each request.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Pass {
    #[default]
    None,
    Basic(String, String),
    Bearer(String),
}

impl Pass {
    pub fn attach(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::None => request,
            Self::Basic(user, password) => request.basic_auth(user, Some(password)),
            Self::Bearer(token) => request.bearer_auth(token),
        }
    }
}

#[derive(Default)]
pub struct Auth {
    pass: Mutex<Pass>,
    /// Made only when the registry asks, since it may start a program.
    search: OnceLock<Search>,
}

impl Auth {
    pub fn pass(&self) -> Pass {
        self.pass.lock().expect("no holder panics").clone()
    }

    /// Adds to a refusal what is known about the login.
    pub fn advise(&self, error: Error, host: &str) -> Error {
        let search = self.search.get();
        let login = format!("`docker login {host}` or `podman login {host}`");
        let error = error.hint(match search.and_then(|search| search.login.as_ref()) {
            Some(_) => format!("check the image's name, or renew your login with {login}"),
            None => format!("check the image's name; if it is private, use {login}"),
        });
        let problems = search.into_iter().flat_map(|search| &search.problems);
        problems.fold(error, Error::hint)
    }
}

impl Repository<'_> {
    /// Replaces the pass that was `refused`, and says whether there is a new one to try.
    pub(super) fn log_in(&self, refused: &Pass, response: &Response) -> Result<bool> {
        let mut pass = self.auth.pass.lock().expect("no holder panics");
        if *pass != *refused {
            return Ok(true);
        }
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let headers: Vec<_> = headers.filter_map(|value| value.to_str().ok()).collect();
        let search = || credentials::search(self.endpoint, self.http.patience);
        let login = self.auth.search.get_or_init(search).login.as_ref();
        *pass = match (Challenge::parse(&headers.join(",")), login) {
            (Some(Challenge::Basic), Some(Login::Password { user, password })) => {
                Pass::Basic(user.clone(), password.clone())
            }
            (
                Some(Challenge::Bearer {
                    realm,
                    service,
                    scope,
                }),
                _,
            ) => {
                let realm = realm
                    .parse()
                    .context(|| "the registry's token service has no URL")?;
                Referral::TokenService.check(response.url(), &realm)?;
                let own_scope = || format!("repository:{}:pull", self.endpoint.repository);
                let mut parameters = vec![("scope", scope.unwrap_or_else(own_scope))];
                parameters.extend(service.map(|service| ("service", service)));
                Pass::Bearer(
                    self.token(&realm, &parameters, login)
                        .context(|| "cannot log in")?,
                )
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn token(
        &self,
        realm: &Url,
        wanted: &[(&str, String)],
        login: Option<&Login>,
    ) -> Result<String> {
        #[derive(Deserialize)]
        struct Answer {
            token: Option<String>,
            access_token: Option<String>,
        }

        let get = || {
            let mut url = realm.clone();
            for (name, value) in wanted {
                // In a query, unlike in a form, each scope is a parameter of its own.
                let values = value.split(|c| c == ' ' && *name == "scope");
                url.query_pairs_mut()
                    .extend_pairs(values.map(|value| (name, value)));
            }
            self.http.request(Method::GET, url)
        };
        let request = || match login {
            None => get(),
            Some(Login::Password { user, password }) => get().basic_auth(user, Some(password)),
            Some(Login::IdentityToken(token)) => {
                let grant = [
                    ("grant_type", "refresh_token".into()),
                    ("refresh_token", token.clone()),
                    ("client_id", "boks".into()),
                ];
                let post = self.http.request(Method::POST, realm.clone());
                post.form(&[wanted, &grant].concat())
            }
        };
        let response = self.persist(|| self.http.send(request()))?;
        match response.status().as_u16() {
            200 => {}
            // A login that has expired should not stand in the way of a public image.
            400 | 401 | 403 if login.is_some() => return self.token(realm, wanted, None),
            _ => return Err(self.refusal(response)),
        }
        let answer: Answer = credentials::parse(&read_document(self.http.body(response))?)?;
        let tokens = [answer.token, answer.access_token];
        let token = tokens.into_iter().flatten().find(|token| !token.is_empty());
        token.ok_or_else(|| Error::new("the token service gave no token"))
    }
}
