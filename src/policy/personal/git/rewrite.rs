//! What changes in the copy of a git config file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::wildmatch::Mode;

use super::syntax::{self, Section, Setting};
use super::{FOLDER, programs};
use crate::error::Result;
use crate::policy::Draft;
use crate::policy::draft::real;
use crate::policy::personal::{Copies, in_real_folder};
use crate::repo::Repository;
use crate::{small_file, ui};

/// Settings that name a file or folder which git only reads, as `SECTION.NAME`.
const PATHS: [&str; 12] = [
    "blame.ignorerevsfile",
    "commit.template",
    "core.attributesfile",
    "core.excludesfile",
    "core.hookspath",
    "diff.orderfile",
    "gpg.allowedsignersfile",
    "gpg.revocationfile",
    "http.sslcainfo",
    "http.sslcapath",
    "init.templatedir",
    "mailmap.file",
];
const SECRET_ENDINGS: [&str; 8] = [
    "apikey",
    "api-key",
    "extraheader",
    ".pass",
    "smtppass",
    "password",
    "secret",
    "token",
];

pub fn file(draft: &mut Draft, copies: &mut Copies, file: &Path) -> Result<Vec<u8>> {
    let mut sections = syntax::read(file)?;
    for section in &mut sections {
        if section.name == "includeif" {
            adapt_condition(draft, section, file);
        } else if let Some(subsection) = &mut section.subsection {
            *subsection = without_logins(subsection);
        }
        section.settings.retain_mut(|setting| {
            let key = format!("{}.{}", section.name, setting.name);
            let is_kept = adapt(draft, copies, file, &key, setting);
            if !is_kept {
                ui::detail(format_args!(
                    "the copy of {} leaves out {key}",
                    file.display()
                ));
            }
            is_kept
        });
    }
    Ok(syntax::write(&sections))
}

/// False if the setting is to be left out.
fn adapt(
    draft: &mut Draft,
    copies: &mut Copies,
    file: &Path,
    key: &str,
    setting: &mut Setting,
) -> bool {
    let value = setting.value();
    let text = String::from_utf8_lossy(&value);
    let path = expand(draft, &value);
    match key {
        "include.path" | "includeif.path" => {
            let Some(included) = in_real_folder(&file.with_file_name("").join(path)) else {
                return false;
            };
            setting.set(copies.place_of(included).as_bytes());
        }
        "user.signingkey" if path.is_absolute() => {
            let place = format!(
                "{FOLDER}/{}.pub",
                draft.plan.mounts.within(FOLDER.as_ref()).count()
            );
            if public_half(path)
                .is_some_and(|key| draft.lend(&key, &place, "your public signing key"))
            {
                setting.set(place.as_bytes());
            }
        }
        _ if PATHS.contains(&key) && path.is_absolute() => {
            let place = format!(
                "{FOLDER}/{}-{}",
                draft.plan.mounts.within(FOLDER.as_ref()).count(),
                setting.name
            );
            if lend(draft, &path, place.clone().into()) {
                setting.set(place.as_bytes());
            }
        }
        _ if is_secret(key, &text) || programs::is_lacking(draft, key, &text) => return false,
        _ => {
            let public = without_logins(&value);
            if public != value {
                setting.set(&public);
            }
        }
    }
    true
}

fn expand(draft: &Draft, value: &[u8]) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(value));
    draft
        .inputs
        .dirs
        .expand(path)
        .unwrap_or_else(|_| path.into())
}

/// Shows a file or folder that git reads, unless that would show a secret.
pub fn lend(draft: &mut Draft, path: &Path, place: PathBuf) -> bool {
    let is_harmless = |(end, _): (PathBuf, _)| {
        let mut protected = draft.secrets.dotfiles.iter();
        let holds_secret = protected.any(|dotfile| dotfile.end.starts_with(&end));
        // Lists of public keys are usually kept in `~/.ssh`.
        let is_open = !draft.secrets.covers(&end) || holds_only_public_keys(&end);
        (end.is_file() || end.is_dir()) && is_open && !holds_secret
    };
    real(path).is_some_and(is_harmless) && draft.lend(path, place, "named by your git config")
}

/// Given only this, ssh-keygen has the agent sign.
fn public_half(key: PathBuf) -> Option<PathBuf> {
    [key.with_added_extension("pub"), key]
        .into_iter()
        .find(|file| holds_only_public_keys(file))
}

