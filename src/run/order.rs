//! Sorts the packages that a tool asks for by provider.

use std::ffi::OsString;
use std::path::Path;

use super::resolve::Additions;
use crate::build::packages::{ListFile, Order};
use crate::config::spec::{Package, Provider};
use crate::error::{Error, Result};
use crate::origin::Sourced;
use crate::tools::Source;

/// What the tool that is run has in common with those that are composed.
pub struct Tool<'a> {
    pub name: &'a str,
    pub image: &'a Source,
    pub command: Option<&'a Sourced<Vec<OsString>>>,
    pub additions: &'a Additions,
}

impl Tool<'_> {
    /// The command's first word.
    pub fn program(&self) -> Option<&str> {
        self.command?.value.first()?.to_str()
    }

    /// The program's name without its folder and version: `python` for `/usr/bin/python3.12`.
    pub fn family(&self) -> &str {
        let program = self.program().unwrap_or(self.name);
        let name = program.rsplit('/').next().unwrap_or(program);
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
    }

    /// The entry's provider, or else the one that goes with the program.
    pub fn provider(&self) -> Option<Provider> {
        let declared = self.additions.provider.as_ref();
        declared
            .map(|provider| provider.value)
            .or(match self.family() {
                "python" | "pypy" | "pip" => Some(Provider::Pip),
                "node" | "nodejs" | "npm" | "npx" => Some(Provider::Npm),
                "ruby" | "irb" => Some(Provider::Gem),
                _ => None,
            })
    }
}

pub fn of(tool: &Tool, cwd: &Path) -> Result<Order> {
    let mut order = Order::new(tool.image.to_string());
    let mut add = |package: Package, origin| {
        let names = &mut order.part(package.provider, origin).names;
        names.extend(Some(package.requirement).filter(|name| !names.contains(name)));
    };
    for package in &tool.additions.packages {
        add(package.value.clone(), package.origin);
    }
    for Sourced { value, origin } in &tool.additions.inline_packages {
        let package = value.parse().or_else(|_| {
            let requirement = value.clone();
            let package = |provider| Package {
                provider,
                requirement,
            };
            tool.provider()
                .map(package)
                .ok_or_else(|| no_provider(tool.name, value))
        });
        add(package?, *origin);
    }
    for Sourced { value, origin } in &tool.additions.package_files {
        order.part(value.provider, *origin).files.push(ListFile {
            path: value.path.clone(),
            cwd: cwd.into(),
        });
    }
    let python = tool
        .program()
        .filter(|&program| program != "python3" && matches!(tool.family(), "python" | "pypy"));
    for part in order
        .wanted
        .iter_mut()
        .filter(|part| part.provider == Provider::Pip)
    {
        part.python = python.map(String::from);
    }
    Ok(order)
}

fn no_provider(tool: &str, package: &str) -> Error {
    Error::new(format!(
        "cannot install {package} for {tool}: nothing says with which package manager"
    ))
    .hint(format!(
        "name one, as in {tool}:apt:{package}, or give the tool's entry a `provider`"
    ))
}
