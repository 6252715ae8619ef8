//! Finds out whether this machine allows the sandbox, by making one.

use std::os::fd::AsFd;

use super::Kernel;
use crate::backend::Role;
use crate::error::{Result, Status};
use crate::origin::Origin;
use crate::plan::{Access, Content, Filter, Kind, Network, Plan, Root, User};

const PURPOSE: &str = "a trial";

/// Takes every step of a real start, since a machine may refuse any of them. There is no command.
pub fn trial(kernel: Kernel) -> Result<()> {
    let mut plan = Plan {
        root: Root::Empty,
        mounts: Default::default(),
        cwd: "/".into(),
        command: vec![Origin::Default.with("".into())],
        env: Default::default(),
        user: User {
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
        },
        network: Network::Private(Default::default()),
        filter: Filter {
            sockets: true,
            ..Filter::default()
        },
        capabilities: Vec::new(),
        descriptors: Vec::new(),
        discarded: Vec::new(),
    };
    let null = Content::Host {
        path: "/dev/null".into(),
        kind: Kind::File,
        access: Access::Device,
    };
    for (target, content) in [
        ("/dev/null", null),
        ("/dev/pts", Content::Pts),
        ("/proc", Content::Proc { writable: false }),
        ("/tmp", Content::Scratch { listable: true }),
    ] {
        plan.mounts.set(target, content, Origin::Default, PURPOSE);
    }
    let stderr = std::io::stderr();
    let output = stderr.as_fd();
    match super::run(&plan, kernel, Role::Step { output }) {
        Err(error) if error.status() != Status::NotFound => Err(error),
        _ => Ok(()),
    }
}

pub fn is_trial(plan: &Plan) -> bool {
    let proc = plan.mounts.get("/proc".as_ref());
    proc.is_some_and(|mount| mount.purpose == PURPOSE)
}
