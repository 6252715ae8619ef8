//! `--trust` and `--untrust`: approving the project's `.boksrc`.

use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::run::approval::Approvals;
use crate::run::project::Boksrc;
use crate::ui;

pub fn trust() -> Result<()> {
    let boksrc = nearest().context(|| "cannot approve the project's config")?;
    let approved = boksrc.approve(&Dirs::from_env()?)?;
    let path = ui::printable_line(&boksrc.path.to_string_lossy());
    ui::notice(format_args!(
        "approved {path}, which asks for:\n{}",
        approved.summary()
    ));
    Ok(())
}

pub fn untrust() -> Result<()> {
    let boksrc = nearest().context(|| "cannot withdraw an approval")?;
    let had_any = Approvals::of(&boksrc.path, &Dirs::from_env()?).forget()?;
    let state = if had_any { "is no longer" } else { "was not" };
    ui::notice(format_args!("{} {state} approved", boksrc.path.display()));
    Ok(())
}

fn nearest() -> Result<Boksrc> {
    let cwd = std::env::current_dir()?;
    Boksrc::nearest(&cwd)
        .ok_or_else(|| Error::new(format!("there is no .boksrc at or above {}", cwd.display())))
}
