//! Identities, tickets and authenticated connections between the members of a pool.

mod connection;

pub use connection::{Connection, DialError, Route};
