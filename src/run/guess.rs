//! Names that no entry gives an image: a guess at the fallback registry, or advice.

use super::prompt::Terminal;
use super::resolve::Resolved;
use crate::config::mistake;
use crate::config::user::Settings;
use crate::dirs::Dirs;
use crate::error::{Error, Result};
use crate::origin::Origin;
use crate::store::Store;
use crate::tools::{Catalog, Source};
use crate::{host_programs, image, ui};

/// Where the fallback registry would have the tool.
pub(super) fn image(
    name: &str,
    settings: &Settings,
    groups: &std::collections::BTreeSet<String>,
    dirs: &Dirs,
) -> Result<Source> {
    if name.contains('/') {
        return Err(Error::new("a tool is named without a path")
            .hint(format!("to run a program of the host, write {name}@host"))
            .hint("to run a command in an image, write boks --image IMAGE COMMAND"));
    }
    if groups.contains(name) {
        return Err(
            Error::new(format!("`{name}` is a group of tools")).hint(format!(
                "put its members on another tool's PATH: boks -e {name} bash"
            )),
        );
    }
    let registry = settings.fallback_registry.as_ref();
    let guessed =
        registry.map(|registry| format!("{}/{name}:latest", registry.trim_end_matches('/')));
    guessed
        .and_then(|image| image.parse().ok())
        .ok_or_else(|| with_advice(unknown(name), name, dirs))
}

/// Call this before fetching a run's image. If that is a guess that was never pulled, it asks on
/// a terminal, and otherwise says so.
pub fn confirm_first_pull(resolved: &Resolved, store: &Store, dirs: &Dirs) -> Result<()> {
    let (Origin::Default, Source::Image(reference)) =
        (resolved.image.origin, &resolved.image.value)
    else {
        return Ok(());
    };
    if resolved.images.offline || image::stored(store, reference)?.is_some() {
        return Ok(());
    }
    let unknown = unknown(&resolved.name);
    let Some(mut terminal) = Terminal::open() else {
        ui::notice(format_args!("{unknown}; trying {reference}"));
        return Ok(());
    };
    if terminal.confirm(&format!("{unknown}; pull {reference}?"))? {
        return Ok(());
    }
    Err(with_advice(
        Error::new(format!("did not pull {reference}")),
        &resolved.name,
        dirs,
    ))
}

fn unknown(name: &str) -> Error {
    Error::new(format!(
        "neither boks.toml nor the index has an image for `{name}`"
    ))
}

pub(super) fn with_advice(mut error: Error, name: &str, dirs: &Dirs) -> Error {
    if let Ok(catalog) = Catalog::load(dirs)
        && let Some(nearest) = mistake::nearest(name, catalog.names()).filter(|&near| near != name)
    {
        error = error.hint(format!("did you mean `{nearest}`?"));
    }
    if std::path::Path::new(name).is_file() {
        error = error.hint(format!(
            "{name} is a file: put a tool in front of it, or install its packages with -e @PROVIDER:{name}"
        ));
    }
    if host_programs::find(name).is_some() {
        error = error.hint(format!(
            "to sandbox the one that is installed, write {name}@host"
        ));
    }
    let config = dirs.config.display();
    error.hint(format!(
        "add {name} = \"IMAGE\" under [tools] in {config}, or use --image"
    ))
}
