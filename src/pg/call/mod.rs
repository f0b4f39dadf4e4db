//! The function manager's side of an SQL function.

pub mod site;
