//! A workspace's own root, and the image that it started from.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::place::write_json;
use super::{Blueprint, Place};
use crate::build::{self, Builder, Product, Stage, dockerfile, tree};
use crate::config::{file, images};
use crate::error::{Context, Error, Result};
use crate::image::{self, Image};
use crate::origin::Origin;
use crate::own_files;
use crate::plan::Root;
use crate::policy::Base;
use crate::policy::step::Step;
use crate::store::{Key, Kind, Lease, Store};
use crate::tools::Source;
use crate::ui;

const RECORD: &str = "record.json";
const CHANGES: &str = "changes";
const COPY: &str = "root";
/// Holds the hash of the set-up that has run.
pub const SET_UP: &str = "set-up";

#[derive(Serialize, Deserialize)]
pub struct Instance {
    /// Covers what was asked of the image, and not where its tag leads today.
    recipe: String,
    /// The store's entry that has the image, and its tree in there.
    entry: Key,
    pub image_root: PathBuf,
    pub image_config: image::Config,
}

impl Instance {
    pub fn read(place: &Place) -> Option<Self> {
        serde_json::from_slice(&fs::read(place.instance().join(RECORD)).ok()?).ok()
    }

    /// Keeps the image from being pruned. `None` if it has been.
    pub fn lease(&self, store: &Store) -> Option<Lease> {
        let (lease, ()) = store.lease(&self.entry)?;
        self.image_root.is_dir().then_some(lease)
    }

    /// Whether the definition still asks for this image.
    pub fn follows(&self, blueprint: &Blueprint) -> bool {
        recipe(blueprint).is_ok_and(|recipe| recipe == self.recipe)
    }

    /// Gets the image for a new instance, unless the one that exists will do. Nothing is replaced yet.
    pub fn prepare(
        place: &Place,
        blueprint: &Blueprint,
        builder: &Builder,
        images: &images::Settings,
        anew: bool,
    ) -> Result<(Self, Lease)> {
        let known = Self::read(place).filter(|known| !anew && known.follows(blueprint));
        if let Some(found) = known.and_then(|known| Some((known.lease(&builder.store)?, known))) {
            return Ok((found.1, found.0));
        }
        let (mut stage, image_config, _image) = foundation(blueprint, builder, images)?;
        for line in &blueprint.definition.image_setup {
            set_up(builder, &mut stage, line)?;
        }
        let (Some(entry), Some(root)) = (stage.root_part.clone(), stage.base.root.tree()) else {
            return Err(Error::new(
                "a workspace needs an image, and cannot be made of the host",
            ));
        };
        let instance = Self {
            recipe: recipe(blueprint)?,
            entry,
            image_root: root.into(),
            image_config,
        };
        let lease = instance
            .lease(&builder.store)
            .ok_or_else(|| Error::new("the store was deleted meanwhile"))?;
        Ok((instance, lease))
    }

    /// Makes this the place's instance. One that lies on the same image stays, unless `anew`.
    pub fn install(&self, place: &Place, anew: bool) -> Result<()> {
        let known = Self::read(place);
        let folder = place.instance();
        if anew {
            place.delete(&folder)?;
        } else if known.as_ref().is_none_or(|known| known.entry != self.entry) {
            if known.is_some() {
                ui::notice(
                    "the workspace's image has changed or was pruned, so its root starts afresh; its home and volumes stay",
                );
            }
            // The record goes first, so that an interruption is made up for.
            let _ = fs::remove_file(folder.join(RECORD));
            let _ = fs::remove_file(folder.join(SET_UP));
            for part in [CHANGES, COPY] {
                place.delete(&folder.join(part))?;
            }
        }
        let install = || {
            own_files::create_folder(&folder.join(CHANGES))?;
            for part in ["changes/upper", "changes/work", "home"].map(|part| folder.join(part)) {
                if !part.exists() {
                    tree::create_folder(&part)?;
                }
            }
            write_json(&folder.join(RECORD), self)
        };
        let is_current = Self::read(place).is_some_and(|known| {
            (&known.recipe, &known.image_root) == (&self.recipe, &self.image_root)
        });
        match is_current {
            true => Ok(()),
            false => install().context(|| format!("cannot create {}", folder.display())),
        }
    }

