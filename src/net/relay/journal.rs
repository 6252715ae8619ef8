//! What the relay has to tell the user. It waits for the end, since the terminal is the tool's.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::dial::Refusal;
use crate::plan::Destination;
use crate::ui;

/// Of each kind. A tool can ask for names without end.
const MOST_ENTRIES: usize = 20;

#[derive(Default)]
pub struct Journal(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    refused: BTreeSet<(Refusal, Destination)>,
    unlisted: u64,
    troubles: BTreeSet<String>,
}

impl Journal {
    pub fn refused(&self, to: &Destination, why: Refusal) {
        let (mut entries, entry) = (self.entries(), (why, to.clone()));
        if entries.refused.len() < MOST_ENTRIES {
            if entries.refused.insert(entry) {
                ui::detail(format_args!("refusing {to}"));
            }
        } else if !entries.refused.contains(&entry) {
            entries.unlisted += 1;
        }
    }

    pub fn trouble(&self, line: String) {
        let mut entries = self.entries();
        if entries.troubles.len() < MOST_ENTRIES {
            entries.troubles.insert(line);
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let entries = self.entries();
        let refused = entries.refused.iter().map(|(why, to)| explain(*why, to));
        let unlisted = (entries.unlisted > 0).then(|| {
            format!(
                "refused {} more connections to other hosts",
                entries.unlisted
            )
        });
        refused
            .chain(unlisted)
            .chain(entries.troubles.iter().cloned())
            .collect()
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn explain(why: Refusal, to: &Destination) -> String {
    let rule = match to.port {
        80 | 443 if !to.host.is_loopback() => to.host.to_string(),
        _ => to.to_string(),
    };
    // A shell would take an IPv6 address's brackets for a pattern.
    let rule = if rule.starts_with('[') {
        format!("'{rule}'")
    } else {
        rule
    };
    match why {
        Refusal::NotAllowed => format!("refused {to}; --allow-host {rule} allows it"),
        Refusal::Private => {
            format!("refused {to}, which has a private address; --allow-host {rule} allows it")
        }
        Refusal::LinkLocal => format!("refused {to}, which has a link-local or reserved address"),
    }
}
