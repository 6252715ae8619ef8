//! `--list`: known tools, shims, stored images and environments.

use std::fmt::Write;

use bytesize::ByteSize;
use serde::Serialize;

use crate::dirs::Dirs;
use crate::error::Result;
use crate::store::{Kind, Listing, Store};
use crate::tools::{Catalog, shims};
use crate::ui;

#[derive(Serialize)]
struct Inventory {
    tools: Vec<Tool>,
    shims: Vec<String>,
    images: Vec<StoredImage>,
    environments: Vec<Environment>,
}

/// Packages or composed tools on an image.
#[derive(Serialize)]
struct Environment {
    /// Absent once a later build has taken it.
    name: Option<String>,
    content: String,
    /// Bytes that it shares with nothing else.
    size: u64,
    last_used: String,
}

#[derive(Serialize)]
struct Tool {
    name: String,
    image: Option<String>,
    alias: Option<String>,
}

#[derive(Serialize)]
struct StoredImage {
    /// Empty once every tag that led here has moved on.
    references: Vec<String>,
    pulled_as: String,
    digest: String,
    /// Unpacked bytes, counting layers that other images share.
    size: u64,
    last_used: String,
}

pub fn list(dirs: &Dirs, json: bool) -> Result<()> {
    let catalog = Catalog::load(dirs)?;
    let tools = catalog
        .names()
        .into_iter()
        .map(|name| Tool::of(name, &catalog));
    let shims = shims::list(&catalog.settings.shim_dir(dirs)?, dirs)?;
    let store = Store::open(&dirs.store)?;
    let images = store.list(Kind::Image);
    let built = [Kind::Step, Kind::Composition].map(|kind| store.list(kind));
    let inventory = Inventory {
        tools: tools.collect::<Result<_>>()?,
        shims: shims.iter().map(ToString::to_string).collect(),
        images: images.into_iter().map(StoredImage::of).collect(),
        environments: built.into_iter().flatten().map(Environment::of).collect(),
    };
    super::show(json, &inventory, Inventory::text)
}

impl Tool {
    fn of(name: &str, catalog: &Catalog) -> Result<Self> {
        let definition = catalog.define(name)?;
        let mut entries = definition.entries.iter().rev();
        Ok(Self {
            name: name.into(),
            image: entries.find_map(|entry| Some(entry.value.image.as_ref()?.to_string())),
            alias: definition.target().map(ToString::to_string),
        })
    }

    fn row(&self) -> [String; 2] {
        let alias = self
            .alias
            .as_ref()
            .map(|target| format!("alias of {target}"));
        [
            self.name.clone(),
            alias.or(self.image.clone()).unwrap_or_default(),
        ]
    }
}

impl StoredImage {
    fn of(listing: Listing) -> Self {
        Self {
            references: listing.names,
            pulled_as: listing.about.origin,
            digest: format!("sha256:{}", listing.key.name),
            size: listing.about.size,
            last_used: humantime::format_rfc3339_seconds(listing.last_used).to_string(),
        }
    }

    fn row(&self) -> [String; 4] {
        [
            match self.references[..] {
                [] => format!("formerly {}", self.pulled_as),
                _ => self.references.join(", "),
            },
            self.digest.chars().take("sha256:".len() + 12).collect(),
            ByteSize(self.size).to_string(),
            day(&self.last_used),
        ]
    }
}

impl Environment {
    fn of(mut listing: Listing) -> Self {
        Self {
            name: listing.names.pop(),
            content: listing.about.origin,
            size: listing.about.size,
            last_used: humantime::format_rfc3339_seconds(listing.last_used).to_string(),
        }
    }

    fn row(&self) -> [String; 4] {
        [
            self.name.clone().unwrap_or_else(|| "replaced".into()),
            self.content.clone(),
            ByteSize(self.size).to_string(),
            day(&self.last_used),
        ]
    }
}

fn day(time: &str) -> String {
    time.chars().take_while(|&c| c != 'T').collect()
}

impl Inventory {
    fn text(&self) -> String {
        let images = self.images.iter().map(StoredImage::row);
        [
            table(["TOOL", "IMAGE"], self.tools.iter().map(Tool::row)),
            table(["SHIM"], self.shims.iter().map(|shim| [shim.clone()])),
            table(["STORED IMAGE", "DIGEST", "SIZE", "LAST USED"], images),
            table(
                ["ENVIRONMENT", "CONTENT", "SIZE", "LAST USED"],
                self.environments.iter().map(Environment::row),
            ),
        ]
        .join("\n")
    }
}

fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| ui::printable_line(&cell)));
    let rows: Vec<_> = std::iter::once(heading.map(String::from))
        .chain(rows)
        .collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| widest(column).unwrap_or_default());
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths) {
            let _ = write!(text, "{cell:width$}  ");
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    if rows.len() == 1 {
        text.push_str("(none)\n");
    }
    text
}
