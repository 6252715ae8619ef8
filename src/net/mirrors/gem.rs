//! RubyGems' `:sources:`.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Findings, User, web_address};
use crate::error::{Error, Result};

#[derive(Deserialize)]
struct Gemrc {
    #[serde(rename = ":sources", alias = "sources")]
    sources: Option<Vec<String>>,
}

pub fn find(user: &User, found: &mut Findings) -> Result<()> {
    let own = user.in_home(".gemrc");
    let own = own.filter(|file| user.system.resolve(file).is_some());
    let mut files = vec![PathBuf::from("/etc/gemrc")];
    files.extend(own.or_else(|| user.in_config("gem/gemrc")));
    let named = user.variable("GEMRC").unwrap_or_default().split([':', ';']);
    files.extend(named.filter_map(|file| user.path(file)));

    let mut sources = Vec::new();
    for file in files {
        let text = user.system.text(&file);
        let Some(text) = text.filter(|text| text.contains("sources")) else {
            continue;
        };
        // The parser's own message would quote a line, perhaps with a password.
        let gemrc: Option<Gemrc> = serde_saphyr::from_str(&text).map_err(|_| {
            let file = file.display();
            Error::new(format!("{file} is not YAML with a list under `:sources:`"))
        })?;
        sources = gemrc.and_then(|gemrc| gemrc.sources).unwrap_or(sources);
    }

    let mut list = String::new();
    for source in sources {
        if let Some(url) = web_address(&source, "an entry of `:sources:`")? {
            list += &format!("- {}\n", found.source(url));
        }
    }
    if !list.is_empty() {
        found.mirrors.replaces_default = true;
        found.file("GEMRC", "gemrc", format!("---\n:sources:\n{list}"));
    }
    Ok(())
}
