//! The mirror in the host's apt sources, and apt's own proxy.

use std::path::PathBuf;

use super::{Findings, Mirrors, User, netrc, unquoted, web_address};
use crate::error::Result;
use crate::image::View;

/// The two parts of a distribution that are often served from different places.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Archive {
    Main,
    Security,
}

/// A `deb` line or stanza.
#[derive(Default)]
struct Source<'a> {
    uris: Vec<&'a str>,
    suites: Vec<&'a str>,
    components: Vec<&'a str>,
    signed_by: Option<&'a str>,
}

struct Release {
    id: String,
    codename: String,
}

pub fn find(user: &User, image: &View, found: &mut Findings) -> Result<()> {
    proxy(user, found)?;
    let (own, wanted) = (Release::of(&user.system), Release::of(image));
    if own.id != wanted.id {
        return Ok(());
    }
    let own_lists = lists(&user.system);
    let own_sources: Vec<_> = own_lists.iter().flat_map(|(_, t)| sources(t)).collect();
    let logins = with_parts(&user.system, "/etc/apt/auth.conf");
    let logins: Vec<_> = logins.filter_map(|file| user.system.text(file)).collect();

    let mut mirrors = Vec::new();
    for archive in [Archive::Main, Archive::Security] {
        let serves = |source: &&Source| source.archive(&own) == Some(archive);
        let uris = own_sources.iter().filter(serves).flat_map(|s| &s.uris);
        for uri in uris.flat_map(|uri| unlisted(&user.system, uri)) {
            if let Some(url) = web_address(&uri, "a source in /etc/apt")? {
                let url = netrc::with_login(url, &logins.join("\n"));
                mirrors.push((archive, found.source(url)));
                break;
            }
        }
    }

    // The image keeps its own suites and keys.
    for (file, text) in lists(image) {
        let mut edits = Vec::new();
        for source in sources(&text) {
            let archive = source.archive(&wanted);
            if let Some((_, mirror)) = mirrors.iter().find(|(a, _)| Some(*a) == archive) {
                edits.extend(source.uris.iter().map(|&uri| (uri, mirror)));
            }
        }
        let mut redirected = text.clone();
        for (uri, mirror) in edits.into_iter().rev() {
            let start = uri.as_ptr().addr() - text.as_ptr().addr();
            redirected.replace_range(start..start + uri.len(), mirror);
        }
        if let Some(file) = image.resolve(&file).filter(|_| redirected != text) {
            found.mirrors.files.push((file, redirected.into()));
        }
    }
    Ok(())
}

/// Of all the sources that apt is going to have in the sandbox.
pub fn addresses(image: &View, mirrors: &Mirrors) -> Vec<String> {
    let texts = lists(image)
        .into_iter()
        .filter_map(|(file, _)| mirrors.text_of(image, &file));
    let mut all = Vec::new();
    for text in texts {
        let uris = sources(&text).into_iter().flat_map(|source| source.uris);
        all.extend(uris.flat_map(|uri| unlisted(image, uri)));
    }
    all
}

/// Such as apt-cacher-ng's `Acquire::http::Proxy "URL";`.
fn proxy(user: &User, found: &mut Findings) -> Result<()> {
    let named = user.variable("APT_CONFIG").and_then(|file| user.path(file));
    let is_read = |file: &PathBuf| file.extension().is_none_or(|ending| ending == "conf");
    let parts = user.system.list("/etc/apt/apt.conf.d");
    let parts = parts.into_iter().filter(is_read);
    let files = named.into_iter().chain(parts);
    let files = files.chain(["/etc/apt/apt.conf".into()]);

    let mut settings = String::new();
    for text in files.filter_map(|file| user.system.text(file)) {
        for (name, rest) in text.lines().filter_map(|line| line.split_once('"')) {
            let words = name.split(|c: char| c.is_whitespace() || "{:".contains(c));
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            let name = words.join("::").to_lowercase();
            let value = rest.split('"').next().unwrap_or(rest);
            if ["acquire::http::proxy", "acquire::https::proxy"].contains(&name.as_str()) {
                let url = web_address(value, &name)?;
                let value = url.map_or("DIRECT".into(), |url| found.address(url));
                settings += &format!("{name} \"{value}\";\n");
            }
        }
    }
    if !settings.is_empty() {
        let file = "/etc/apt/apt.conf.d/99boks-proxy".into();
        found.mirrors.proxy_files.push((file, settings.into()));
    }
    Ok(())
}

