//! What a tool's entry brings along from the user's home and project.

use super::Draft;
use crate::error::Result;

pub fn grant(_draft: &mut Draft) -> Result<()> {
    Ok(())
}
