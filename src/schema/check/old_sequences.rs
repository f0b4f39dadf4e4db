//! What goes on using a key's old sequence, or fills the key in place of the new default.

use std::collections::HashSet;

use super::blockers::obstacles::RECREATE;
use crate::pg::{Oid, catalog, qualified_name as name};
use crate::schema::catalog::{
    Caller, Column, Routine, Sequence, Token, User, Uses, Wanted, arguments_of, is_call_of,
};
use crate::schema::finding::{BREAKS, Finding, MAY_BREAK, OBSTACLE, Severity};

pub struct OldSequences<'a> {
    /// The key, and its inherited copies. All of them get the new default.
    keys: &'a [Column],
    sequences: &'a [Sequence],
    pub findings: Vec<Finding>,
    /// The sequences that something would miss.
    pub needed: HashSet<Oid>,
}

impl<'a> OldSequences<'a> {
    pub fn of(keys: &'a [Column], sequences: &'a [Sequence], users: &[User], uses: &Uses) -> Self {
        let mut old = Self { keys, sequences, findings: Vec::new(), needed: HashSet::new() };
        let all_keys: HashSet<_> = keys.iter().map(|key| (Some(key.table), key.number)).collect();
        let is_key = |table, number| all_keys.contains(&(table, number));
        if !sequences.is_empty() {
            let callers = Caller::all().into_iter().filter(|it| !is_key(it.table, it.number));
            callers.for_each(|caller| old.stored(&caller, uses));
        }
        for user in users.iter().filter(|user| !is_key(user.table, user.number)) {
            if user.is_owner {
                old.needed.insert(user.sequence);
            } else if sequences.iter().any(|it| it.id == user.sequence && it.is_identity) {
                let problem = format!("the identity's sequence is used by {}", user.object);
                old.findings.push(OBSTACLE.of(&user.object, problem, RECREATE));
            } else {
                old.user(BREAKS, &user.object, user.sequence);
            }
        }
        let tables = keys.iter().map(|key| key.table);
        let wanted = Wanted::new(tables.chain(sequences.iter().map(|sequence| sequence.id)));
        uses.routines.iter().for_each(|routine| old.text(routine, &wanted));
        old
    }

    /// The sequence that a name stands for. `pg_get_serial_sequence` takes that of its table.
    fn sequence(&self, named: &[Oid]) -> Option<Oid> {
        let is_named =
            |it: &&Sequence| named.contains(&it.id) || it.is_owned && named.contains(&it.table);
        self.sequences.iter().find(is_named).map(|sequence| sequence.id)
    }

    fn stored(&mut self, caller: &Caller, uses: &Uses) {
        let object = catalog::describe(caller.catalog, caller.id, 0);
        let is_near = caller.is_default
            || caller.table.is_some_and(|table| uses.hosts.contains(&table))
            || caller.catalog == catalog::FUNCTIONS && uses.functions.contains(&caller.id);
        for tree in caller.tree.iter().flat_map(|tree| tree.read()) {
            let [reads, draws, sets] = ["currval", "nextval", "setval"]
                .map(|it| self.sequence(&arguments_of(it, &tree, caller.table)));
            if reads.is_some() || is_near && tree.any(|node| is_call_of("lastval", node)) {
                self.reader(&object);
            } else if let Some(sequence) = draws.or(sets) {
                self.user(BREAKS, &object, sequence);
            }
        }
    }

    fn text(&mut self, routine: &Routine, wanted: &Wanted) {
        let is_trigger = self.keys.iter().any(|key| routine.triggered_by.contains(&key.table));
        let mut filler = Filler { column: self.keys[0].name(), ..Filler::default() };
        let (mut names_table, mut calls_lastval, mut call) = (is_trigger, false, None);
        let (mut reads, mut draws) = (false, None);
        routine.search(wanted, |token, named| {
            filler.take(token);
            calls_lastval |= token.is("lastval");
            names_table |= named.iter().any(|it| catalog::kind_of(*it) != Some('S'));
            self.needed.extend(named.iter().filter(|it| catalog::kind_of(**it) == Some('S')));
            // The sequence is named before the end of the call's first argument.
            call = ["currval", "nextval"].into_iter().find(|it| token.is(it)).or(call);
            match (call, self.sequence(named)) {
                (Some("currval"), Some(_)) => reads = true,
                (Some(_), Some(sequence)) => draws = Some(sequence),
                _ if token.is_any(&[")", ",", ";"]) => call = None,
                _ => {}
            }
        });

        let object = routine.object();
        if reads || calls_lastval && names_table && !self.sequences.is_empty() {
            self.reader(&object);
        } else if is_trigger && filler.has_filled {
            let problem =
                format!("fills {} itself, in place of the new default", self.keys[0].label());
            let hint = "Drop the trigger, or have it call snowflake_nextval().";
            self.findings.push(MAY_BREAK.that(&object, &problem, hint));
            self.needed.extend(draws);
        } else if let Some(sequence) = draws {
            self.user(MAY_BREAK, &object, sequence);
        }
    }

    fn reader(&mut self, object: &str) {
        let key = self.keys[0].label();
        let problem = format!(
            "calls currval() or lastval(), which would give another row's key in place of {key}"
        );
        let hint = "Take the key from INSERT ... RETURNING instead.";
        self.findings.push(OBSTACLE.that(object, &problem, hint));
    }

    fn user(&mut self, severity: Severity, object: &str, sequence: Oid) {
        let problem = format!("goes on using the old sequence {}", name(sequence));
        let hint = "Call snowflake_nextval() there, or leave the key to its default.";
        self.findings.push(severity.that(object, &problem, hint));
        self.needed.insert(sequence);
    }
}

/// Looks for a statement that gives `NEW`'s key a value which is neither one of our IDs nor the old one.
#[derive(Default)]
struct Filler {
    column: String,
    /// The last five tokens of the statement, or fewer at its start.
    recent: Vec<String>,
    assigns: bool,
    is_harmless: bool,
    has_filled: bool,
}

impl Filler {
    fn take(&mut self, token: &Token) {
        if token.is_any(&[";", "begin", "then", "else", "loop"]) {
            self.has_filled |= self.assigns && !self.is_harmless;
            (self.recent, self.assigns, self.is_harmless) = (Vec::new(), false, false);
            return;
        }
        self.recent.drain(..self.recent.len().saturating_sub(4));
        self.recent.push(token.text.clone());
        self.is_harmless |=
            token.is_any(&["old", "snowflake_nextval", "snowflake_next_id", "returning"]);
        let recent: Vec<_> = self.recent.iter().map(String::as_str).collect();
        self.assigns |= matches!(
            recent[..],
            ["new", ".", column, ":=" | "="] | [.., "into" | "strict", "new", ".", column] if column == self.column
        );
    }
}

/// For each sequence that will meet the keys that it gave before.
pub fn set_back(sequences: &[Sequence], severity: Severity) -> Vec<Finding> {
    let finding = |sequence: &Sequence| {
        let last = sequence.last_value().filter(|last| sequence.is_before_start(*last))?;
        let start = sequence.start;
        let problem = format!("has been set back to {last}, and will meet the old keys at {start}");
        let hint = "Convert the key, or widen it and restart the sequence beyond the last of the old keys.";
        Some(severity.that(&format!("sequence {}", name(sequence.id)), &problem, hint))
    };
    sequences.iter().filter_map(finding).collect()
}
