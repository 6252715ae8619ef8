//! The pipeline from a request to an exit status.
