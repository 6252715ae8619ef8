//! `.boksrc`: what a project asks for. Nobody has vetted it until it is approved.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::entry::{BySubcommand, Entry};
use super::spec::{PackageFile, ToolSpec};
use super::values::{DotfileEntry, Parsed, Text, ToolName, VariableName};
use super::workspace::Workspace;
use super::yaml::from_yaml;
use crate::error::Result;
use crate::grants::{Capability, Publish};

pub const FILE_NAME: &str = ".boksrc";

/// What a project adds to tools. It applies only after `boks --trust`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = ".boksrc"))]
pub struct Project {
    /// Tools or groups to put on the PATH of every tool.
    pub compose: Vec<Parsed<ToolSpec>>,
    /// Additions by tool name.
    pub tools: BTreeMap<Parsed<ToolName>, ProjectEntry>,
    /// A long-lived sandbox for each worktree, for `boks -w`.
    pub workspace: Option<Workspace>,
}

/// What a project adds to one tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProjectEntry {
    /// The tool that this new name is a variant of.
    pub alias: Option<Parsed<ToolSpec>>,
    /// What the tool may do, unless the command line says otherwise.
    capabilities: Option<Vec<Parsed<Capability>>>,
    /// The default for `-e @PROVIDER:FILE`. The path starts at this file's folder.
    pub environment: Option<Parsed<PackageFile>>,
    /// Tools or groups to put on the tool's PATH.
    compose: Vec<Parsed<ToolSpec>>,
    /// Variables to set.
    pub env: BTreeMap<Parsed<VariableName>, Text>,
    /// Host variables to pass, by name or glob. A protected one needs its exact name.
    pass_env: Vec<Parsed<VariableName>>,
    /// Files and folders of the user's home directory that the tool gets under its own.
    dotfiles: Vec<DotfileEntry>,
    /// Dotenv files whose values the tool gets. Paths start at this file's folder.
    dotenv: Vec<Text>,
    /// Hosts that the tool may connect to.
    allow_hosts: Vec<Text>,
    /// Which argument is the subcommand, counting from 0.
    pub subcommand_index: Option<u8>,
    /// Arguments to insert after a subcommand, following the image's.
    pub args: BySubcommand<Text>,
    /// Ports to publish for a subcommand, in place of the image's.
    pub ports: BySubcommand<Parsed<Publish>>,
}

impl From<ProjectEntry> for Entry {
    fn from(project: ProjectEntry) -> Self {
        Self {
            alias: project.alias,
            capabilities: project.capabilities,
            default_compose: project.compose,
            env: project.env,
            pass_env: project.pass_env,
            dotfiles: project.dotfiles,
            dotenv: project.dotenv,
            allow_hosts: project.allow_hosts,
            args: project.args,
            ports: project.ports,
            ..Self::default()
        }
    }
}

impl Project {
    /// `file` is only for naming in errors.
    pub fn parse(file: &Path, text: &str) -> Result<Self> {
        from_yaml(file, text)
    }

    /// All that the file asks for, with sorted keys and nothing that is left at its default.
    ///
    /// This is what an approval shows and covers. It comes from the types, so no key can be
    /// forgotten, and a key that a later boks adds does not change it.
    pub fn requests(&self) -> Map<String, Value> {
        let mut requests = non_default(self);
        if let Some(Value::Object(tools)) = requests.get_mut("tools") {
            for (name, entry) in &self.tools {
                tools.insert(name.to_string(), non_default(entry).into());
            }
        }
        if let Some(workspace) = &self.workspace {
            let mut fields = non_default(workspace);
            if let Some(network) = fields.get_mut("network") {
                *network = non_default(&workspace.network).into();
            }
            requests.insert("workspace".into(), fields.into());
        }
        requests
    }
}

fn non_default<T: Default + Serialize>(value: &T) -> Map<String, Value> {
    let json = |value| serde_json::to_value(value).expect("config is plain data");
    let default = T::default();
    let (default, mut value) = (json(&default), json(value));
    value.sort_all_objects();
    let fields = value.as_object().into_iter().flatten();
    let set = fields.filter(|(key, value)| default[key] != **value);
    set.map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
