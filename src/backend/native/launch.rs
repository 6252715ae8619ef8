//! Turns a plan into what the sandbox's processes can use without allocating.

use std::ffi::{CString, OsStr};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64};

use rustix::thread::UnshareFlags;

use super::bridge::Bridge;
use super::guest::Guest;
use super::job::is_foreground_on;
use super::layout;
use super::operation::Operation;
use super::streams::{self, Reopen};
use super::{Kernel, filter};
use crate::backend::outbox::Outbox;
use crate::backend::{Role, locate};
use crate::error::{Error, Result};
use crate::plan::{Network, Plan};
use crate::sys::process::CStrings;
use crate::sys::seccomp::Instruction;

pub struct Launch<'a> {
    pub plan: &'a Plan,
    pub kernel: Kernel,
    pub role: Role<'a>,
    /// Set if the command joins a sandbox that exists.
    pub guest: Option<Guest<'a>>,
    /// A guest's terminal, on the host.
    pub console: Option<CString>,
    pub bridge: Option<Bridge>,
    /// The files in `/proc/self` that set up the user namespace, with their contents, in order.
    pub id_maps: [(&'static std::ffi::CStr, String); 3],
    /// What the tool's process unshares; the other namespaces come with init.
    pub late_namespaces: UnshareFlags,
    pub reopens: Vec<Reopen>,
    pub operations: Vec<Operation>,
    pub filter: &'static [Instruction],
    pub cwd: CString,
    /// Where the command may be, in order.
    pub candidates: Vec<CString>,
    pub args: CStrings,
    pub env: CStrings,
    /// The plan's `discarded`, each with room for its size at the start.
    pub discarded: Vec<(CString, AtomicI64)>,
    /// Only someone at a terminal is told that the tool missed the network.
    pub counts_packets: bool,
    /// Whether the tool starts in a process group of its own, which has the terminal.
    pub takes_terminal: bool,
    /// Whether boks has given up its stdin and stdout, so that the run cannot start over.
    pub has_let_go: AtomicBool,
}

impl<'a> Launch<'a> {
    pub fn prepare(
        plan: &'a Plan,
        kernel: Kernel,
        role: Role<'a>,
        outboxes: &[Outbox],
    ) -> Result<Self> {
        let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
        let mut late_namespaces = UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
        let bridge = Bridge::prepare(plan)?;
        late_namespaces.set(UnshareFlags::NEWNET, plan.network != Network::Host);
        let env = plan.env.iter().map(|(name, value)| {
            let entry = [name.as_bytes(), b"=", value.value.as_bytes()].concat();
            CString::new(entry).map_err(|_| {
                Error::new(format!("the variable {} holds a NUL byte", name.display()))
            })
        });
        let args = plan.command.iter().map(|word| c_string(&word.value));
        let discarded = plan
            .discarded
            .iter()
            .map(|path| Ok((c_string(path)?, AtomicI64::new(0))));
        Ok(Self {
            plan,
            kernel,
            role,
            guest: None,
            console: None,
            bridge,
            id_maps: [
                (c"setgroups", "deny".into()),
                (c"uid_map", format!("{} {} 1", plan.user.uid, uid.as_raw())),
                (c"gid_map", format!("{} {} 1", plan.user.gid, gid.as_raw())),
            ],
            late_namespaces,
            reopens: match role {
                Role::Tool => streams::to_reopen(&plan.descriptors)?,
                Role::Step { .. } => Vec::new(),
            },
            operations: layout::operations(plan, outboxes)?,
            filter: filter::program(plan.filter),
            cwd: c_string(&plan.cwd)?,
            candidates: locate::candidates(plan)
                .iter()
                .map(c_string)
                .collect::<Result<_>>()?,
            args: args.collect::<Result<Vec<_>>>()?.into(),
            env: env.collect::<Result<Vec<_>>>()?.into(),
            discarded: discarded.collect::<Result<_>>()?,
            counts_packets: plan.network != Network::Host && std::io::stderr().is_terminal(),
            takes_terminal: is_interactive_ash(plan),
            has_let_go: AtomicBool::new(false),
        })
    }
}

impl Launch<'_> {
    pub fn is_service(&self) -> bool {
        self.guest.is_some_and(|guest| guest.is_service)
    }
}

/// These shells take the terminal anyway. On leaving they give it back to the group that they
/// started in, and fail if they cannot name that, as they cannot the caller's.
fn is_interactive_ash(plan: &Plan) -> bool {
    let (program, args) = (Path::new(&plan.command[0].value), &plan.command[1..]);
    ["ash", "dash", "sh"]
        .iter()
        .any(|name| program.ends_with(name))
        && args.iter().all(|arg| {
            ["-i", "-l", "-il", "-li"]
                .iter()
                .any(|flag| arg.value == *flag)
        })
        && [0, 2]
            .into_iter()
            .all(|fd| is_foreground_on(crate::sys::inherited(fd)))
}

pub fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes())
        .map_err(|_| Error::new(format!("`{}` holds a NUL byte", text.display())))
}
