//! The `net` and `ssh-agent` capabilities.

use std::env;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{Draft, draft};
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, Network, Root};
use crate::small_file;

pub const PROXY_VARIABLES: [&str; 10] = [
    "ALL_PROXY",
    "FTP_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "all_proxy",
    "ftp_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Where distributions keep their bundle. Debian's path is the one that most programs try.
const BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Each of these families of programs brings its own bundle unless told of another.
const BUNDLE_VARIABLES: [&str; 8] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];
/// The host's bundle, inside the sandbox.
pub const CA_BUNDLE: &str = "/boks/ca/bundle.pem";
const AGENT_SOCKET: &str = "/boks/ssh-agent.sock";

pub fn grant(draft: &mut Draft) {
    if let Some(origin) = draft.powers.net {
        join(draft, origin);
        trust_in_place(draft);
    }
    if let Some(origin) = draft.powers.ssh_agent {
        ssh_agent(draft, origin);
    }
}

/// The host's network, with its resolver, proxies and CA trust.
pub fn join(draft: &mut Draft, origin: Origin) {
    draft.plan.network = Network::Host;
    draft.plan.filter.sockets = true;
    // A copy, because the host's is often a symlink into /run.
    let resolver = small_file::read("/etc/resolv.conf".as_ref()).unwrap_or_default();
    draft.plan.mounts.set(
        "/etc/resolv.conf",
        Content::File(resolver),
        origin,
        "the host's resolver",
    );
    draft
        .hosts
        .extend(small_file::read("/etc/hosts".as_ref()).unwrap_or_default());
    for name in PROXY_VARIABLES {
        draft.pass_env(name);
    }
    trust(draft);
}

/// Tells the tool, by variables, to trust the certificate authorities that the host does.
pub fn trust(draft: &mut Draft) {
    let named = |name: &str| env::var_os(name).and_then(|path| std::path::absolute(path).ok());
    let mut bundles = named("SSL_CERT_FILE")
        .into_iter()
        .chain(BUNDLES.map(PathBuf::from));
    let bundle = bundles
        .find(|file| file.is_file())
        .filter(|file| draft.lend(file, CA_BUNDLE, "CA trust"));
    for name in BUNDLE_VARIABLES {
        let own = format!("/boks/ca/{name}.pem");
        match named(name).filter(|file| Some(file) != bundle.as_ref() && file.is_file()) {
            Some(file) if draft.lend(&file, &own, "CA trust") => {
                draft.set_env(name, own, Origin::Host)
            }
            _ if bundle.is_some() => draft.set_env(name, CA_BUNDLE, Origin::Host),
            _ => {}
        }
    }
    // Its entries are mostly symlinks, which would lead nowhere inside.
    let entries = named("SSL_CERT_DIR").and_then(|folder| folder.read_dir().ok());
    for entry in entries
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| is_hashed_name(&entry.path()))
    {
        if draft.lend(
            &entry.path(),
            Path::new("/boks/ca/hashed").join(entry.file_name()),
            "CA trust",
        ) {
            draft.set_env("SSL_CERT_DIR", "/boks/ca/hashed", Origin::Host);
        }
    }
}

/// apt reads no variable for its CA trust, and checks that it really became another user.
pub fn accommodate_apt(draft: &mut Draft) {
    const CONFIG: &str = "/boks/apt.conf";

    let mut settings = "APT::Sandbox::User \"root\";\n".to_owned();
    if draft.plan.mounts.get(CA_BUNDLE.as_ref()).is_some() {
        settings += &format!("Acquire::https::CAInfo \"{CA_BUNDLE}\";\n");
    }
    if !draft
        .plan
        .env
        .contains_key(std::ffi::OsStr::new("APT_CONFIG"))
    {
        draft.plan.mounts.set(
            CONFIG,
            Content::File(settings.into()),
            Origin::Default,
            "for apt",
        );
        draft.set_env("APT_CONFIG", CONFIG, Origin::Default);
    }
}

/// OpenSSL looks a certificate up as `HASH.N`. The system's folder has the bundle's content.
fn is_hashed_name(file: &Path) -> bool {
    let is_hash = |stem: &str| stem.len() == 8 && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    !file.starts_with("/etc/ssl/certs")
        && file
            .file_stem()
            .and_then(|stem| stem.to_str())
            .is_some_and(is_hash)
}

/// Puts the host's bundle over the image's, for programs that read no variable.
pub fn trust_in_place(draft: &mut Draft) {
    let (Some(bundle), Root::Image(root)) = (
        draft.plan.mounts.get(CA_BUNDLE.as_ref()).cloned(),
        &draft.plan.root,
    ) else {
        return;
    };
    let routes = BUNDLES
        .iter()
        .filter_map(|path| crate::symlinks::follow_in(root, path.as_ref()).ok());
    let is_file = |path: &Path| crate::symlinks::under(root, path).is_file();
    if let Some(route) = routes
        .into_iter()
        .find(|route| route.exists && is_file(&route.end))
    {
        draft
            .plan
            .mounts
            .set(route.end, bundle.content, bundle.origin, bundle.purpose);
    }
}

fn ssh_agent(draft: &mut Draft, origin: Origin) {
    let socket =
        env::var_os("SSH_AUTH_SOCK").and_then(|path| draft::real(&draft.inputs.cwd.join(path)));
    let is_socket = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|meta| meta.file_type().is_socket())
    };
    if let Some(path) = socket.map(|(path, _)| path).filter(is_socket) {
        let content = Content::Host {
            path,
            kind: Kind::File,
            access: Access::Connect,
        };
        draft
            .plan
            .mounts
            .set(AGENT_SOCKET, content, origin, "the SSH agent");
        draft.plan.filter.sockets = true;
        draft.set_env("SSH_AUTH_SOCK", AGENT_SOCKET, origin);
    }
}
