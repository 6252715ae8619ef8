//! Carries over the caller's terminal, language and time zone, in a form that the image can use.

use std::env;
use std::path::{Path, PathBuf};

use super::Draft;
use crate::origin::Origin;
use crate::plan::Root;
use crate::small_file;

pub const AS_THEY_ARE: [&str; 13] = [
    "CI",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORFGBG",
    "COLORTERM",
    "COLUMNS",
    "FORCE_COLOR",
    "LANGUAGE",
    "LINES",
    "LS_COLORS",
    "NO_COLOR",
    "TERM",
    "TERM_PROGRAM",
];
const LOCALE_VARIABLES: [&str; 8] = [
    "LANG",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
];
pub const TERMINFO: [&str; 3] = ["/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo"];
const ZONES: &str = "/usr/share/zoneinfo";

pub fn carry_over(draft: &mut Draft) {
    for name in AS_THEY_ARE {
        draft.pass_env(name);
    }
    for name in LOCALE_VARIABLES {
        if let Some(locale) = env::var(name).ok().filter(|locale| !locale.is_empty()) {
            draft.set_env(name, usable_locale(draft, &locale), Origin::Host);
        }
    }
    time_zone(draft);
    if draft.plan.mounts.get("/dev/console".as_ref()).is_some() {
        terminal_description(draft);
    }
}

/// A locale that the image lacks would bring warnings, and ASCII.
fn usable_locale<'a>(draft: &Draft, locale: &'a str) -> &'a str {
    let is_built_in = matches!(locale, "C" | "POSIX" | "C.UTF-8");
    if is_built_in || matches!(draft.plan.root, Root::Empty) || has_locale(draft, locale) {
        return locale;
    }
    "C.UTF-8"
}

fn has_locale(draft: &Draft, locale: &str) -> bool {
    /// The archive's table of names comes first, and ends well before this.
    const ARCHIVE_HEAD: u64 = 128 << 10;

    let stored = match locale.split_once('.') {
        Some((language, charset)) => {
            format!("{language}.{}", charset.replace('-', "").to_lowercase())
        }
        None => locale.into(),
    };
    let in_archive = || {
        let head = small_file::head(
            &draft.base_file("/usr/lib/locale/locale-archive")?,
            ARCHIVE_HEAD,
        )?;
        Some(
            head.split(|&byte| byte == 0)
                .any(|name| name == stored.as_bytes()),
        )
    };
    draft
        .base_file(format!("/usr/lib/locale/{stored}"))
        .is_some()
        || in_archive().unwrap_or(false)
}

/// By name where the image knows the zone, since Java and Node understand nothing else.
fn time_zone(draft: &mut Draft) {
    const OWN_COPY: &str = "/boks/localtime";

    let setting = env::var("TZ").ok();
    let file = Path::new(ZONES).join(
        setting
            .as_deref()
            .map_or("/etc/localtime", |zone| zone.trim_start_matches(':')),
    );
    let linked = std::fs::read_link(&file)
        .ok()
        .filter(|_| !file.starts_with(ZONES));
    let path = linked.as_deref().unwrap_or(&file).to_string_lossy();
    match path.rsplit_once("zoneinfo/").map(|(_, name)| name) {
        Some("UTC" | "Etc/UTC") if setting.is_none() => {}
        Some(name)
            if !name.is_empty() && draft.base_file(Path::new(ZONES).join(name)).is_some() =>
        {
            draft.set_env("TZ", name, Origin::Host);
        }
        _ if is_zone(&file) && draft.lend(&file, OWN_COPY, "time zone") => {
            draft.set_env("TZ", format!(":{OWN_COPY}"), Origin::Host)
        }
        // A rule such as `EST5EDT,M3.2.0,M11.1.0` needs no file.
        _ => draft.pass_env("TZ"),
    }
}

fn is_zone(file: &Path) -> bool {
    small_file::head(file, 4).is_some_and(|magic| magic == b"TZif")
}

/// Images know few terminals, and none of the newer ones.
fn terminal_description(draft: &mut Draft) {
    const OWN_FOLDER: &str = "/boks/terminfo";

    let Some(term) = env::var("TERM").ok().filter(|term| !term.contains('/')) else {
        return;
    };
    let Some(initial) = term.chars().next().filter(char::is_ascii_alphanumeric) else {
        return;
    };
    let entry = format!("{initial}/{term}");
    let own = [
        env::var_os("TERMINFO").map(PathBuf::from),
        draft.home.as_ref().map(|home| home.join(".terminfo")),
    ];
    let shared = TERMINFO.map(PathBuf::from);
    let mut files = own
        .into_iter()
        .flatten()
        .chain(shared)
        .map(|folder| folder.join(&entry));
    if let Some(file) = files.find(|file| file.is_absolute() && file.is_file()) {
        draft.lend(&file, Path::new(OWN_FOLDER).join(entry), "your terminal");
        draft.set_env("TERMINFO", OWN_FOLDER, Origin::Host);
    }
}
