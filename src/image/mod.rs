//! From a reference to a verified root in the store.