    /// `folder` is the place's instance, free of symlinks.
    pub fn base(&self, folder: &Path) -> Result<Base> {
        let (changes, copy) = (folder.join(CHANGES), folder.join(COPY));
        if !copy.exists() && !tree::can_hold_overlay(&changes) {
            self.do_without_overlay(folder)?;
        }
        let mut base = Base::new(match copy.exists() {
            true => Root::Writable(copy),
            false => Root::Overlay {
                image: self.image_root.clone(),
                changes,
            },
        });
        let variables = self.image_config.variables();
        base.env
            .extend(variables.map(|(name, value)| Origin::Image.with((name.into(), value.into()))));
        Ok(base)
    }

    /// Gives the instance a whole copy of the image. False if it has one, or has changes to lose.
    pub fn do_without_overlay(&self, folder: &Path) -> Result<bool> {
        let (draft, copy) = (folder.join("draft"), folder.join(COPY));
        if copy.exists() || fs::read_dir(folder.join("changes/upper"))?.next().is_some() {
            return Ok(false);
        }
        let _ = crate::store::remove_tree(&draft);
        let copied = tree::copy(&self.image_root, &draft).and_then(|()| fs::rename(&draft, &copy));
        copied
            .map(|()| true)
            .context(|| "cannot copy the image for the workspace")
    }
}

fn recipe(blueprint: &Blueprint) -> Result<String> {
    let definition = &blueprint.definition;
    let dockerfile = definition.build.as_ref().map(|path| {
        let content = file::read_inside(&blueprint.folder, &blueprint.resolve(path)?);
        Ok::<_, Error>(
            content
                .context(|| format!("cannot read {}", **path))?
                .map(|content| content.text),
        )
    });
    Ok(build::hash(&(
        (&definition.image, &definition.image_setup),
        (dockerfile.transpose()?, &definition.build_context),
        (&definition.build_args, &definition.build_target),
    )))
}

fn foundation(
    blueprint: &Blueprint,
    builder: &Builder,
    images: &images::Settings,
) -> Result<(Stage, image::Config, Option<Image>)> {
    let definition = &blueprint.definition;
    let Some(path) = &definition.build else {
        let name = definition.image.as_deref().map_or("", String::as_str);
        let source = name.parse::<Source>()?;
        let Source::Image(reference) = source.anchored(&blueprint.folder, builder.dirs)? else {
            return Err(Error::new(
                "a workspace needs an image, and cannot be made of the host",
            ));
        };
        let image = image::get(&builder.store, &reference, images)?;
        return Ok((Stage::of(&image), image.config.clone(), Some(image)));
    };
    let file = blueprint.resolve(path)?;
    let context = match &definition.build_context {
        Some(context) => blueprint.resolve(context)?,
        None => file.with_file_name("").components().collect(),
    };
    let args = definition
        .build_args
        .iter()
        .map(|(name, value)| (name.clone(), value.0.clone()));
    let request = dockerfile::Request {
        file: &file,
        context: &context,
        args: &args.collect(),
        target: definition.build_target.as_deref().map(String::as_str),
    };
    dockerfile::build(builder, images, &request).map(|(stage, config)| (stage, config, None))
}

fn set_up(builder: &Builder, stage: &mut Stage, line: &str) -> Result<()> {
    let product = Product {
        kind: Kind::Step,
        name: format!("boks-setup-{}", build::hash(&(&stage.name, line))),
        parents: stage.parts.clone(),
    };
    let built = builder.obtain(&product, &format!("image_setup: {line}"), None, |entry| {
        ui::notice(format_args!("image_setup: {line}"));
        let step = Step {
            command: ["/bin/sh", "-c", line].map(Into::into).into(),
            env: Vec::new(),
            cwd: "/".into(),
            files: Vec::new(),
            network: true,
            user: crate::plan::User { uid: 0, gid: 0 },
        };
        builder
            .change_root(stage, &step, entry)
            .map_err(|failure| failure.into_error("image_setup"))
    })?;
    stage.replace_root(built);
    Ok(())
}