fn holds_only_public_keys(file: &Path) -> bool {
    let has_key = |line: &str| {
        let mut words = line.split_whitespace();
        words.any(|word| {
            ["ssh-", "ecdsa-", "sk-"]
                .iter()
                .any(|kind| word.starts_with(kind))
        })
    };
    small_file::read(file).is_some_and(|bytes| {
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines().map(str::trim);
        lines.all(|line| line.is_empty() || line.starts_with('#') || has_key(line))
    })
}

fn is_secret(key: &str, value: &str) -> bool {
    let is_named_so = SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending));
    (is_named_so && !key.starts_with("alias."))
        || (key == "credential.helper" && value.contains("password="))
}

/// Drops `USER:PASSWORD@` from each HTTP URL. A token often stands in for the user.
fn without_logins(mut text: &[u8]) -> Vec<u8> {
    let mut public = Vec::new();
    while let Some(at) = text.windows(3).position(|window| window == b"://") {
        let (scheme, rest) = text.split_at(at + 3);
        let is_http = scheme.ends_with(b"http://") || scheme.ends_with(b"https://");
        let authority = rest
            .split(|byte| b"/ \t\n".contains(byte))
            .next()
            .unwrap_or(rest);
        let login = authority
            .iter()
            .rposition(|&byte| byte == b'@')
            .filter(|_| is_http);
        public.extend(scheme);
        text = &rest[login.map_or(0, |at| at + 1)..];
    }
    [&public, text].concat()
}

/// Makes a `gitdir:` condition mean in the sandbox what it means on the host.
fn adapt_condition(draft: &Draft, section: &mut Section, file: &Path) {
    let condition = section.subsection.as_deref().unwrap_or_default();
    let kinds = [("gitdir:", Mode::empty()), ("gitdir/i:", Mode::IGNORE_CASE)];
    let Some((kind, case, pattern)) = kinds
        .into_iter()
        .find_map(|(kind, case)| Some((kind, case, condition.strip_prefix(kind.as_bytes())?)))
    else {
        return;
    };
    let own_folder = || Some(real(file)?.0.parent()?.to_owned());
    let (start, rest) = match pattern.split_at_checked(2) {
        Some((b"~/", _)) => (draft.home.clone(), &pattern[1..]),
        Some((b"./", _)) => (own_folder(), &pattern[1..]),
        _ => (None, pattern),
    };
    let pattern = [&*start.as_deref().map(literal).unwrap_or_default(), rest].concat();

    // git would test the path that a moved project has inside, so the test is made here.
    let top = &draft.shown[0];
    let moved = Some(top)
        .filter(|top| top.host != top.target)
        .and_then(|_| Repository::find(draft.inputs.cwd));
    let pattern = match moved.and_then(|moved| Some((top.inside(&moved.git_dir)?, moved.git_dir))) {
        Some((inside, on_host)) if is_match(&pattern, &on_host, case) => literal(&inside),
        Some(_) => return section.settings.clear(),
        None => pattern,
    };
    section.subsection = Some([kind.as_bytes(), &pattern].concat());
}

/// The pattern that matches only `path`.
fn literal(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes().iter();
    let escaped = bytes.flat_map(|byte| {
        b"*?[\\"
            .contains(byte)
            .then_some(b'\\')
            .into_iter()
            .chain([*byte])
    });
    escaped.collect()
}

fn is_match(pattern: &[u8], git_dir: &Path, case: Mode) -> bool {
    let before: &[u8] = if pattern.starts_with(b"/") {
        b""
    } else {
        b"**/"
    };
    let after: &[u8] = if pattern.ends_with(b"/") { b"**" } else { b"" };
    gix_ignore::glob::wildmatch(
        [before, pattern, after].concat().as_slice().into(),
        git_dir.as_os_str().as_bytes().into(),
        case | Mode::NO_MATCH_SLASH_LITERAL,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_logins_of_http_urls_go() {
        let cases = [
            ("https://me:p@ss@example.org/a@b", "https://example.org/a@b"),
            (
                "!f http://token@a ssh://git@b x@y",
                "!f http://a ssh://git@b x@y",
            ),
            ("git@example.org:", "git@example.org:"),
            ("https://", "https://"),
        ];
        for (text, public) in cases {
            assert_eq!(without_logins(text.as_bytes()), public.as_bytes());
        }
    }
}
