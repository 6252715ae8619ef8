//! `--trust` and `--untrust`: approving the project's `.boksrc`, and its `devcontainer.json`.

use std::path::Path;

use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::run::approval::{self, Approvals, Decision};
use crate::run::project::Boksrc;
use crate::workspace::Source;
use crate::{run, ui};

pub fn trust(dirs: &Dirs) -> Result<()> {
    let (boksrc, devcontainer) = nearest().context(|| "cannot approve the project's config")?;
    let say = |file: &Path, summary| {
        let path = ui::printable_line(&file.to_string_lossy());
        ui::notice(format_args!("approved {path}, which asks for:\n{summary}"));
    };
    if let Some(boksrc) = boksrc {
        say(&boksrc.path, boksrc.approve(dirs)?.summary());
    }
    if let Some(source) = devcontainer {
        Approvals::of(source.file(), dirs)
            .record(&approval::fingerprint(source.project()), Decision::Approved)?;
        say(source.file(), approval::summary(source.project()));
    }
    Ok(())
}

pub fn untrust(dirs: &Dirs) -> Result<()> {
    let (boksrc, devcontainer) = nearest().context(|| "cannot withdraw an approval")?;
    for file in boksrc
        .iter()
        .map(|boksrc| &*boksrc.path)
        .chain(devcontainer.iter().map(Source::file))
    {
        let had_any = Approvals::of(file, dirs).forget()?;
        let state = if had_any { "is no longer" } else { "was not" };
        ui::notice(format_args!("{} {state} approved", file.display()));
    }
    Ok(())
}

fn nearest() -> Result<(Option<Boksrc>, Option<Source>)> {
    let cwd = run::work_directory()?;
    let boksrc = Boksrc::nearest(&cwd);
    let devcontainer = match Source::find(&cwd) {
        // A dev container that boks cannot use must not stand in the way of a .boksrc.
        Err(_) if boksrc.is_some() => None,
        source => source?.filter(|source| matches!(source, Source::Devcontainer { .. })),
    };
    match (boksrc, devcontainer) {
        (None, None) => Err(Error::new(format!(
            "there is no .boksrc or devcontainer.json at or above {}",
            cwd.display()
        ))),
        found => Ok(found),
    }
}
