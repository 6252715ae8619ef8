//! The arguments of `run` or `create` that give a container what a plan says.
//!
//! Whatever an engine's config file could widen is spelled out, even where it is the default.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use super::variables::Variables;
use super::{Engine, filter, mounts, roots};
use crate::backend::outbox::Outbox;
use crate::engine::Kind;
use crate::error::{Context, Result};
use crate::plan::{HOSTNAME, Network, Plan, Root, User};
use crate::ui;

const COMMON: [&str; 9] = [
    "--pull=never",
    "--init",
    "--entrypoint=",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    // The other way to pass SELinux would relabel the user's files.
    "--security-opt=label=disable",
    "--ipc=private",
    "--log-driver=none",
    "--no-healthcheck",
];
const PODMAN: [&str; 10] = [
    "--pid=private",
    "--uts=private",
    "--http-proxy=false",
    "--unsetenv-all",
    "--no-hosts",
    "--passwd=false",
    "--read-only-tmpfs=false",
    "--image-volume=ignore",
    "--systemd=false",
    "--sdnotify=ignore",
];
const DOCKER: [&str; 2] = ["--userns=host", "--cgroupns=private"];
/// Only local podman can turn detaching off, so the others get keys that nobody types.
const UNLIKELY_KEYS: &str = "ctrl-^,ctrl-],ctrl-^,ctrl-_,ctrl-^,ctrl-^,ctrl-],ctrl-_";
/// Package managers expect root to get past the modes of the image's files, and apk to chroot.
const BUILD: [&str; 3] = [
    "--cap-add=DAC_OVERRIDE",
    "--cap-add=FOWNER",
    "--cap-add=SYS_CHROOT",
];

pub struct Container {
    pub options: Vec<String>,
    pub variables: Variables,
    /// Each published port, and its address on the host.
    pub ports: Vec<(u16, SocketAddr)>,
    /// The engine has it by now.
    pub image: String,
    pub command: Vec<String>,
}

impl Container {
    /// `folder` gets the files that the plan generates, and has to last as long as the container.
    pub fn of(engine: &Engine, plan: &Plan, folder: &Path, outboxes: &[Outbox]) -> Result<Self> {
        let command = plan.command.iter().map(|word| engine.text(&word.value));
        let command = command.map(|word| word.map(String::from));
        let command = command.collect::<Result<_>>()?;
        let variables = Variables::of(engine, plan)?;
        let profile = folder.join("seccomp.json");
        fs::write(&profile, filter::profile(plan.filter).to_string())
            .context(|| format!("cannot write {}", profile.display()))?;

        let own: &[_] = match engine.client.kind {
            Kind::Podman => &PODMAN,
            Kind::Docker => &DOCKER,
        };
        let root: &[_] = match changes_root(plan) {
            true => &BUILD,
            false => &["--read-only"],
        };
        let fixed = COMMON.iter().chain(own).chain(root);
        let mut options: Vec<_> = fixed.map(|&option| option.into()).collect();
        options.extend([
            no_detaching(engine),
            format!("--security-opt=seccomp={}", engine.text(&profile)?),
            format!("--hostname={HOSTNAME}"),
            format!("--workdir={}", engine.text(&plan.cwd)?),
        ]);
        options.extend(identity(engine, plan));
        options.push(network(engine, plan)?.into());
        let ports = settle_ports(plan).context(|| "cannot pick a port")?;
        options.extend(
            ports
                .iter()
                .map(|(inner, host)| format!("--publish={host}:{inner}/tcp")),
        );
        options.extend(mounts::options(engine, plan, folder, outboxes)?);
        Ok(Self {
            options,
            variables,
            ports,
            image: roots::provide(engine, plan)?,
            command,
        })
    }
}

/// The option that lets every key reach the tool.
pub fn no_detaching(engine: &Engine) -> String {
    let keys = if engine.is_remote { UNLIKELY_KEYS } else { "" };
    format!("--detach-keys={keys}")
}

pub fn changes_root(plan: &Plan) -> bool {
    matches!(plan.root, Root::Overlay { .. } | Root::Writable(_))
}

impl Engine {
    /// An engine keeps its settings as JSON, which would garble other bytes in silence.
    pub(super) fn text<'a>(&self, word: &'a impl AsRef<std::ffi::OsStr>) -> Result<&'a str> {
        let word = word.as_ref();
        word.to_str()
            .ok_or_else(|| self.cannot(format_args!("pass `{}`: it is not UTF-8", word.display())))
    }
}

/// Who the tool is inside. What it writes on the host has to belong to the caller.
pub fn user(engine: &Engine, plan: &Plan) -> User {
    let caller = User {
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
    };
    match engine.is_rootless {
        true if engine.client.kind == Kind::Podman => plan.user,
        true => User::ROOT,
        false if changes_root(plan) => plan.user,
        false => caller,
    }
}

fn identity(engine: &Engine, plan: &Plan) -> Vec<String> {
    let User { uid, gid } = user(engine, plan);
    let mut options = vec![format!("--user={uid}:{gid}")];
    if engine.client.kind == Kind::Podman {
        options.push(match engine.is_rootless && uid != 0 {
            true => format!("--userns=keep-id:uid={uid},gid={gid}"),
            false => "--userns=host".into(),
        });
        let mask = rustix::process::umask(rustix::fs::Mode::empty());
        rustix::process::umask(mask);
        options.extend((!plan.filter.build).then(|| format!("--umask={:04o}", mask.bits())));
    }
    options
}

fn network(engine: &Engine, plan: &Plan) -> Result<&'static str> {
    match (&plan.network, engine.client.kind) {
        (Network::Private(links), _) if links.is_empty() => Ok("--network=none"),
        (Network::Private(_), _) => Err(engine.cannot("relay connections")),
        (Network::Host, _) => Ok("--network=host"),
        (Network::Routed(_), Kind::Podman) => Ok("--network=private"),
        (Network::Routed(_), Kind::Docker) => Ok("--network=bridge"),
    }
}

fn settle_ports(plan: &Plan) -> std::io::Result<Vec<(u16, SocketAddr)>> {
    let Network::Routed(ports) = &plan.network else {
        return Ok(Vec::new());
    };
    // Those that are picked are held until the end, so that no two are the same.
    let (mut held, mut settled) = (Vec::new(), Vec::new());
    for port in ports.iter().map(|port| port.value) {
        let mut host = SocketAddr::from((Ipv4Addr::LOCALHOST, port.host.unwrap_or(0)));
        if port.host.is_none() {
            let listener = TcpListener::bind(host)?;
            host = listener.local_addr()?;
            held.push(listener);
            ui::alert(format_args!("port {} is published at {host}", port.inner));
        }
        settled.push((port.inner, host));
    }
    Ok(settled)
}
