//! Guesses, from their names, which narrow columns refer to a key without a foreign key.

use std::collections::{HashMap, HashSet};

use crate::pg::spi::{self, record};
use crate::pg::sys::text;
use crate::pg::{Oid, catalog};
use crate::schema::catalog::holders::Holder;
use crate::schema::catalog::links::{Column, ForeignKey, Links};
use crate::schema::finding::{Certainty, Finding, Severity};

record! {
    struct Candidate {
        table: Oid,
        number: i16,
        name: String,
        /// Whether a sibling column says which table it refers to.
        is_polymorphic: bool,
    }
}

/// A column with a sequence is a key itself. Django's pair is `content_type_id` and `object_id`.
const CANDIDATES: &str = "
    SELECT attrelid AS table, attnum AS number, attname AS name,
        attname ~* '.id$' AND EXISTS (
            SELECT FROM pg_attribute kind
            WHERE kind.attrelid = a.attrelid AND kind.attnum > 0 AND (
                lower(kind.attname) = lower(left(a.attname, -2)) || 'type'
                    AND kind.atttypid NOT IN ('smallint'::regtype, 'integer'::regtype)
                OR (a.attname, kind.attname) = ('object_id', 'content_type_id'))
        ) AS is_polymorphic
    FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid >= 16384 AND relkind IN ('r', 'p', 'f') AND relpersistence <> 't'
        AND attnum > 0 AND attinhcount = 0 AND attidentity = '' AND lower(attname) <> 'id'
        AND atttypid = ANY ('{int2, int4, int2[], int4[]}'::regtype[])
        AND NOT (atthasdef AND EXISTS (
            SELECT FROM pg_depend JOIN pg_sequence ON seqrelid = objid
            WHERE (refclassid, refobjid, refobjsubid, classid) = (c.tableoid, c.oid, attnum, c.tableoid)))";

const TABLE_NAMES: &str =
    "SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p')";

pub fn without_foreign_key(links: &Links, keys: &[Column], holders: &[Holder]) -> Vec<Finding> {
    let held: HashSet<_> = holders.iter().map(Holder::column).collect();
    let referring: HashSet<_> =
        links.foreign_keys.iter().flat_map(ForeignKey::pairs).map(|(own, _)| own).collect();
    let tables: HashSet<_> = spi::select::<String>(TABLE_NAMES, &[])
        .iter()
        .flat_map(|name| singulars(&plain(name)))
        .collect();

    // A name that also refers to another key, or only to its own table, says nothing.
    let of_others: HashSet<_> = referring.difference(&held).map(|column| column.name()).collect();
    let own_tables: HashSet<_> = keys.iter().map(|key| key.table).collect();
    let real = holders
        .iter()
        .filter(|it| referring.contains(&it.column()) && !own_tables.contains(&it.table));
    let real = real.filter(|holder| !of_others.contains(&holder.name));
    let real: HashMap<_, _> = real.rev().map(|holder| (&holder.name, holder.column())).collect();
    let endings: HashMap<_, _> = keys
        .iter()
        .flat_map(|&key| endings(key, &tables).into_iter().map(move |it| (it, key)))
        .collect();

    let finding = |candidate: Candidate| {
        let column = Column { table: candidate.table, number: candidate.number };
        (!held.contains(&column) && !referring.contains(&column)).then_some(())?;
        let (label, words) = (column.label(), words(&candidate.name));
        let named_for = (0..words.len())
            .find_map(|skipped| endings.get(words[skipped..].concat().trim_end_matches('s')));
        let reason = match (named_for, real.get(&candidate.name)) {
            (Some(key), _) => {
                format!("looks like a reference to {}", catalog::qualified_name(key.table))
            }
            (_, Some(namesake)) => format!("is named like the reference {}", namesake.label()),
            _ if candidate.is_polymorphic => "looks like a reference to several tables".into(),
            _ => return None,
        };
        let problem =
            format!("{reason}, but has no foreign key and stays {}", column.sql_type().sql());
        let hint = match column.is_narrow() {
            true => format!(
                "If it holds this key, widen it: snowflake_widen_script(ARRAY[{}]).",
                text::literal(&label)
            ),
            false => "If it holds this key, change it to bigint[].".into(),
        };
        Some(Severity::Breaks(Certainty::Guessed).that(&label, &problem, hint))
    };
    spi::select(CANDIDATES, &[]).into_iter().filter_map(finding).collect()
}

/// How the name of a reference may end, as plain words. For the key `id` of `shop_categories` that
/// is `shopcategoryid`, and `categoryid` unless another table is called so. For `staff_id` it is
/// also `staffid`.
fn endings(key: Column, tables: &HashSet<String>) -> Vec<String> {
    let (table, column) = (words(&catalog::name_of(key.table)), plain(&key.name()));
    let without_prefix = (1..table.len()).flat_map(|skipped| singulars(&table[skipped..].concat()));
    let stems = singulars(&table.concat())
        .into_iter()
        .chain(without_prefix.filter(|stem| !tables.contains(stem)));
    let own = Some(column.clone()).filter(|name| name.len() > 2 && name.ends_with("id"));
    stems.flat_map(|stem| [format!("{stem}id"), format!("{stem}{column}")]).chain(own).collect()
}

fn singulars(name: &str) -> Vec<String> {
    let forms = [("", ""), ("s", ""), ("es", ""), ("ies", "y")];
    forms
        .iter()
        .filter_map(|(plural, singular)| Some(format!("{}{singular}", name.strip_suffix(plural)?)))
        .collect()
}

fn plain(name: &str) -> String {
    words(name).concat()
}

/// In lower case. A word begins after an underscore, or with a capital after a small letter.
fn words(name: &str) -> Vec<String> {
    let before = [' '].into_iter().chain(name.chars());
    let marked = name.chars().zip(before).flat_map(|(c, before)| {
        (c.is_ascii_uppercase() && before.is_ascii_lowercase())
            .then_some('_')
            .into_iter()
            .chain([c.to_ascii_lowercase()])
    });
    marked
        .collect::<String>()
        .split('_')
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}
