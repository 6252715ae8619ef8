//! Settles which capabilities hold, when several sources have had their say.

use crate::grants::Capability;
use crate::origin::{Origin, Sourced};

/// Each is the origin of the grant, if there is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Powers {
    pub rw: Option<Origin>,
    pub net: Option<Origin>,
    /// Also voids the ports and hosts from this origin and weaker ones.
    pub no_net: Option<Origin>,
    pub paths: Option<Origin>,
    pub project: Option<Origin>,
    pub git: Option<Origin>,
    pub ssh_agent: Option<Origin>,
    pub ptrace: Option<Origin>,
}

impl Powers {
    /// `asked` is in order of precedence. `is_at_home` is for a work directory at or above HOME.
    pub fn of(asked: &[Sourced<Capability>], is_at_home: bool) -> Self {
        let mut powers = Self::default();
        for &Sourced { value, origin } in asked {
            let granted = Some(origin);
            match value {
                Capability::Rw => powers.rw = granted,
                Capability::Ro => powers.rw = None,
                Capability::Net => (powers.net, powers.no_net) = (granted, None),
                Capability::NoNet => (powers.net, powers.no_net) = (None, granted),
                Capability::Paths => powers.paths = granted,
                Capability::Project => powers.project = granted,
                Capability::Git => powers.git = granted,
                Capability::SshAgent => powers.ssh_agent = granted,
                Capability::Ptrace => powers.ptrace = granted,
            }
        }
        powers.ssh_agent = powers
            .ssh_agent
            .filter(|&origin| powers.survives_no_net(origin));
        powers.project = powers.project.or(powers.git);
        // A standing `rw` was meant for projects. git keeps it, since people clone from home.
        if is_at_home && powers.git.is_none() {
            powers.rw = powers.rw.filter(|origin| origin.is_typed());
        }
        powers
    }

    /// Whether a way out of the sandbox that `origin` granted still stands.
    pub fn survives_no_net(&self, origin: Origin) -> bool {
        self.no_net.is_none_or(|no_net| origin > no_net)
    }

    pub fn in_effect(&self) -> Vec<Sourced<Capability>> {
        let all = [
            (Capability::Rw, self.rw),
            (Capability::Net, self.net),
            (Capability::NoNet, self.no_net),
            (Capability::Paths, self.paths),
            (Capability::Project, self.project),
            (Capability::Git, self.git),
            (Capability::SshAgent, self.ssh_agent),
            (Capability::Ptrace, self.ptrace),
        ];
        all.into_iter()
            .filter_map(|(capability, origin)| Some(origin?.with(capability)))
            .collect()
    }
}
