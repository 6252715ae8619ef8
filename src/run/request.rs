//! What was typed, on the command line and in `BOKS_ARGS`.

use std::ffi::OsString;

use crate::config::spec::{PackageFile, ToolSpec};
use crate::grants::Grants;
use crate::origin::Sourced;
use crate::tools::Source;

#[derive(Clone, Debug)]
pub struct Request {
    pub tool: ToolSpec,
    /// All that followed the tool.
    pub args: Vec<OsString>,
    pub options: Options,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub image: Option<Sourced<Source>>,
    pub grants: Grants,
    /// Tools and groups, from `-e`.
    pub compose: Vec<Sourced<ToolSpec>>,
    /// From `-e @PROVIDER:FILE`.
    pub package_files: Vec<Sourced<PackageFile>>,
    /// From `--backend`, or else `BOKS_BACKEND`.
    pub backend: Option<crate::config::user::Backend>,
    pub offline: bool,
    pub no_project: bool,
    /// Then all words are the tool's, and options can only come from `BOKS_ARGS`.
    pub through_shim: bool,
}
