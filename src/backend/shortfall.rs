//! Grants that a backend cannot honour.

use crate::error::{Error, Result};
use crate::grants::{Capability, Grants};
use crate::origin::{Origin, Sourced};

/// Each is the reason why the backend lacks it, if it does.
#[derive(Clone, Copy)]
pub struct Shortfall {
    /// Allowed hosts and forwarded services.
    pub relay: Option<&'static str>,
    pub ports: Option<&'static str>,
    pub ssh_agent: Option<&'static str>,
}

impl Shortfall {
    /// Drops what only the index or the image asked for, and refuses what the user did.
    pub fn apply(self, backend: &str, grants: &mut Grants) -> Result<()> {
        let last = |wanted: &[Capability]| {
            let mut asked = grants.capabilities.iter();
            asked.rfind(|asked| wanted.contains(&asked.value)).cloned()
        };
        let network = last(&[Capability::Net, Capability::NoNet]);
        let said = |capability| {
            let network = network.as_ref().filter(|said| said.value == capability);
            network.map(|said| said.origin)
        };
        let sieve = Sieve {
            backend,
            no_net: said(Capability::NoNet),
        };
        // On the host's network a port is open already.
        if said(Capability::Net).is_none() {
            sieve.take(&mut grants.ports, |_| true, "publish a port", self.ports)?;
        }
        sieve.take(
            &mut grants.allow_hosts,
            |_| true,
            "allow a host",
            self.relay,
        )?;
        sieve.take(&mut grants.forwards, |_| true, "forward a port", self.relay)?;
        sieve.take(
            &mut grants.capabilities,
            |capability| *capability == Capability::SshAgent,
            "pass on the SSH agent",
            self.ssh_agent,
        )
    }
}

struct Sieve<'a> {
    backend: &'a str,
    /// It voids grants from its own origin and weaker ones anyway.
    no_net: Option<Origin>,
}

impl Sieve<'_> {
    fn take<T>(
        &self,
        grants: &mut Vec<Sourced<T>>,
        is_concerned: impl Fn(&T) -> bool,
        action: &str,
        lack: Option<&str>,
    ) -> Result<()> {
        let Some(reason) = lack else { return Ok(()) };
        let taken = grants.extract_if(.., |grant| is_concerned(&grant.value));
        let strongest = taken.map(|grant| grant.origin).max();
        match strongest.filter(|&origin| origin > Origin::Index && Some(origin) > self.no_net) {
            None => Ok(()),
            Some(origin) => Err(Error::new(format!(
                "the {} backend cannot {action} (from {origin})",
                self.backend
            ))
            .hint(reason)),
        }
    }
}
