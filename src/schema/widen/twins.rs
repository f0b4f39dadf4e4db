//! A *twin* is an index or a check on the shadows that takes the original's place at the swap.
//!
//! Its name is made of the original's OID and a checksum of its own definition. So a twin whose
//! original has changed or gone is no longer wanted, and no other state is needed.

use std::collections::HashMap;

use crate::pg::catalog::qualified_name as name;
use crate::pg::shadow::PREFIX;
use crate::schema::catalog::indexes::Index;
use crate::schema::catalog::lexer::{self, outermost};
use crate::schema::catalog::links::Column;
use crate::schema::catalog::parts::Part;
use crate::schema::catalog::print;
use crate::schema::catalog::relations::Relation;
use crate::schema::exec::session::Session;

/// The name of each column's shadow, by the column's number.
pub type Shadows = HashMap<i16, String>;

pub struct Twin {
    pub name: String,
    /// A check's definition, or an index's statement.
    pub definition: String,
    pub must_be_valid: bool,
}

impl Twin {
    /// `None` if the definition cannot be moved to the shadows.
    pub fn of_check(session: &Session, check: &Part, shadows: &Shadows) -> Option<Self> {
        let (own, definition) = both_prints(session, || {
            let printed = print::constraint(check.id);
            substituted(check, printed.strip_suffix(" NOT VALID").unwrap_or(&printed), shadows)
        })?;
        Some(Self { name: named(check, &own), definition, must_be_valid: check.is_enabled() })
    }

    /// With it, SET NOT NULL scans nothing.
    pub fn of_not_null(shadow: &str, is_valid: bool) -> Self {
        Self {
            name: format!("{shadow}_not_null"),
            definition: format!("CHECK ({shadow} IS NOT NULL)"),
            must_be_valid: is_valid,
        }
    }

    pub fn of_index(
        session: &Session,
        part: &Part,
        index: &Index,
        relation: &Relation,
        shadows: &Shadows,
    ) -> Option<Self> {
        let (own, rest) = both_prints(session, || {
            let printed = print::index(index.id);
            let tokens = Vec::from_iter(lexer::tokens(&printed));
            let find = |word| outermost(&tokens).find(|&place| tokens[place].is(word));
            let (method, columns) =
                (tokens.get(find("using")?)?.span.start, tokens.get(find("(")?)?.span.start);
            let filter = find("where").map_or(printed.len(), |place| tokens[place].span.start - 1);
            // The tablespace's clause is left out of the checksum, since it depends on the caller's settings.
            let marked = format!("{}\0{}", &printed[columns..filter], &printed[filter..]);
            Some(format!("{}{}", &printed[method..columns], substituted(part, &marked, shadows)?))
        })?;
        let own_name = named(part, &format!("{own}{:?}", relation.tablespace));
        let tablespace =
            relation.needed_tablespace.as_ref().map(|space| format!(" TABLESPACE {space}"));
        let definition = format!(
            "CREATE {}INDEX CONCURRENTLY {own_name} ON {} {}",
            if index.is_unique { "UNIQUE " } else { "" },
            name(index.table),
            rest.replace('\0', &tablespace.unwrap_or_default()),
        );
        Some(Self { name: own_name, definition, must_be_valid: true })
    }
}

/// A definition as it is printed under our path, which is the same in any connection, and as it is to be
/// run. The two differ only if something in the caller's path would stand in for a built-in name.
fn both_prints(session: &Session, print: impl Fn() -> Option<String>) -> Option<(String, String)> {
    let (own, callers) = (print()?, session.path.during(&print)?);
    let built_in = |text: &str| text.matches("pg_catalog.").count();
    Some((own.clone(), if built_in(&callers) > built_in(&own) { callers } else { own }))
}

fn named(original: &Part, definition: &str) -> String {
    format!("{PREFIX}{}_{:08x}", original.id.to_u32(), crc32fast::hash(definition.as_bytes()))
}

/// Puts the shadows in place of their columns. Each use of a column is printed as its name, but a
/// word that is spelled the same may be something else. The count from the trees rules that out.
fn substituted(part: &Part, printed: &str, shadows: &Shadows) -> Option<String> {
    let by_name: HashMap<_, _> = shadows
        .iter()
        .map(|(&number, shadow)| (Column { table: part.host, number }.quoted(), shadow))
        .collect();
    let tokens = Vec::from_iter(lexer::tokens(printed));
    let (mut result, mut done, mut count) = (String::new(), 0, 0);
    for (place, token) in tokens.iter().enumerate() {
        let is_other = place > 0 && tokens[place - 1].is_any(&[".", "::", "collate"])
            || tokens.get(place + 1).is_some_and(|next| next.is_any(&[".", "(", "=>"]));
        if let Some(shadow) = by_name.get(&printed[token.span.clone()]).filter(|_| !is_other) {
            result.extend([&printed[done..token.span.start], shadow]);
            (done, count) = (token.span.end, count + 1);
        }
    }
    let uses = part.uses().into_iter().filter(|number| shadows.contains_key(number));
    (uses.count() == count).then(|| result + &printed[done..])
}
