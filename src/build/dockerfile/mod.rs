//! Building an image from a Dockerfile, one cached step at a time.

pub mod syntax;
mod trim;
pub mod words;

use std::collections::BTreeMap;
use std::path::Path;

use super::{Builder, Product, Stage, hash};
use crate::config::{self, images::Settings};
use crate::error::{Context, Error, Result};
use crate::origin::Origin;
use crate::policy::step::Step;
use crate::store::Kind;
use crate::{image, ui};

pub struct Request<'a> {
    /// Canonical, as is `context`.
    pub file: &'a Path,
    pub context: &'a Path,
    pub args: &'a BTreeMap<String, String>,
    /// The stage to build, in place of the last.
    pub target: Option<&'a str>,
}

pub fn build(
    builder: &Builder,
    images: &Settings,
    request: &Request,
) -> Result<(Stage, image::Config)> {
    let folder = request.file.parent().unwrap_or(request.file);
    let content = config::file::read_inside(folder, request.file)?;
    let text = content
        .ok_or_else(|| Error::new("there is no such file"))?
        .text;
    let mut current: Option<(Stage, image::Config)> = None;
    for statement in syntax::statements(&text)? {
        let (line, rest) = (statement.line, &statement.rest);
        match (&*statement.keyword, &mut current) {
            ("FROM", None) => {
                let image = image::get(&builder.store, &rest.parse()?, images)?;
                let (mut stage, config) = (Stage::of(&image), image.config.clone());
                stage.leases.push(image.into_lease());
                current = Some((stage, config));
            }
            ("ENV", Some((stage, config))) if rest.contains('=') => {
                for (name, value) in rest.split_whitespace().filter_map(|w| w.split_once('=')) {
                    stage.set_env(name, value, Origin::Image);
                    config.env.push(format!("{name}={value}"));
                }
            }
            ("RUN", Some((stage, config))) => {
                let step = Step {
                    command: vec!["/bin/sh".into(), "-c".into(), rest.into()],
                    env: Vec::new(),
                    cwd: "/".into(),
                    files: Vec::new(),
                    network: true,
                    user: crate::plan::User::ROOT,
                };
                let product = Product {
                    kind: Kind::Step,
                    name: format!("boks-step-{}", hash(&(&stage.name, rest, &config.env))),
                    parents: stage.parts.clone(),
                };
                let built = builder.obtain(&product, rest, None, |entry| {
                    ui::notice(format_args!("RUN {rest}"));
                    let outcome = builder.change_root(stage, &step, entry);
                    outcome.map_err(|failure| failure.into_error("the command"))
                });
                stage.replace_root(built.context(|| format!("line {line}"))?);
            }
            (keyword, _) => {
                return Err(Error::new(format!(
                    "line {line}: {keyword} is not supported here"
                )));
            }
        }
    }
    current.ok_or_else(|| Error::new("it has no FROM"))
}
