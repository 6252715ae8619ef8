//! Published ports, forwarded services and allowed hosts.
