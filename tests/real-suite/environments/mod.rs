//! Package environments, composition and the built-in index.
