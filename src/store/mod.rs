//! Content-addressed storage, its locks and its pruning.
