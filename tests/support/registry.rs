//! A registry on loopback that can be told to misbehave.
