//! What is built on top of an image: cached steps, package environments and compositions.
//!
//! A [`Stage`] is something that a sandbox can start from. The [`Builder`] finds or makes a store
//! entry on top of one, and the stage then takes that in. The folders here are its users.

mod builder;
pub mod compose;
pub mod dockerfile;
mod output;
pub mod packages;
mod stage;
mod step;
pub mod tree;

pub use builder::{Builder, Built, Product, hash};
pub use stage::Stage;
pub use step::Failure;
