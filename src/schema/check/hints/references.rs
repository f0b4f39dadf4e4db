//! Guesses, from their names and values, which narrow columns refer to a key without a foreign key.

use std::collections::HashSet;

use crate::pg::{catalog, text};
use crate::schema::catalog::keys::Key;
use crate::schema::catalog::{Column, Extension, Links, Narrow, distinct, grouped};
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
        let names = columns.iter().map(|key| plain(&catalog::name_of(key.table)));
        let tables = names.flat_map(|name| singulars(&name)).collect();
        // Each key is there under its own schema, and under none.
        let entries = |key: Column| {
            let schemas = [None, Some(catalog::schema_of(key.table))];
            endings(key, &tables)
                .into_iter()
                .flat_map(move |it| schemas.map(|schema| ((schema, it.clone()), key)))
        };
        let known = grouped(columns.into_iter().flat_map(entries));
        // The longest ending counts, and then the column's own schema.
        let probable_key = |column: Column| {
            let (words, schema) = (words(&column.name()), catalog::schema_of(column.table));
            let ending = |skipped| words[skipped..].concat().trim_end_matches('s').to_owned();
            let find =
                |it: String| known.get(&(Some(schema), it.clone())).or(known.get(&(None, it)));
            let keys = (0..words.len()).map(ending).find_map(find)?;
            (keys.len() == 1).then(|| keys[0])
        };

        let (key_names, named): (HashSet<_>, HashSet<_>) =
            named.iter().map(|key| (key.name(), *key)).unzip();
        let mut found = Self { all: Vec::new(), namesakes: Vec::new() };
        let narrow = Narrow::all(&keys, links).into_iter();
        for Narrow { column, used } in narrow.filter(|it| !named.contains(&it.column)) {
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
            let (table, stays) = (catalog::qualified_name(key.table), column.sql_type().sql());
            let problem = format!(
                "looks like a reference to {table}, but has no foreign key and stays {stays}"
            );
            let cure = match column.is_narrow() {
                true => {
                    format!("widen it: snowflake_widen_script(ARRAY[{}])", text::literal(&label))
                }
                false => "change it to bigint, or to an array of bigint".into(),
            };
            let hint = format!("If it holds this key, {cure}.");
            Some(Severity::Breaks(Certainty::Guessed).that(&label, &problem, hint))
        };
        self.all.iter().filter_map(finding).collect()
    }

    /// As [`Self::to`], and one more for all the other columns.
    pub fn findings(&self, keys: &[Column]) -> Vec<Finding> {
        let mut found = self.to(keys);
        let others = self.all.len() - found.len();
        let view = "snowflake_references";
        let problem = format!("lists {others} more that may hold a key without a foreign key");
        let hint =
            "Widen each of its columns that holds this key. snowflake_id-plan prints it too.";
        found.extend((others > 0).then(|| Severity::Note.that(view, &problem, hint)));
        found
    }
}

/// How the name of a reference may end, as plain words. For the key `id` of `shop_categories` that
/// is `shopcategoryid`, and `categoryid` unless another table is called so. For `staff_id` it is
/// also `staffid`.
fn endings(key: Column, tables: &HashSet<String>) -> HashSet<String> {
    let (table, column) = (words(&catalog::name_of(key.table)), plain(&key.name()));
    let without_prefix = (1..table.len()).flat_map(|skipped| singulars(&table[skipped..].concat()));
    let without_prefix = without_prefix.filter(|stem| !tables.contains(stem));
    let stems = singulars(&table.concat()).into_iter().chain(without_prefix);
    let own = Some(column.clone()).filter(|name| name.len() > 2 && name.ends_with("id"));
    stems.flat_map(|stem| [format!("{stem}id"), format!("{stem}{column}")]).chain(own).collect()
}

fn singulars(name: &str) -> Vec<String> {
    let forms = [("", ""), ("s", ""), ("es", ""), ("ies", "y")];
    let singular = |(plural, end): (&str, &str)| Some(name.strip_suffix(plural)?.to_owned() + end);
    forms.into_iter().filter_map(singular).collect()
}

fn plain(name: &str) -> String {
    words(name).concat()
}

/// In lower case. A word begins after an underscore, or with a capital after a small letter.
fn words(name: &str) -> Vec<String> {
    let mut marked = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        marked.extend((c.is_ascii_uppercase() && before.is_ascii_lowercase()).then_some('_'));
        marked.push(c.to_ascii_lowercase());
    }
    marked.split('_').filter(|word| !word.is_empty()).map(String::from).collect()
}
