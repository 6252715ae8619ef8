//! What a tool's name means: the user's entries, the indexes, and the shims that stand for them.

mod catalog;
mod index;
mod lookup;
pub mod shims;
mod source;

pub use catalog::{Catalog, Definition, alias_of_alias};
pub use lookup::{CatalogVersion, Lookup, lookup, settings};
pub use source::Source;
