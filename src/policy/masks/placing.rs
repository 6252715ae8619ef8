//! From masks on host paths to mounts, wherever the sandbox shows those paths.

use std::collections::BTreeMap;
use std::path::Path;

use super::{DENIED, Wanted, may_be_frozen};
use crate::origin::Origin;
use crate::plan::{Access, Content, Kind, Mask};
use crate::policy::Draft;
use crate::policy::draft::Shown;

impl Wanted {
    pub(super) fn place(self, draft: &mut Draft) {
        let shown: BTreeMap<_, Vec<_>> =
            draft
                .shown
                .iter()
                .cloned()
                .fold(BTreeMap::new(), |mut by_host, shown| {
                    by_host.entry(shown.host.clone()).or_default().push(shown);
                    by_host
                });
        for (path, (mask, purpose)) in &self.0 {
            for shown in path
                .ancestors()
                .filter_map(|folder| shown.get(folder))
                .flatten()
            {
                place(draft, shown, path, mask, purpose);
            }
            if *mask == Mask::ReadOnly {
                // A work directory inside `.git`, or an argument that names a hook.
                let inside = shown
                    .range(path.clone()..)
                    .take_while(|(host, _)| host.starts_with(path));
                for shown in inside
                    .flat_map(|(_, shown)| shown)
                    .filter(|shown| may_be_frozen(shown))
                {
                    let content = Content::Host {
                        path: shown.host.clone(),
                        kind: shown.kind,
                        access: Access::Read,
                    };
                    draft
                        .plan
                        .mounts
                        .set(&shown.target, content, Origin::Default, purpose);
                }
            }
        }
    }
}

pub fn place(draft: &mut Draft, shown: &Shown, path: &Path, mask: &Mask, purpose: &'static str) {
    let mounts = &mut draft.plan.mounts;
    let Some(target) = shown.inside(path).filter(|target| *target != shown.target) else {
        return;
    };
    let is_writable = shown.access == Access::Write;
    let is_visible = mounts
        .covering(&target)
        .is_some_and(|(covering, _)| covering == shown.target);
    if !is_visible || (*mask == Mask::ReadOnly && !is_writable) {
        return;
    }
    let between: Vec<_> = target
        .ancestors()
        .skip(1)
        .take_while(|folder| *folder != shown.target)
        .map(Path::to_owned)
        .collect();
    let is_frozen = between.iter().any(|folder| {
        mounts
            .get(folder)
            .is_some_and(|mount| mount.content == Content::Mask(Mask::ReadOnly))
    });
    if is_frozen && *mask == Mask::ReadOnly {
        return;
    }
    for folder in between.into_iter().filter(|_| is_writable && !is_frozen) {
        if mounts.get(&folder).is_none() {
            mounts.set(
                folder,
                Content::Mask(Mask::Pinned),
                Origin::Default,
                "holds something masked",
            );
        }
    }
    if let Mask::Redirected(_) = mask {
        mounts.set(
            DENIED,
            Content::Mask(Mask::Denied(Kind::Folder)),
            Origin::Default,
            "where masked symlinks lead",
        );
    }
    mounts.set(
        target,
        Content::Mask(mask.clone()),
        Origin::Default,
        purpose,
    );
}
