//! What becomes of ports and hosts when the tool has the host's network.

use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::{Draft, destination};
use crate::error::{Error, Result};
use crate::grants::{Forward, Publish};
use crate::origin::Sourced;
use crate::ui;

/// Whoever lists hosts for a tool that has `net` from a weaker source means those hosts only.
pub fn narrow_net(draft: &mut Draft) {
    let hosts = &draft.inputs.grants.allow_hosts;
    if (draft.powers.net).is_some_and(|net| hosts.iter().any(|host| host.origin > net)) {
        draft.powers.net = None;
        draft.plan.capabilities = draft.powers.in_effect();
    }
}

pub fn adapt(
    draft: &mut Draft,
    published: &[Sourced<Publish>],
    forwards: &[Sourced<Forward>],
    hosts: &[Sourced<String>],
) -> Result<()> {
    let refuse = |action: String| {
        Err(Error::new(format!(
            "cannot {action}: with net, the tool's ports are the host's own"
        ))
        .hint("in place of net, --allow-host '*' allows every public host"))
    };
    for Sourced { value, origin } in published {
        if value.host != Some(value.inner) {
            return refuse(format!("publish {value} ({origin})"));
        }
    }
    for Sourced { value, .. } in forwards {
        let to = destination(value)?;
        if !to.host.is_loopback() || to.port != value.inner {
            return refuse(format!("forward port {} to {to}", value.inner));
        }
    }
    if hosts
        .iter()
        .any(|host| Some(host.origin) == draft.powers.net)
    {
        ui::notice(
            "net allows every host, not only the listed ones; leave it out to limit the tool",
        );
    }
    for word in draft.plan.command.iter_mut().skip(1) {
        if !word.origin.is_typed() {
            word.value = std::ffi::OsString::from_vec(on_loopback(word.value.as_bytes()));
        }
    }
    Ok(())
}

/// Replaces the address that means "every interface", but not `10.0.0.0` or `0.0.0.0/0`.
fn on_loopback(word: &[u8]) -> Vec<u8> {
    let continues = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let (mut done, mut rest) = (Vec::new(), word);
    while let Some((&byte, next)) = rest.split_first() {
        rest = match rest.strip_prefix(b"0.0.0.0") {
            Some(after)
                if !done.last().is_some_and(continues)
                    && !after.first().is_some_and(continues)
                    && !matches!(after, [b'/', b'0'..=b'9', ..]) =>
            {
                done.extend(b"127.0.0.1");
                after
            }
            _ => {
                done.push(byte);
                next
            }
        };
    }
    done
}
