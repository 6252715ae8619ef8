//! The command line: parsing, the verbs, and the one place that prints errors.
