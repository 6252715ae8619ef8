//! What this kernel's Landlock adds to the namespaces.

use std::os::unix::process::CommandExt;
use std::{env, fs, io, process};

use rustix::fs::{MemfdFlags, SealFlags};

use crate::backend::Limits;
use crate::error::{Context, Result};
use crate::plan::{Guards, Network, Plan};
use crate::sys::landlock::{self, Ruleset};

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    landlock_abi: usize,
}

impl Kernel {
    pub fn probe() -> Self {
        Self {
            landlock_abi: landlock::abi(),
        }
    }

    /// The first ABI refuses every rename between folders, which no tool would survive.
    pub fn has_landlock(self) -> bool {
        self.landlock_abi >= 2
    }

    pub fn scopes_signals(self) -> bool {
        self.landlock_abi >= 6
    }

    pub fn guards(self) -> Guards {
        Guards {
            fifos: self.has_landlock(),
            abstract_sockets: self.landlock_abi >= 6,
            named_sockets: self.landlock_abi >= 9,
            ..Guards::default()
        }
    }

    pub fn scopes(self) -> u64 {
        match self.scopes_signals() {
            true => landlock::SCOPE_ABSTRACT_SOCKETS | landlock::SCOPE_SIGNALS,
            false => 0,
        }
    }

    pub(in crate::backend) fn limits(self, plan: Option<&Plan>) -> Limits {
        let guards = self.guards();
        vec![
            (
                !guards.named_sockets,
                "host sockets are out of reach only if the scan found them (Linux 7.1 closes all)",
            ),
            (
                !guards.abstract_sockets && plan.is_none_or(|plan| plan.network == Network::Host),
                "net includes the host's abstract sockets (Linux 6.12 closes them)",
            ),
        ]
    }

    /// Handles only what the mounts cannot. Checking reads too would slow a search by a tenth.
    pub(super) fn ruleset(self) -> rustix::io::Result<Option<Ruleset>> {
        let mut rights = landlock::EXECUTE | landlock::WRITE_FILE | landlock::REFER;
        if self.guards().named_sockets {
            rights |= landlock::RESOLVE_UNIX;
        }
        self.has_landlock()
            .then(|| Ruleset::new(rights, self.scopes()))
            .transpose()
    }

    /// The guests of one sandbox may signal each other, and its root is writable anyway.
    pub(super) fn guests_ruleset(self) -> rustix::io::Result<Option<Ruleset>> {
        let sockets = if self.guards().named_sockets {
            landlock::RESOLVE_UNIX
        } else {
            0
        };
        let rights = landlock::EXECUTE | landlock::REFER | sockets;
        self.has_landlock()
            .then(|| Ruleset::new(rights, 0))
            .transpose()
    }

    /// An image can name `/proc/self/exe` as its command, which would hand it boks's own binary on
    /// a writable mount. Landlock refuses that. Without it, boks starts over from a sealed copy.
    pub fn put_binary_out_of_reach(self) -> Result<()> {
        if self.has_landlock() {
            return Ok(());
        }
        restart_sealed().context(|| "cannot run from a sealed copy of boks")
    }
}

fn restart_sealed() -> io::Result<()> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    let seals = SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE;
    let mut binary = fs::File::open("/proc/self/exe")?;
    let is_sealed = rustix::fs::fcntl_get_seals(&binary).is_ok_and(|has| has.contains(seals));
    let is_ours = binary.metadata()?.uid() == rustix::process::geteuid().as_raw()
        || rustix::fs::access("/proc/self/exe", rustix::fs::Access::WRITE_OK).is_ok();
    if is_sealed || !is_ours {
        return Ok(());
    }
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut copy = fs::File::from(rustix::fs::memfd_create("boks", flags)?);
    io::copy(&mut binary, &mut copy)?;
    rustix::fs::fcntl_add_seals(&copy, seals)?;

    let mut words = crate::sys::entry::arguments();
    let mut again = process::Command::new(format!("/proc/self/fd/{}", copy.as_raw_fd()));
    again.arg0(words.next().unwrap_or_default()).args(words);
    Err(again
        .env(crate::dirs::SEALED_FROM, env::current_exe()?)
        .exec())
}
