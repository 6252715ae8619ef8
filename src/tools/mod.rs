//! What a tool name means: the index, name resolution, groups and shims.
