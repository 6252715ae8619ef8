//! Where a package manager downloads from beside the user's mirrors, read from its own files.

use std::path::{Path, PathBuf};

use url::Url;

use super::{Mirrors, User, apk, apt};
use crate::config::spec::Provider;
use crate::image::View;

/// Within `site-packages`. It names the index and the host of the files.
const PIP_INDEX: &str = "pip/_internal/models/index.py";
/// Within a prefix: as npm installs itself, and as Debian does.
const NPM_OPTIONS: [&str; 2] = [
    "lib/node_modules/npm/node_modules/npm-registry-fetch/lib/default-opts.js",
    "share/nodejs/npm/node_modules/npm-registry-fetch/lib/default-opts.js",
];

#[derive(Debug, Default)]
pub struct Defaults {
    pub from_host: Vec<Url>,
    /// On the word of the image alone.
    pub from_image: Vec<Url>,
}

impl User {
    /// `prefixes` are folders in `root` that have a `bin` and a `lib`.
    pub fn defaults(
        &self,
        manager: Provider,
        mirrors: &Mirrors,
        root: &Path,
        prefixes: &[PathBuf],
    ) -> Defaults {
        let image = View::new(root);
        let built_in = match manager {
            Provider::Pip => of_pip,
            Provider::Npm => of_npm,
            Provider::Gem => return Defaults::default(),
            Provider::Apt => return listed(apt::addresses(&image, mirrors)),
            Provider::Apk => return listed(apk::addresses_in(&image, mirrors)),
        };
        let system = ["/usr", "/usr/local"].map(Path::new);
        let on_host = system
            .iter()
            .find_map(|prefix| built_in(&self.system, prefix));
        let in_image = || prefixes.iter().find_map(|prefix| built_in(&image, prefix));
        let mut found = Defaults::default();
        let (list, urls) = match on_host {
            Some(urls) => (&mut found.from_host, urls),
            None => (&mut found.from_image, in_image().unwrap_or_default()),
        };
        // A user may spell out the default index, which still needs its host for files.
        let is_named = |url: &Url| mirrors.sources.iter().any(|own| own.host() == url.host());
        if !mirrors.replaces_default || urls.iter().any(is_named) {
            *list = urls;
        }
        found
    }
}

fn listed(addresses: Vec<String>) -> Defaults {
    let urls = addresses.iter().filter_map(|text| Url::parse(text).ok());
    Defaults {
        from_host: Vec::new(),
        from_image: urls
            .filter(|url| url.scheme().starts_with("http"))
            .collect(),
    }
}

fn of_pip(root: &View, prefix: &Path) -> Option<Vec<Url>> {
    let is_python = |folder: &PathBuf| {
        folder
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"python3"))
    };
    let pythons = root.list(prefix.join("lib")).into_iter().filter(is_python);
    let folders =
        pythons.flat_map(|python| ["dist-packages", "site-packages"].map(|f| python.join(f)));
    let text = folders
        .into_iter()
        .find_map(|folder| root.text(folder.join(PIP_INDEX)))?;
    let (_, call) = text.split_once("\nPyPI = PackageIndex(")?;
    let mut arguments = strings(call.split(')').next()?);
    let index = Url::parse(arguments.next()?).ok()?;
    let files = Url::parse(&format!("https://{}", arguments.next()?)).ok()?;
    Some(vec![index, files])
}

fn of_npm(root: &View, prefix: &Path) -> Option<Vec<Url>> {
    let text = NPM_OPTIONS
        .iter()
        .find_map(|file| root.text(prefix.join(file)))?;
    let (_, rest) = text.split_once(" registry:")?;
    Some(vec![Url::parse(strings(rest).next()?).ok()?])
}

/// The quoted parts of a piece of source code.
fn strings(code: &str) -> impl Iterator<Item = &str> {
    code.split(['"', '\'']).skip(1).step_by(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn npms_registry_is_found_in_its_own_layout_and_in_debians() {
        for (prefix, npm) in [
            ("/usr/local", "usr/local/lib/node_modules/npm"),
            ("/usr", "usr/share/nodejs/npm"),
        ] {
            let root = tempfile::tempdir().unwrap();
            let folder = root
                .path()
                .join(npm)
                .join("node_modules/npm-registry-fetch/lib");
            std::fs::create_dir_all(&folder).unwrap();
            let options =
                "module.exports = {\n  method: 'GET',\n  registry: 'https://npm.example/',\n}";
            std::fs::write(folder.join("default-opts.js"), options).unwrap();
            let found = of_npm(&View::new(root.path()), prefix.as_ref()).unwrap();
            assert_eq!(found, [Url::parse("https://npm.example/").unwrap()]);
        }
    }
}
