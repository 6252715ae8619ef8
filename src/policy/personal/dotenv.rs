//! `dotenv`: the values of a project's dotenv files, without the files.

use std::ffi::OsStr;
use std::path::Path;

use crate::config::dotenv::{self, Variables};
use crate::config::file;
use crate::error::{Context, Error, Result};
use crate::grants::DotenvFile;
use crate::origin::Origin;
use crate::policy::Draft;
use crate::policy::protected::matches;
use crate::{symlinks, ui};

/// These choose what code a program loads, runs or installs, or where it finds settings that do.
/// A dotenv file needs no approval, so it may not.
#[rustfmt::skip]
const CHOOSE_CODE: &[&str] = &[
    // The loader, libc and OpenSSL
    "LD_*", "DYLD_*", "GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH", "OPENSSL_*",
    "SSL_CERT_*", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
    // The sandbox itself
    "BOKS_*", "HOME", "PATH", "PWD", "SSH_AUTH_SOCK", "XDG_*",
    // Shells, and programs that others start
    "BASH_ENV", "BASH_FUNC_*", "BASHOPTS", "BROWSER", "CDPATH", "EDITOR", "EXINIT", "FPATH", "IFS",
    "LESSCLOSE", "LESSOPEN", "MANPAGER", "PAGER", "PROMPT_COMMAND", "PS0", "PS1", "PS2", "PS4",
    "SHELL", "SHELLOPTS", "SSH_ASKPASS", "VIMINIT", "VISUAL", "ZDOTDIR",
    "GIT_*DIR", "GIT_*EDITOR", "GIT_ALLOW_PROTOCOL", "GIT_ASKPASS", "GIT_CONFIG*", "GIT_EXEC_PATH",
    "GIT_EXTERNAL_DIFF", "GIT_PAGER", "GIT_PROXY_COMMAND", "GIT_SSH*", "GIT_SSL_*", "GIT_WORK_TREE",
    // JavaScript
    "BUN_*", "COREPACK_*", "DENO_*", "NODE_COMPILE_CACHE", "NODE_EXTRA_CA_CERTS", "NODE_OPTIONS",
    "NODE_PATH", "NODE_REPL_EXTERNAL_MODULE", "NODE_TLS_REJECT_UNAUTHORIZED", "NPM_CONFIG_*",
    "PNPM_*", "YARN_*",
    // Python
    "PIP_*", "PYTHONBREAKPOINT", "PYTHONEXECUTABLE", "PYTHONHOME", "PYTHONINSPECT", "PYTHONPATH",
    "PYTHONPLATLIBDIR", "PYTHONPYCACHEPREFIX", "PYTHONSTARTUP", "PYTHONUSERBASE", "PYTHONWARNINGS",
    "PYTHON_PRESITE", "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "UV_*", "VIRTUAL_ENV",
    // Ruby, Perl, PHP and Lua
    "BUNDLE_*", "GEM_*", "GEMRC", "IRBRC", "RUBYGEMS_GEMDEPS", "RUBYLIB", "RUBYOPT", "RUBYPATH",
    "PERL5*", "PERLLIB", "COMPOSER", "COMPOSER_HOME", "PHPRC", "PHP_INI_SCAN_DIR", "LUA_*",
    // Java and .NET
    "*JAVA_OPTIONS", "CLASSPATH", "GRADLE_OPTS", "JAVA_HOME", "JAVA_OPTS", "JAVA_TOOL_OPTIONS",
    "MAVEN_OPTS", "CORECLR_*", "DOTNET_ADDITIONAL_DEPS", "DOTNET_ROOT", "DOTNET_STARTUP_HOOKS",
    // Compilers and build tools
    "AR", "CC", "CXX", "LD", "CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "MAKEFILES", "MAKEFLAGS",
    "CARGO_*", "RUSTC*", "RUSTDOC*", "RUSTFLAGS", "RUSTUP_*", "CGO_*", "GOENV", "GOFLAGS", "GOPATH",
    "GOPROXY", "GOROOT", "GOTOOLCHAIN",
];

pub fn inject(draft: &mut Draft) -> Result<()> {
    let mut variables = Variables::new();
    for file in &draft.inputs.grants.dotenv {
        let earlier = variables.clone();
        read(draft, &file.value, &mut variables)?;
        let changed = variables
            .iter()
            .filter(|(name, value)| earlier.get(*name) != Some(value));
        for (name, value) in changed {
            let present = draft.plan.env.get(OsStr::new(name));
            if chooses_code(name, value, draft.inputs.cwd) {
                let file = file.value.path.display();
                ui::detail(format_args!(
                    "{file} may not set {name}: it chooses what code loads"
                ));
            } else if present.is_none_or(|present| present.origin != Origin::Host) {
                draft.set_env(name, value, file.origin);
            }
        }
    }
    Ok(())
}

fn read(draft: &Draft, file: &DotenvFile, variables: &mut Variables) -> Result<()> {
    let (start, root) = match &file.folder {
        Some(folder) => (&**folder, folder.as_path().min(draft.project())),
        None => (draft.inputs.cwd, draft.project()),
    };
    let path = start.join(draft.inputs.dirs.expand(&file.path)?);
    let or_without = |error: Error| {
        let entry = format!("!{}", file.path.display());
        error.hint(format!(
            "to run without it, add {entry:?} to the tool's `dotenv`"
        ))
    };
    let content = || match path.metadata() {
        // `.env` is also a common name for a Python virtual environment.
        Ok(metadata) if metadata.is_dir() => Ok(None),
        Ok(_) if draft.secrets.covers(&symlinks::follow(&path)?.end) => {
            Err(Error::new("it leads to a protected dotfile"))
        }
        _ => file::read_inside(root, &path),
    };
    content()
        .context(|| format!("cannot read {}", path.display()))
        .and_then(|content| {
            dotenv::parse(&path, content.as_ref().map_or("", |c| &c.text), variables)
        })
        .map_err(or_without)
}

fn chooses_code(name: &str, value: &str, cwd: &Path) -> bool {
    // To `sh` it names a start-up file, but to most projects a stage, such as `production`.
    if name == "ENV" {
        let is_word = |c: char| c.is_alphanumeric() || "-_".contains(c);
        return !value.chars().all(is_word) || cwd.join(value).is_file();
    }
    let name = name.to_ascii_uppercase();
    CHOOSE_CODE
        .iter()
        .any(|pattern| matches(pattern, name.as_ref()))
}
