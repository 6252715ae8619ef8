//! From a blueprint and an instance to a running sandbox.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use super::instance::Instance;
use super::{Blueprint, Place};
use crate::backend::Backend;
use crate::backend::lasting::Lasting;
use crate::config::workspace::{Workspace, fill_in};
use crate::dirs::Dirs;
use crate::error::{Context, Refused, Result};
use crate::grants::{Capability, Grants, Publish};
use crate::origin::Origin;
use crate::own_files;
use crate::plan::{Guards, HOME, Routing};
use crate::policy::workspace::{Extras, Setting};
use crate::policy::{self, Inputs, Intent};
use crate::tools;

/// Refuses what the backend cannot do, before anything is built or stopped.
pub fn check(definition: &Workspace, backend: &Backend) -> Result<()> {
    let engine = match backend {
        Backend::Engine(engine) => engine,
        #[cfg(target_os = "linux")]
        _ => return backend.check_lasting(),
    };
    let network = &definition.network;
    let (is_on, has_ports) = (network.is_on(), !network.ports.is_empty());
    if !is_on && !network.hosts().is_empty() {
        Err(engine
            .cannot("keep a workspace to an allow list: its network is all or nothing")
            .hint("set network.mode to on or off; for an agent, --no-firewall turns it on"))
    } else if !is_on && has_ports {
        Err(engine
            .cannot("publish a port without granting outbound access")
            .hint("set network.mode to on"))
    } else if has_ports && definition.idle_timeout.is_some() {
        Err(engine
            .cannot("tell when a published port is unused")
            .hint("leave out idle_timeout"))
    } else {
        Ok(())
    }
}

pub fn start(
    blueprint: &Blueprint,
    place: &Place,
    instance: &Instance,
    backend: &Backend,
    dirs: &Dirs,
) -> Result<(Lasting, Setting)> {
    let definition = &blueprint.definition;
    let settings = tools::settings(dirs)?;
    let folder = place.instance().canonicalize()?;
    let mut folders = vec![(folder.join("home"), PathBuf::from(HOME))];
    for volume in &definition.volumes {
        let path = place.volumes().join(&volume.name);
        let made = own_files::create_folder(&path).and_then(|()| path.canonicalize());
        folders.push((
            made.context(|| format!("cannot create the volume {}", volume.name))?,
            volume.target.clone(),
        ));
    }
    for (cache, target) in &blueprint.caches {
        let made = own_files::create_folder(cache).and_then(|()| cache.canonicalize());
        folders.push((
            made.context(|| format!("cannot create {}", cache.display()))?,
            target.clone(),
        ));
    }
    let mut grants = grants(blueprint, instance);
    if backend.engine().is_some() {
        instance.do_without_overlay(&folder)?;
        if definition.network.is_on() {
            grants.allow_hosts.clear();
            grants
                .capabilities
                .push(Origin::Project.with(Capability::Net));
        }
    }
    let global = settings
        .pass_env
        .iter()
        .map(|name| Origin::Global.with(name.clone()));
    grants.pass_env.splice(..0, global);
    let dockerfile = definition
        .build
        .as_ref()
        .map(|path| blueprint.resolve(path))
        .transpose()?;
    let extras = Extras {
        dockerfile: dockerfile.as_deref(),
        user: definition.user.as_deref().map(String::as_str),
        folders: &folders,
        binds: &definition
            .mounts
            .iter()
            .map(|bind| bind.0.clone())
            .collect::<Vec<_>>(),
        borrowed_objects: blueprint.borrowed_objects.as_deref(),
    };
    loop {
        let base = instance.base(&folder)?;
        let inputs = Inputs {
            name: "the workspace",
            base: &base,
            command: &[Origin::Default.with("sh".into())],
            grants: &grants,
            protection: &settings.protection,
            mount_git_config: settings.mount_git_config,
            presets: &settings.presets,
            dirs,
            shim_dir: &settings.shim_dir(dirs)?,
            cwd: &blueprint.top,
            // A writable root leaves Landlock less to go by, so the scan masks all that it finds.
            guards: Guards {
                routing: Routing::Always,
                ..Guards::default()
            },
            intent: Intent::Run,
        };
        let (plan, own_folders) = policy::workspace::plan(&inputs, &extras)?;
        match backend.keep(&plan, &instance.image_root, &own_folders) {
            Err(error)
                if error.refuses(Refused::Overlay) && instance.do_without_overlay(&folder)? => {}
            started => return Ok((started?, Setting::of(&plan))),
        }
    }
}

fn grants(blueprint: &Blueprint, instance: &Instance) -> Grants {
    let (definition, origin) = (&blueprint.definition, Origin::Project);
    let is_taken = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err();
    let publish = |port: Publish| Publish {
        host: port
            .host
            .filter(|&port| !(blueprint.ports_may_move && is_taken(port))),
        ..port
    };
    let passed = definition.pass_env.iter().chain(&definition.secrets);
    let from_image = |name: &str, default: &str| {
        let mut variables = instance.image_config.variables();
        let known = variables.rfind(|(known, _)| *known == name);
        Some(known.map_or(default, |(_, value)| value).to_owned())
    };
    let env = definition.env.iter();
    let env = env.map(|(name, value)| (name.to_string().into(), fill_in(value, from_image).into()));
    Grants {
        capabilities: vec![origin.with(Capability::Rw)],
        pass_env: passed.map(|name| origin.with(name.to_string())).collect(),
        env: env.map(|variable| origin.with(variable)).collect(),
        ports: definition
            .network
            .ports
            .iter()
            .map(|port| origin.with(publish(port.0)))
            .collect(),
        allow_hosts: definition
            .network
            .hosts()
            .into_iter()
            .map(|host| origin.with(host))
            .collect(),
        ..Grants::default()
    }
}
