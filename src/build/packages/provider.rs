//! How each package manager is run, and how a tool then finds what it installed.
//!
//! A provider's *driver* is a short script in that manager's own language. It takes names as
//! arguments and files from [`INPUT`], and leaves what it resolved in [`VERSIONS`].

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Wanted;
use super::listing::Listing;
use crate::build::{Built, Stage};
use crate::config::spec::Provider;
use crate::net::mirrors::Mirrors;
use crate::origin::Origin;
use crate::plan::Content;
use crate::policy::step::Step;

const INPUT: &str = "/boks/input";
/// In [`INPUT`], what an earlier build left in [`VERSIONS`].
pub const RECORDED: &str = "recorded";
pub const VERSIONS: &str = "versions";
/// A driver's status where its package manager is missing.
pub const NO_MANAGER: u8 = 86;
const PURPOSE: &str = "installed packages";

/// Where the packages go. `None` for those that go all over the root.
pub fn folder(provider: Provider) -> Option<&'static Path> {
    let folder = match provider {
        Provider::Pip => "/boks/pip",
        Provider::Npm => "/boks/npm",
        Provider::Gem => "/boks/gem",
        Provider::Apt | Provider::Apk => return None,
    };
    Some(folder.as_ref())
}

/// The program that runs the driver.
pub fn interpreter(wanted: &Wanted) -> &str {
    match wanted.provider {
        Provider::Pip => wanted.python.as_deref().unwrap_or("python3"),
        Provider::Npm => "node",
        Provider::Gem => "ruby",
        Provider::Apt | Provider::Apk => "sh",
    }
}

/// The step that installs `listing` on `on`.
pub fn step(wanted: &Wanted, listing: &Listing, on: &Stage, mirrors: &Mirrors) -> Step {
    let (driver, settings): (&[&str], &[(&str, &str)]) = match wanted.provider {
        Provider::Pip => (
            &["-c", include_str!("drivers/pip.py")],
            &[
                ("PIP_BREAK_SYSTEM_PACKAGES", "1"),
                ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
                ("PIP_NO_CACHE_DIR", "1"),
                ("PIP_NO_INPUT", "1"),
                ("PIP_REQUIRE_VIRTUALENV", "0"),
                ("PIP_ROOT_USER_ACTION", "ignore"),
            ],
        ),
        Provider::Npm => (
            &["-e", include_str!("drivers/npm.js"), "--"],
            &[
                ("npm_config_audit", "false"),
                ("npm_config_fund", "false"),
                // So that a replay uses the mirror of that day.
                ("npm_config_omit_lockfile_registry_resolved", "true"),
                ("npm_config_update_notifier", "false"),
            ],
        ),
        Provider::Gem => (
            &["-e", include_str!("drivers/gem.rb"), "--"],
            &[("BUNDLE_SILENCE_ROOT_WARNING", "1")],
        ),
        Provider::Apt => (
            &["-c", include_str!("drivers/apt.sh"), "apt"],
            &[("DEBIAN_FRONTEND", "noninteractive")],
        ),
        Provider::Apk => (&["-c", include_str!("drivers/apk.sh"), "apk"], &[]),
    };
    let names = listing.names.iter().map(String::as_str);
    let command = [interpreter(wanted)]
        .into_iter()
        .chain(driver.iter().copied());

    let settings = settings.iter().copied().chain([("LC_ALL", "C.UTF-8")]);
    let settings = settings.chain(mirrors.env.iter().map(|(name, value)| (*name, &**value)));
    let settings = settings.map(|(name, value)| (name, value.into()));
    let env = settings.chain(variables(wanted.provider, on));

    let inputs = listing.files.iter();
    let inputs = inputs.map(|(name, text)| (Path::new(INPUT).join(name), text.clone().into()));
    let of_mirrors = mirrors.files.iter().chain(&mirrors.proxy_files).cloned();
    Step {
        command: command.chain(names).map(OsString::from).collect(),
        env: env.map(|(name, value)| (name.into(), value)).collect(),
        cwd: match (wanted.provider, folder(wanted.provider)) {
            (Provider::Npm, Some(folder)) => folder.into(),
            (_, Some(_)) => "/tmp".into(),
            (_, None) => "/".into(),
        },
        files: inputs.chain(of_mirrors).collect(),
        network: true,
        user: crate::plan::User::ROOT,
    }
}

/// What tells the language where the packages are, both while they are installed and afterwards.
fn variables(provider: Provider, on: &Stage) -> Vec<(&'static str, OsString)> {
    match (provider, folder(provider)) {
        // Unlike PYTHONPATH, this brings `.pth` files into effect, and no project sets it.
        (Provider::Pip, Some(folder)) => vec![("PYTHONUSERBASE", folder.into())],
        (Provider::Gem, Some(folder)) => {
            // An empty last part stands for Ruby's own folders.
            let mut path = on.env("GEM_HOME").unwrap_or(folder.as_ref()).to_owned();
            path.extend([":".as_ref(), on.env("GEM_PATH").unwrap_or_default()]);
            vec![("GEM_HOME", folder.into()), ("GEM_PATH", path)]
        }
        _ => Vec::new(),
    }
}

/// The folder of programs, within [`folder`].
fn programs(provider: Provider) -> Option<PathBuf> {
    let inner = match provider {
        Provider::Npm => "node_modules/.bin",
        _ => "bin",
    };
    Some(folder(provider)?.join(inner))
}

/// Gives `stage` the packages that were `built` on it.
pub fn attach(stage: &mut Stage, provider: Provider, built: Built, origin: Origin) {
    let Some(folder) = folder(provider) else {
        return stage.replace_root(built);
    };
    for (name, value) in variables(provider, stage) {
        stage.set_env(name, value, origin);
    }
    if provider == Provider::Pip && built.folder().join("site").exists() {
        stage.set_env("PYTHONPATH", folder.join("site"), origin);
    }
    if provider == Provider::Npm {
        // `import` knows no search path, but like `require` it looks in every folder above.
        let link = Content::Link(folder.join("node_modules"));
        stage
            .base
            .mounts
            .set("/node_modules", link, origin, PURPOSE);
    }
    stage.base.path_first.extend(programs(provider));
    stage.mount(built, folder, origin, PURPOSE);
}
