//! Users and groups, as an image's own tables have them.

use std::path::Path;

use crate::error::{Error, Result};
use crate::image::View;
use crate::plan::User;

pub struct Account {
    pub user: User,
    pub home: String,
}

/// `spec` is `USER` or `USER:GROUP`, each a name or a number.
pub fn find(root: &Path, spec: &str) -> Result<Account> {
    let (user, group) = spec.split_once(':').unwrap_or((spec, ""));
    let (uid, entry) = look_up(root, "/etc/passwd", "user", user)?;
    let gid = match group {
        "" => entry.get(3).and_then(|gid| gid.parse().ok()).unwrap_or(0),
        group => look_up(root, "/etc/group", "group", group)?.0,
    };
    let home = entry.get(5).filter(|home| !home.is_empty());
    Ok(Account {
        user: User { uid, gid },
        home: home
            .map_or(if uid == 0 { "/root" } else { "/" }, |home| home)
            .into(),
    })
}

/// The id, and the fields of its line. A number needs no line, and nor does root.
fn look_up(root: &Path, table: &str, kind: &str, name: &str) -> Result<(u32, Vec<String>)> {
    let text = View::new(root).text(table).unwrap_or_default();
    let number = name
        .parse()
        .ok()
        .or(["", "root"].contains(&name).then_some(0));
    let entry = text.lines().find_map(|line| {
        let fields: Vec<String> = line.split(':').map(String::from).collect();
        let id = fields.get(2)?.parse().ok()?;
        number
            .map_or(fields[0] == name, |number| number == id)
            .then_some((id, fields))
    });
    let found = entry.or(number.map(|id| (id, Vec::new())));
    found.ok_or_else(|| Error::new(format!("the image has no {kind} {name:?}")))
}
