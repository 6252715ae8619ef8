//! Published ports, forwarded services and allowed hosts.

use super::Draft;
use crate::error::Result;

pub fn grant(_draft: &mut Draft) -> Result<()> {
    Ok(())
}
