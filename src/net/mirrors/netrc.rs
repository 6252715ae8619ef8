//! Logins from `.netrc`, whose format apt's `auth.conf` shares.

use url::Url;

use super::has_login;

/// Gives `url` the first login that `netrc` has for it, unless it has one of its own.
pub fn with_login(mut url: Url, netrc: &str) -> Url {
    let lines = netrc.lines().filter(|line| !line.trim().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace);
    let (mut applies, mut login, mut password) = (false, None, None);
    while let Some(word) = words.next() {
        match word {
            "machine" | "default" if applies => break,
            "machine" => applies = words.next().is_some_and(|machine| names(machine, &url)),
            "login" => login = words.next().filter(|_| applies),
            "password" => password = words.next().filter(|_| applies),
            _ => {}
        }
    }
    if let Some(login) = login.filter(|_| !has_login(&url)) {
        // The setters escape all that needs it but the escape character.
        let escaped = |text: &str| super::unquoted(text).replace('%', "%25");
        let _ = url.set_username(&escaped(login));
        let _ = url.set_password(password.map(escaped).as_deref());
    }
    url
}

/// apt allows a scheme, a port and a path around the name.
fn names(machine: &str, url: &Url) -> bool {
    let entry = match machine.contains("://") {
        true => Url::parse(machine),
        false => Url::parse(&format!("{}://{machine}", url.scheme())),
    };
    entry.is_ok_and(|entry| {
        (entry.scheme(), entry.host()) == (url.scheme(), url.host())
            && (entry.port().is_none() || entry.port() == url.port())
            && url.path().starts_with(entry.path().trim_end_matches('/'))
    })
}
