//! Building a package environment, and starting from one.

pub fn report() {}
