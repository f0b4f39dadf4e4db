//! Wrappers of PostgreSQL.

pub mod anchor;
pub mod call;
pub mod clock;
pub mod discard;
pub mod held;
pub mod indexed;
pub mod lock;
pub mod lwlock;
pub mod node;
pub mod role;
pub mod transaction;
pub mod trial;
pub mod wait;
