//! git over ssh, with a key that only the agent holds.

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use super::{account, sh};
use crate::support::session::{Session, eventually};
use crate::support::{Fixture, Outcome};

/// The host's OpenSSH refuses a uid without an account, which only a sandbox gives the tests.
const KEYGEN: &str = "boks --cap rw ssh-keygen@host -q -N ''";

/// Leaves `~/.ssh/id.pub` and an agent at `~/agent` that holds the other half.
pub fn start_agent(fixture: &Fixture) -> Session {
    let socket = fixture.home.join("agent");
    let mut agent = fixture.command("ssh-agent");
    agent.args(["-D", "-a"]).arg(&socket);
    let agent = Session::piped(agent);
    eventually("the agent", || socket.exists().then_some(()));
    let script = format!(
        "{KEYGEN} -t ed25519 -f id; SSH_AUTH_SOCK=~/agent ssh-add -q id; rm id; mkdir ~/.ssh; mv id.pub ~/.ssh"
    );
    sh(fixture, &script).ok();
    agent
}

/// Serves `~/server` on loopback, with an sshd for each connection. Gives the port.
pub fn start_server(fixture: &Fixture) -> u16 {
    let folder = fixture.mkdir(fixture.home.join("server"));
    let shown = folder.display();
    fixture.write(
        folder.join("sshd_config"),
        format!("HostKey {shown}/ed25519\nHostKey {shown}/ecdsa\nAuthorizedKeysFile {shown}/id.pub\nStrictModes no\nLogLevel ERROR\n"),
    );
    let script = format!(
        "cd ~/server; git init -q --bare repo; cp ~/.ssh/id.pub .; for kind in ed25519 ecdsa; do {KEYGEN} -t $kind -f $kind; done"
    );
    sh(fixture, &script).ok();
    let mut sshd = fixture.boks(["--cap", "rw", "/usr/sbin/sshd@host", "-ief", "sshd_config"]);
    sshd.current_dir(folder);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let stream = OwnedFd::from(stream.unwrap());
            sshd.stdin(stream.try_clone().unwrap())
                .stdout(stream)
                .status()
                .unwrap();
            // The command would keep the connection open.
            sshd.stdin(std::process::Stdio::null())
                .stdout(std::process::Stdio::null());
        }
    });
    port
}

fn with_agent(fixture: &Fixture, script: &str) -> Outcome {
    sh(fixture, &format!("export SSH_AUTH_SOCK=~/agent; {script}"))
}

#[test]
fn git_pushes_with_a_key_that_only_the_agent_holds() {
    let fixture = account();
    let _agent = start_agent(&fixture);
    let port = start_server(&fixture);
    let home = fixture.home.display();
    fixture.write("../.ssh/config", "Include hosts/*\nHost *\n  BatchMode yes\n  ControlMaster auto\n  ControlPath ~/.ssh/sockets/%C\n");
    fixture.write(
        "../.ssh/hosts/forge",
        format!("Host forge\n  HostName 127.0.0.1\n  Port {port}\n  IdentitiesOnly yes\n  IdentityFile {home}/.ssh/id\n"),
    );
    fixture.write("../.gitconfig", "[user]\nname = Me\nemail = me@example.org");
    let script = format!(
        "boks git init -qb main; boks git commit -qm first --allow-empty; boks git remote add origin forge:{home}/server/repo"
    );
    sh(&fixture, &script).ok();

    let push = "boks git push -qu origin main";
    with_agent(&fixture, push).fails(128, &["Host key verification failed"]);
    let host_key = fixture.read("../server/ed25519.pub");
    fixture.write(
        "../.ssh/known_hosts",
        format!("[127.0.0.1]:{port} {host_key}"),
    );
    sh(&fixture, push).fails(128, &["Permission denied (publickey"]);
    with_agent(&fixture, &format!("BOKS_ARGS='--cap no-net' {push}"))
        .fails(128, &["Connection refused"]);

    assert_eq!(with_agent(&fixture, push).fails(0, &[]).stderr, "");
    let pushed = "git -C ~/server/repo log --format='%an %s' main; git config branch.main.remote";
    assert_eq!(sh(&fixture, pushed).ok(), "Me first\norigin\n");
}

#[test]
fn git_signs_through_the_agent_and_cannot_read_a_private_key() {
    let fixture = account();
    let _agent = start_agent(&fixture);
    fixture.write(
        "../.ssh/id",
        "-----BEGIN OPENSSH PRIVATE KEY-----\ncanary\n",
    );
    fixture.write(
        "../.ssh/signers",
        format!("me@example.org {}", fixture.read("../.ssh/id.pub")),
    );
    fixture.write(
        "../.gitconfig",
        "[user]\nname = Me\nemail = me@example.org\nsigningKey = ~/.ssh/id\n[gpg]\nformat = ssh\n\
         [gpg \"ssh\"]\nallowedSignersFile = ~/.ssh/signers\nprogram = /opt/vault/sign\n\
         [alias]\nfind = \"!f() { grep -Rl $1 ~/.ssh /boks/git; }; f\"\n",
    );
    let script =
        "git init -q; boks git commit -qS -m signed --allow-empty; boks git log --format=%G?";
    assert_eq!(with_agent(&fixture, script).ok(), "G\n");
    assert!(
        sh(&fixture, "boks git find ssh-ed25519")
            .ok()
            .contains("id.pub")
    );
    assert!(sh(&fixture, "git find canary").stdout.contains(".ssh/id"));
    assert_eq!(
        sh(&fixture, "boks git find canary").fails(1, &[]).stdout,
        ""
    );
}
