//! The mirror in an Alpine host's `/etc/apk/repositories`.

use super::{Findings, Mirrors, User, web_address};
use crate::error::Result;
use crate::image::View;

const REPOSITORIES: &str = "/etc/apk/repositories";

/// The image keeps its own branch and repositories, and takes them from the user's mirror.
pub fn find(user: &User, image: &View, found: &mut Findings) -> Result<()> {
    let own = user.system.text(REPOSITORIES).unwrap_or_default();
    let (Some(mirror), Some(file)) = (
        addresses(&own).find_map(mirror_of),
        image.resolve(REPOSITORIES),
    ) else {
        return Ok(());
    };
    let Some(mirror) = web_address(mirror, REPOSITORIES)? else {
        return Ok(());
    };
    let mirror = found.source(mirror);
    let text = image.text(&file).unwrap_or_default();
    let redirected = |line: &str| match addresses(line).find_map(mirror_of) {
        Some(old) => line.replacen(old, mirror.trim_end_matches('/'), 1) + "\n",
        None => format!("{line}\n"),
    };
    let text: String = text.lines().map(redirected).collect();
    found.mirrors.files.push((file, text.into()));
    Ok(())
}

pub fn addresses_in(image: &View, mirrors: &Mirrors) -> Vec<String> {
    let text = mirrors.text_of(image, REPOSITORIES.as_ref());
    addresses(&text.unwrap_or_default())
        .map(str::to_owned)
        .collect()
}

/// A line is an address, after an optional `@tag`.
fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim().starts_with('#'));
    lines.filter_map(|line| line.split_whitespace().find(|word| word.contains("://")))
}

/// What comes before `/BRANCH/REPOSITORY` in one of Alpine's own repositories.
fn mirror_of(address: &str) -> Option<&str> {
    let (rest, repository) = address.trim_end_matches('/').rsplit_once('/')?;
    let (mirror, branch) = rest.rsplit_once('/')?;
    let is_branch = branch.starts_with("v3.") || ["edge", "latest-stable"].contains(&branch);
    (is_branch && ["main", "community", "testing"].contains(&repository)).then_some(mirror)
}
