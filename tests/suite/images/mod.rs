//! Images, registries and the store.
