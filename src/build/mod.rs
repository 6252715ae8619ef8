//! Cached steps on a base image.
