//! The plan of a build step.
