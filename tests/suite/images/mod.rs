//! Pulling images, and the store that keeps them.

mod library;
