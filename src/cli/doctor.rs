//! `--doctor`: what this machine allows, and how to get the rest.

use std::path::Path;

use serde::Serialize;

use crate::backend::Backend;
use crate::config::user;
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result, Status};
use crate::run::request::Options;
use crate::run::{Exit, resolve};
use crate::ui;

const BACKENDS: [(&str, user::Backend); 4] = [
    ("native", user::Backend::Native),
    ("podman", user::Backend::Podman),
    ("docker", user::Backend::Docker),
    ("landlock", user::Backend::Landlock),
];

#[derive(Serialize)]
struct Diagnosis {
    /// Whether tools will run.
    ready: bool,
    /// The one that runs get.
    backend: &'static str,
    backends: Vec<Finding>,
    config: Finding,
    store: Finding,
}

#[derive(Serialize)]
struct Finding {
    name: String,
    works: bool,
    problem: Option<String>,
    fixes: Vec<String>,
    /// What a backend does not guarantee here.
    limits: Vec<String>,
}

pub fn doctor(options: &Options, dirs: &Dirs, json: bool) -> Result<Exit> {
    let wanted = resolve::backend(options, dirs);
    let backends = BACKENDS.map(|(name, backend)| {
        let tried =
            Backend::choose(backend, dirs).and_then(|it| it.check().map(|()| it.limits(None)));
        Finding::of(name, tried)
    });
    let [native, podman, ..] = &backends;
    let chosen = match wanted.as_ref().copied().unwrap_or_default() {
        user::Backend::Auto if !native.works && (podman.works || !cfg!(target_os = "linux")) => 1,
        wanted => (BACKENDS.iter().position(|(_, it)| *it == wanted)).unwrap_or(0),
    };
    let config = Finding::of(dirs.config.display(), wanted.map(|_| Vec::new()));
    let store = check_store(&dirs.store, BACKENDS[chosen].1).map(|()| Vec::new());
    let store = Finding::of(dirs.store.display(), store);
    let diagnosis = Diagnosis {
        ready: backends[chosen].works && config.works && store.works,
        backend: BACKENDS[chosen].0,
        backends: backends.into(),
        config,
        store,
    };
    super::show(json, &diagnosis, Diagnosis::text)?;
    Ok(Exit::Code(match diagnosis.ready {
        true => 0,
        false => Status::Failure as u8,
    }))
}

/// Looks at the nearest folder that exists, and creates nothing.
fn check_store(store: &Path, backend: user::Backend) -> Result<()> {
    let folder = store.ancestors().find(|path| path.exists());
    let folder = folder.unwrap_or(store);
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)
        .context(|| format!("cannot write to {}", folder.display()))
        .map_err(|error| error.hint("set BOKS_CACHE_DIR to a folder that you can write"))?;
    match backend {
        #[cfg(target_os = "linux")]
        user::Backend::Native | user::Backend::Landlock
            if crate::backend::native::is_noexec(folder) =>
        {
            Err(Error::new("it is on a file system mounted noexec")
                .hint("set BOKS_CACHE_DIR to a folder from which programs may run"))
        }
        _ => Ok(()),
    }
}

impl Finding {
    fn of(name: impl ToString, limits: Result<Vec<String>>) -> Self {
        let error = limits.as_ref().err();
        Self {
            name: name.to_string(),
            works: error.is_none(),
            problem: error.map(Error::to_string),
            fixes: error.map_or(Vec::new(), |error| error.hints().into()),
            limits: limits.unwrap_or_default(),
        }
    }

    fn text(&self, heading: &str, if_well: &str) -> String {
        let verdict = self.problem.as_deref().unwrap_or(if_well);
        let fixes = self.fixes.iter().map(|fix| format!("\n  hint: {fix}"));
        let limits = self.limits.iter().map(|it| format!("\n  limit: {it}"));
        let lines = verdict.to_owned() + &fixes.chain(limits).collect::<String>();
        let lines = ui::printable(&lines).replace('\n', "\n          ");
        format!("{heading:<10}{lines}\n")
    }
}

impl Diagnosis {
    fn text(&self) -> String {
        let mut text = String::new();
        for backend in &self.backends {
            let if_well = match backend.limits.is_empty() {
                true => "works, with every guarantee",
                false => "works",
            };
            text += &backend.text(&backend.name, if_well);
        }
        text += &self.config.text("config", &self.config.name);
        text += &self.store.text("store", &self.store.name);
        let verdict = match self.ready {
            true => "Tools run",
            false => "Not ready to run tools",
        };
        format!("{text}\n{verdict} on the {} backend.\n", self.backend)
    }
}
