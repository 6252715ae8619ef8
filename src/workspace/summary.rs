//! What `status` and `ls` show.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::agent::Record;
use super::instance::Instance;
use super::{Call, Phase, Place, Status};
use crate::dirs::Dirs;
use crate::error::Result;
use crate::image;

#[derive(Serialize)]
pub struct Summary {
    pub worktree: String,
    /// A phase, `degraded` if a service was given up, `stopped`, or `absent` without a root.
    pub state: &'static str,
    pub worktree_exists: bool,
    pub volumes: Vec<String>,
    /// Set for a worktree that `create` made.
    pub agent: Option<Record>,
    pub image_root: Option<PathBuf>,
    pub image_config: Option<image::Config>,
    #[serde(flatten)]
    pub running: Option<Status>,
}

impl Place {
    pub fn summary(&self) -> Result<Summary> {
        let mut running = Call::to(self)?.map(|call| call.status);
        running.iter_mut().for_each(|status| status.visitors -= 1);
        let instance = Instance::read(self);
        let state = match running
            .as_ref()
            .map(|status| (status.phase, status.is_degraded()))
        {
            Some((Phase::Starting, _)) => "starting",
            Some((Phase::Running, false)) => "running",
            Some((Phase::Running, true)) => "degraded",
            Some((Phase::NotReady, _)) => "not-ready",
            Some((Phase::Stopping, _)) => "stopping",
            None if instance.is_some() => "stopped",
            None => "absent",
        };
        let (image_root, image_config) = instance
            .map(|instance| (instance.image_root, instance.image_config))
            .unzip();
        Ok(Summary {
            worktree: self.top.to_string_lossy().into(),
            state,
            worktree_exists: self.top.is_dir(),
            volumes: self.volume_names(),
            agent: None,
            image_root,
            image_config,
            running,
        })
    }
}

/// Of all workspaces and agent worktrees, in order of their paths.
pub fn summaries(dirs: &Dirs) -> Result<Vec<Summary>> {
    let mut all: BTreeMap<_, _> = Place::all(dirs)
        .into_iter()
        .map(|place| (place.top, None))
        .collect();
    all.extend(
        Record::all(dirs)
            .into_iter()
            .map(|record| (record.path.clone(), Some(record))),
    );
    let summary = |(top, agent): (PathBuf, _)| {
        Ok(Summary {
            agent,
            ..Place::of(&top, dirs).summary()?
        })
    };
    all.into_iter().map(summary).collect()
}