impl Release {
    fn of(root: &View) -> Self {
        let text = root.text("/etc/os-release").unwrap_or_default();
        let field = |name| {
            let value = text.lines().find_map(|line| line.strip_prefix(name));
            unquoted(value.unwrap_or_default().trim()).to_owned()
        };
        Self {
            id: field("ID="),
            codename: field("VERSION_CODENAME="),
        }
    }
}

impl Source<'_> {
    /// `None` for a third party's repository, which has its own key, suite or components.
    fn archive(&self, release: &Release) -> Option<Archive> {
        let suite = self.suites.first()?;
        let (name, pocket) = suite.split_once(['-', '/']).unwrap_or((suite, ""));
        let keyring = format!("/{}-archive-", release.id);
        let has_own_key = self.signed_by.map(|key| key.contains(&keyring));
        let is_rolling = ["stable", "testing", "unstable", "sid"].contains(&name);
        // Vendors call their one suite `stable` too.
        let is_vendor = name == "stable" && has_own_key.is_none() && {
            !self.uris.iter().any(|uri| uri.contains(&release.id))
        };
        let is_own = (name == release.codename || is_rolling && !is_vendor)
            && has_own_key != Some(false)
            && self.components.contains(&"main");
        match pocket {
            _ if !is_own => None,
            "security" => Some(Archive::Security),
            "" | "updates" | "backports" => Some(Archive::Main),
            _ => None,
        }
    }
}

fn with_parts(root: &View, file: &str) -> impl Iterator<Item = PathBuf> {
    std::iter::once(file.into()).chain(root.list(format!("{file}.d")))
}

fn lists(root: &View) -> Vec<(PathBuf, String)> {
    with_parts(root, "/etc/apt/sources.list")
        .filter(|file| {
            file.extension()
                .is_some_and(|e| e == "list" || e == "sources")
        })
        .filter_map(|file| Some((file.clone(), root.text(file)?)))
        .collect()
}

/// Cloud machines keep their addresses in a file, which `mirror+file:` names.
fn unlisted(root: &View, uri: &str) -> Vec<String> {
    let Some(file) = uri.strip_prefix("mirror+file:") else {
        return vec![uri.to_owned()];
    };
    let text = root.text(file).unwrap_or_default();
    let first_words = text.lines().filter_map(|l| l.split_whitespace().next());
    first_words.map(str::to_owned).collect()
}

/// Reads both of apt's formats. The words are slices of `text`, in order.
fn sources(text: &str) -> Vec<Source<'_>> {
    let mut all = Vec::new();
    let (mut stanza, mut is_enabled, mut field) = (Source::default(), true, String::new());
    for line in text.lines().chain([""]) {
        if line.trim().is_empty() {
            all.extend(Some(std::mem::take(&mut stanza)).filter(|_| is_enabled));
            is_enabled = true;
            continue;
        }
        let line = line.split('#').next().unwrap_or(line);
        if let Some(source) = one_line(line) {
            all.push(source);
            continue;
        }
        let value = match line.split_once(':') {
            Some((name, value)) if !line.starts_with([' ', '\t']) => {
                field = name.to_lowercase();
                value
            }
            _ => line,
        };
        match field.as_str() {
            "uris" => stanza.uris.extend(value.split_whitespace()),
            "suites" => stanza.suites.extend(value.split_whitespace()),
            "components" => stanza.components.extend(value.split_whitespace()),
            "signed-by" => _ = stanza.signed_by.get_or_insert(value),
            "enabled" if value.trim().eq_ignore_ascii_case("no") => is_enabled = false,
            _ => {}
        }
    }
    all
}

/// `deb [OPTIONS] URI SUITE COMPONENT...`
fn one_line(line: &str) -> Option<Source<'_>> {
    let (_, rest) = (line.trim().split_once([' ', '\t'])).filter(|(kind, _)| *kind == "deb")?;
    let options = rest
        .trim()
        .strip_prefix('[')
        .and_then(|r| r.split_once(']'));
    let (options, rest) = options.unwrap_or(("", rest));
    let mut words = rest.split_whitespace();
    Some(Source {
        uris: vec![words.next()?],
        suites: vec![words.next()?],
        components: words.collect(),
        signed_by: (options.split_whitespace()).find_map(|o| o.strip_prefix("signed-by=")),
    })
}
