//! The user's own proxy, which allowed connections go on through.

use std::{env, io};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;

use super::dial::{self, Outer, Route};
use super::stream::{receive, send};
use crate::error::{Error, Result};
use crate::net::{http, socks};
use crate::plan::{Destination, Host};

pub struct Proxies(Matcher);

pub struct Proxy(Intercept);

impl Proxies {
    /// `None` if the user has none.
    pub fn from_env() -> Result<Option<Self>> {
        let (http, https) = (address_for("HTTP_PROXY")?, address_for("HTTPS_PROXY")?);
        if http.is_empty() && https.is_empty() {
            return Ok(None);
        }
        let exempt = variable("NO_PROXY").unwrap_or_default();
        let matcher = Matcher::builder().http(http).https(https).no(exempt);
        // `address_for` has refused what this would skip.
        Ok(Some(Self(matcher.build_lossy())))
    }

    pub fn choose(&self, to: &Destination, route: Route) -> Option<Proxy> {
        let scheme = match route {
            Route::Http => "http",
            Route::Tunnel => "https",
            Route::Raw if to.port == 443 => "https",
            // As outside a sandbox, ssh and database clients go straight.
            Route::Raw | Route::Forward => return None,
        };
        self.0
            .intercept(&format!("{scheme}://{to}").parse().ok()?)
            .map(Proxy)
    }
}

fn variable(name: &str) -> Option<String> {
    let set = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    set(name).or_else(|| set(&name.to_lowercase()))
}

/// Empty if there is none. One that cannot be used is an error, since going round it is no answer.
fn address_for(name: &str) -> Result<String> {
    let named = [name, "ALL_PROXY"]
        .into_iter()
        .find_map(|name| Some((name, variable(name)?)));
    let Some((name, address)) = named else {
        return Ok(String::new());
    };
    let any_url = "http://localhost".parse()?;
    let matcher = Matcher::builder().all(&address).build_lossy();
    let proxy = matcher.intercept(&any_url);
    match proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()) {
        Some("http" | "socks5" | "socks5h") => Ok(address),
        _ => Err(Error::new(format!(
            "cannot pass allowed hosts on to the proxy in {name}: it is no http:// or socks5:// URL"
        ))
        .hint(
            "change the variable, or use --cap net, with which the tool talks to the proxy itself",
        )),
    }
}

impl Proxy {
    pub async fn open(&self, to: &Destination, route: Route) -> io::Result<Outer> {
        let opened = self.negotiate(to, route).await;
        opened.map_err(|cause| io::Error::other(format!("through your proxy: {cause}")))
    }

    async fn negotiate(&self, to: &Destination, route: Route) -> io::Result<Outer> {
        let uri = self.0.uri();
        let is_http = uri.scheme_str() == Some("http");
        let proxy = Destination {
            host: uri
                .host()
                .and_then(Host::parse)
                .ok_or(io::ErrorKind::InvalidInput)?,
            port: uri.port_u16().unwrap_or(if is_http { 80 } else { 1080 }),
        };
        let stream = dial::connect(dial::resolve(&proxy).await?).await?;
        let mut proxy_login = None;
        match route {
            _ if !is_http => self.ask_by_socks(&stream, to).await?,
            Route::Http => proxy_login = Some(self.login_line()),
            _ => self.ask_by_connect(&stream, to).await?,
        }
        Ok(Outer {
            stream,
            proxy_login,
        })
    }

    fn login_line(&self) -> Vec<u8> {
        let line = |login: &[u8]| [b"Proxy-Authorization: ", login, b"\r\n"].concat();
        self.0
            .basic_auth()
            .map(|login| line(login.as_bytes()))
            .unwrap_or_default()
    }

    async fn ask_by_connect(&self, stream: &TcpStream, to: &Destination) -> io::Result<()> {
        let start = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n");
        send(
            stream,
            &[start.as_bytes(), &self.login_line(), b"\r\n"].concat(),
        )
        .await?;
        match receive(stream, http::response).await?.status {
            200..300 => Ok(()),
            status => Err(io::Error::other(format!("it answered {status}"))),
        }
    }

    async fn ask_by_socks(&self, stream: &TcpStream, to: &Destination) -> io::Result<()> {
        let login = self
            .0
            .raw_auth()
            .and_then(|(user, word)| socks::login(user, word));
        let greeting: &[u8] = match login {
            Some(_) => &[socks::VERSION, 2, socks::NO_LOGIN, socks::PASSWORD],
            None => &[socks::VERSION, 1, socks::NO_LOGIN],
        };
        send(stream, greeting).await?;
        let is_in = match (receive(stream, socks::verdict).await?, login) {
            (socks::PASSWORD, Some(login)) => {
                send(stream, &login).await?;
                receive(stream, socks::verdict).await? == socks::SUCCEEDED
            }
            (method, _) => method == socks::NO_LOGIN,
        };
        if !is_in {
            return Err(io::Error::other("it wants another login"));
        }
        send(stream, &socks::request(to)).await?;
        match receive(stream, socks::message).await?.code {
            socks::SUCCEEDED => Ok(()),
            code => Err(io::Error::other(format!(
                "it answered with SOCKS error {code}"
            ))),
        }
    }
}
