//! Arguments and ports that a subcommand gets by default, such as `jupyter lab`'s.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::de::DeserializeOwned;

use crate::config::entry::{BySubcommand, Entry};
use crate::config::values::{Parsed, Text};
use crate::grants::Publish;
use crate::origin::{Origin, Sourced};
use crate::ui;

const ARGS_LABEL: &str = "sh.boks.subcommand-args";
const PORTS_LABEL: &str = "sh.boks.subcommand-ports";

/// What entries declare for the subcommand of this run.
#[derive(Clone, Debug, Default)]
pub struct Subcommand {
    /// `None` where the arguments have no such word.
    name: Option<String>,
    index: usize,
    /// These replace the image's.
    args: Option<Sourced<Vec<Text>>>,
    /// These follow the others.
    project_args: Vec<Text>,
    ports: Option<Sourced<Vec<Parsed<Publish>>>>,
}

impl Subcommand {
    pub(super) fn at(index: usize, typed: &[OsString]) -> Self {
        let name = typed.get(index).and_then(|word| word.to_str());
        Self {
            name: name.map(str::to_owned),
            index,
            ..Self::default()
        }
    }

    /// Takes what `entry` declares, over what earlier entries did.
    pub(super) fn declare(&mut self, entry: &Entry, origin: Origin) {
        let Some(name) = &self.name else { return };
        match entry.args.get(name).cloned() {
            Some(args) if origin == Origin::Project => self.project_args = args,
            Some(args) => self.args = Some(origin.with(args)),
            None => {}
        }
        if let Some(ports) = entry.ports.get(name) {
            self.ports = Some(origin.with(ports.clone()));
        }
    }

    /// `typed`, with the declared arguments right after the subcommand.
    pub(super) fn arguments(
        &self,
        typed: &[OsString],
        labels: &BTreeMap<String, String>,
    ) -> Vec<Sourced<OsString>> {
        let mut all: Vec<_> = typed
            .iter()
            .map(|word| Origin::CommandLine.with(word.clone()))
            .collect();
        if self.name.is_some() {
            let own = self
                .args
                .clone()
                .or_else(|| self.labelled(labels, ARGS_LABEL));
            let lists = own
                .into_iter()
                .chain([Origin::Project.with(self.project_args.clone())]);
            let after = self.index + 1;
            all.splice(after..after, lists.flat_map(spread));
        }
        all
    }

    pub(super) fn ports(&self, labels: &BTreeMap<String, String>) -> Vec<Sourced<Publish>> {
        let ports = self
            .ports
            .clone()
            .or_else(|| self.labelled(labels, PORTS_LABEL));
        ports.into_iter().flat_map(spread).collect()
    }

    fn labelled<T: DeserializeOwned>(
        &self,
        labels: &BTreeMap<String, String>,
        label: &str,
    ) -> Option<Sourced<Vec<T>>> {
        let name = self.name.as_ref()?;
        let mut lists: BySubcommand<T> = serde_json::from_str(labels.get(label)?)
            .inspect_err(|cause| {
                let cause = ui::printable_line(&cause.to_string());
                ui::notice(format_args!("ignoring the image's label {label}: {cause}"));
            })
            .ok()?;
        Some(Origin::Image.with(lists.remove(name)?))
    }
}

fn spread<T: Into<U>, U>(list: Sourced<Vec<Parsed<T>>>) -> impl Iterator<Item = Sourced<U>> {
    list.value
        .into_iter()
        .map(move |item| list.origin.with(item.0.into()))
}
