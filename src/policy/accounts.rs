//! The sandbox's `passwd`, `group` and `hostname`.
//!
//! ssh and git refuse to work for a user without an entry, and ssh takes the home directory from
//! it rather than from HOME.

use super::Draft;
use crate::origin::Origin;
use crate::plan::{Content, HOME, HOSTNAME, Root, User};
use crate::small_file;

pub const LOCAL_HOSTS: &str =
    "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.0.1 boks\n";

/// What every id but the caller's looks like from inside.
const UNMAPPED: u32 = 65534;

pub fn write(draft: &mut Draft) {
    let User { uid, gid } = draft.plan.user;
    let from_env = || {
        std::env::var("USER")
            .ok()
            .filter(|name| is_plain(name.as_bytes()))
    };
    let user = draft
        .user_name
        .clone()
        .or_else(|| host_name_of(uid, "/etc/passwd"))
        .or_else(from_env)
        .unwrap_or_else(|| "user".into());
    let group = host_name_of(gid, "/etc/group")
        .filter(|_| draft.user_name.is_none())
        .unwrap_or_else(|| user.clone());
    let users = [
        format!("{user}:x:{uid}:{gid}:{user}:{HOME}:/bin/sh"),
        format!("nobody:x:{UNMAPPED}:{UNMAPPED}:nobody:/nonexistent:/bin/false"),
    ];
    let groups = [
        format!("{group}:x:{gid}:"),
        format!("nogroup:x:{UNMAPPED}:"),
    ];
    for (file, own) in [("/etc/passwd", users), ("/etc/group", groups)] {
        let from_image = match draft.plan.root {
            Root::Empty => None,
            _ => draft
                .base_file(file)
                .and_then(|file| small_file::read(&file)),
        };
        let table = merge(&own, &from_image.unwrap_or_default());
        draft
            .plan
            .mounts
            .set(file, Content::File(table), Origin::Default, "your account");
    }
    let hostname = Content::File(format!("{HOSTNAME}\n").into());
    draft
        .plan
        .mounts
        .set("/etc/hostname", hostname, Origin::Default, "host names");
    draft.set_env("USER", &user, Origin::Default);
    draft.set_env("LOGNAME", user, Origin::Default);
}

/// The image's account of this name or number.
pub fn in_image(draft: &Draft, wanted: &str) -> Option<(String, User)> {
    let table = small_file::read(&draft.base_file("/etc/passwd")?)?;
    lines(&table).find_map(|line| {
        let fields: Vec<_> = str::from_utf8(line).ok()?.split(':').collect();
        let [name, _, uid, gid, ..] = fields[..] else {
            return None;
        };
        let user = User {
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
        };
        (is_plain(name.as_bytes()) && [name, uid].contains(&wanted)).then(|| (name.into(), user))
    })
}

/// A line's name and number.
fn key(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = line.split(|&byte| byte == b':');
    Some((fields.next()?, fields.nth(1)?))
}

fn lines(table: &[u8]) -> impl Iterator<Item = &[u8]> {
    table.split(|&byte| byte == b'\n')
}

fn is_plain(name: &[u8]) -> bool {
    !name.is_empty()
        && name
            .iter()
            .all(|&byte| byte.is_ascii_graphic() && byte != b':')
}

/// Reads the file itself: the name service would load libraries, and may ask the network.
fn host_name_of(id: u32, file: &str) -> Option<String> {
    let (table, id) = (small_file::read(file.as_ref())?, id.to_string());
    let (name, _) = lines(&table)
        .filter_map(key)
        .find(|&(name, number)| number == id.as_bytes() && is_plain(name))?;
    String::from_utf8(name.into()).ok()
}

/// `own`, then those of the image's entries that clash with none of them.
fn merge(own: &[String; 2], image: &[u8]) -> Vec<u8> {
    let taken = own.each_ref().map(|line| key(line.as_bytes()));
    let is_free = |line: &&[u8]| {
        key(line).is_some_and(|(name, id)| {
            taken
                .iter()
                .flatten()
                .all(|taken| taken.0 != name && taken.1 != id)
        })
    };
    let all = own
        .iter()
        .map(String::as_bytes)
        .chain(lines(image).filter(is_free));
    all.flat_map(|line| [line, b"\n"])
        .collect::<Vec<_>>()
        .concat()
}
