//! Whether an expression gives the same for a column's values once that is `bigint`.
//!
//! A rewrite proves checks and uniqueness again on the rows. A swap has no rows to prove them on.

use crate::pg::catalog::{function_name, operator_name};
use crate::pg::nodes::tree::Kind;
use crate::pg::{Oid, Tree, types, wait};

const OPERATORS: [&str; 17] =
    ["=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "@", "&", "|", "#", "~", "||"];
const FUNCTIONS: [&str; 6] = ["abs", "mod", "num_nulls", "num_nonnulls", "concat", "format"];

pub fn is_kept(tree: &Tree, widened: &[i16]) -> bool {
    widens(tree, widened).is_some()
}

/// Whether its type will change. `None` if its value may.
fn widens(tree: &Tree, widened: &[i16]) -> Option<bool> {
    wait::check_depth();
    if let Kind::Column(.., number) = tree.kind {
        return Some(widened.contains(&number));
    }
    let parts: Option<Vec<_>> = tree.parts.iter().map(|part| widens(part, widened)).collect();
    if !parts?.contains(&true) {
        return Some(false);
    }
    let known = |id: Oid, name_of: fn(Oid) -> String, names: &[&str]| {
        types::is_built_in(id) && names.contains(&name_of(id).as_str())
    };
    let result = tree.sql_type.base().scalar();
    let is_plain = result.is_string() || result.oid == types::BOOLEAN;
    match tree.kind {
        Kind::Cast | Kind::ImplicitCast => {
            let is_number = types::is_small_integer(result.oid)
                || result.is_float()
                || [types::BIGINT.oid, types::NUMERIC].contains(&result.oid);
            (is_number || result.is_string()).then_some(false)
        }
        Kind::Operator(operator, _) if !known(operator, operator_name, &OPERATORS) => None,
        Kind::Call(function) if !known(function, function_name, &FUNCTIONS) => None,
        _ => Some(!is_plain),
    }
}
