//! Pulling from the real `docker-registry` what real tools have written, onto real file systems.

mod disks;
mod secured;
mod trees;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::registry::real::prepare;
use crate::support::{Fixture, Run};
