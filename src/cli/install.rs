//! `--install` and `--uninstall`: adding and removing shims.

use std::env;
use std::path::Path;

use crate::config::spec::ToolSpec;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::host_programs;
use crate::origin::Origin;
use crate::run::request::{Options, Request};
use crate::run::resolve::resolve;
use crate::tools::shims::{self, Shim};
use crate::{run, ui};

/// Installs all of `tools`, or none if one of them cannot be.
pub fn install(tools: &[ToolSpec], options: &Options, dirs: &Dirs) -> Result<()> {
    let cwd = run::work_directory()?;
    let folder = crate::tools::settings(dirs)?.shim_dir(dirs)?;
    let boks = shims::lasting_path_of_boks().context(|| "cannot install shims")?;
    let cannot = |tool: &ToolSpec| format!("cannot install {tool}");
    let mut planned = Vec::new();
    for tool in tools {
        let shim = Shim::place(tool, &folder, dirs).context(|| cannot(tool))?;
        let request = Request {
            tool: tool.clone(),
            args: Vec::new(),
            options: options.clone(),
        };
        planned.push((tool, shim, resolve(&request, dirs, &cwd)?.image));
    }
    for (tool, shim, image) in &planned {
        shim.install(&boks).context(|| cannot(tool))?;
        let guess = if image.origin == Origin::Default {
            ", a guess"
        } else {
            ""
        };
        ui::notice(format_args!(
            "installed {} ({}{guess})",
            shim.link.display(),
            image.value
        ));
    }
    warn_if_out_of_reach(&folder, planned.iter().map(|(_, shim, _)| &*shim.link));
    Ok(())
}

pub fn uninstall(tools: &[ToolSpec], dirs: &Dirs) -> Result<()> {
    let folder = crate::tools::settings(dirs)?.shim_dir(dirs)?;
    let cannot = |tool: &ToolSpec| format!("cannot uninstall {tool}");
    let mut planned = Vec::new();
    for tool in tools {
        let shim = Shim::place(tool, &folder, dirs).context(|| cannot(tool))?;
        if !shim.exists() {
            let absent = Error::new(format!("it has no shim in {}", folder.display()));
            return Err(absent.hint("boks --list shows the shims")).context(|| cannot(tool));
        }
        planned.push((tool, shim));
    }
    for (tool, shim) in planned {
        shim.uninstall().context(|| cannot(tool))?;
        ui::notice(format_args!("removed {}", shim.link.display()));
    }
    Ok(())
}

/// Says so if typing a shim's name would not run it.
fn warn_if_out_of_reach<'a>(folder: &Path, links: impl Iterator<Item = &'a Path>) {
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let real = folder.canonicalize().ok();
    let shown = folder.to_string_lossy();
    let fix = format!(
        "hint: put this in your shell's profile: export PATH={}:\"$PATH\"",
        shlex::try_quote(&shown).unwrap_or_default()
    );
    let Some(place) = path
        .iter()
        .position(|entry| entry.canonicalize().ok() == real)
    else {
        return ui::notice(format_args!("{shown} is not on PATH\n{fix}"));
    };
    for name in links.filter_map(Path::file_name) {
        let mut earlier = path[..place].iter().map(|entry| entry.join(name));
        if let Some(rival) = earlier.find(|file| host_programs::is_executable(file)) {
            ui::notice(format_args!(
                "{} comes before the shim on PATH\n{fix}",
                rival.display()
            ));
        }
    }
}
