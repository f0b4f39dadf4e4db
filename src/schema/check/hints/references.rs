//! Guesses, from their names and values, which narrow columns refer to a key without a foreign key.

use std::collections::{HashMap, HashSet};

use crate::pg::catalog;
use crate::pg::sys::text;
use crate::schema::catalog::keys::{Extension, Key};
use crate::schema::catalog::links::{Column, Links, distinct};
use crate::schema::catalog::narrow::Narrow;
use crate::schema::finding::{Certainty, Finding, Severity};

/// A row of `snowflake_references`.
pub struct Reference {
    pub column: Column,
    pub probable_key: Option<Column>,
    pub used: Option<f64>,
}

pub struct References {
    pub all: Vec<Reference>,
    /// The other narrow columns that are named like one of the keys in question, as in a history table.
    namesakes: Vec<Column>,
}

impl References {
    /// `named` count as keys, even if nothing generates them yet.
    pub fn read(extension: &Extension, links: &Links, named: &[Column]) -> Self {
        let keys = Key::all(extension, links);
        let columns = distinct(keys.iter().map(|key| key.column).chain(named.iter().copied()));
        let tables = columns
            .iter()
            .flat_map(|key| singulars(&plain(&catalog::name_of(key.table))))
            .collect();
        let (mut anywhere, mut by_schema) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for key in columns {
            for ending in HashSet::<_>::from_iter(endings(key, &tables)) {
                by_schema
                    .entry((catalog::schema_of(key.table), ending.clone()))
                    .or_default()
                    .push(key);
                anywhere.entry(ending).or_default().push(key);
            }
        }
        // The longest ending counts, and then the column's own schema.
        let probable_key = |column: Column| {
            let (words, schema) = (words(&column.name()), catalog::schema_of(column.table));
            let mut endings = (0..words.len())
                .map(|skipped| words[skipped..].concat().trim_end_matches('s').to_owned());
            let keys = endings
                .find_map(|it| by_schema.get(&(schema, it.clone())).or(anywhere.get(&it)))?;
            (keys.len() == 1).then(|| keys[0])
        };

        let (key_names, named): (HashSet<_>, HashSet<_>) =
            named.iter().map(|key| (key.name(), *key)).unzip();
        let mut found = Self { all: Vec::new(), namesakes: Vec::new() };
        for Narrow { column, used } in
            Narrow::all(&keys, links).into_iter().filter(|it| !named.contains(&it.column))
        {
            let is_named = matches!(&words(&column.name())[..], [_, .., last] if last == "id" || last == "ids");
            if is_named || used.is_some_and(|used| used > 0.5) {
                found.all.push(Reference { column, probable_key: probable_key(column), used });
            } else if key_names.contains(&column.name()) {
                found.namesakes.push(column);
            }
        }
        found
    }

    /// The narrow columns that a function may put a key into.
    pub fn columns(&self) -> Vec<Column> {
        self.all.iter().map(|it| it.column).chain(self.namesakes.iter().copied()).collect()
    }

    /// One for each column that probably refers to one of the keys.
    pub fn to(&self, keys: &[Column]) -> Vec<Finding> {
        let keys: HashSet<_> = keys.iter().collect();
        let finding = |&Reference { column, probable_key, .. }: &Reference| {
            let (label, key) = (column.label(), probable_key.filter(|key| keys.contains(key))?);
            let problem = format!(
                "looks like a reference to {}, but has no foreign key and stays {}",
                catalog::qualified_name(key.table),
                column.sql_type().sql()
            );
            let hint = match column.is_narrow() {
                true => format!(
                    "If it holds this key, widen it: snowflake_widen_script(ARRAY[{}]).",
                    text::literal(&label)
                ),
                false => {
                    "If it holds this key, change it to bigint, or to an array of bigint.".into()
                }
            };
            Some(Severity::Breaks(Certainty::Guessed).that(&label, &problem, hint))
        };
        self.all.iter().filter_map(finding).collect()
    }

    /// As [`Self::to`], and one more for all the other columns.
    pub fn findings(&self, keys: &[Column]) -> Vec<Finding> {
        let mut found = self.to(keys);
        let others = self.all.len() - found.len();
        let problem = format!(
            "snowflake_references has {others} other narrow columns that no foreign key leads to"
        );
        let hint = "Look through that view, and widen each column that holds this key.";
        found
            .extend((others > 0).then(|| Severity::Note.of("snowflake_references", problem, hint)));
        found
    }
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
