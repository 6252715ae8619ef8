//! Restricted machines, the other backends and installation.
