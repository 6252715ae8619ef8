//! Makes layers and images for tests.
