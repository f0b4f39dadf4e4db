//! Statements that SQL cannot spell.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use pgrx::pg_sys::ProcessUtilityContext::{self, Type as Context};
use pgrx::pg_sys::{self, IndexStmt, Oid};

use crate::pg::catalog::Relation;
use crate::pg::nodes::node::{cast, items};
use crate::pg::sys::{guarded, text};
use crate::pg::xact::procedure::Procedure;
use crate::pg::xact::{Mode, snapshot, transaction};

guarded! {
    fn transformIndexStmt(table: Oid, statement: *mut IndexStmt, text: *const c_char) -> *mut IndexStmt;
    #[cfg(any(feature = "pg14", feature = "pg15"))]
    fn DefineIndex(table: Oid, statement: *mut IndexStmt, id: Oid, parent: Oid, constraint: Oid, is_altering: bool, checks_rights: bool, checks_use: bool, skips_build: bool, is_quiet: bool) -> pg_sys::ObjectAddress;
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    fn DefineIndex(table: Oid, statement: *mut IndexStmt, id: Oid, parent: Oid, constraint: Oid, parts: i32, is_altering: bool, checks_rights: bool, checks_use: bool, skips_build: bool, is_quiet: bool) -> pg_sys::ObjectAddress;
    fn ProcessUtility(plan: *mut pg_sys::PlannedStmt, text: *const c_char, is_read_only: bool, context: Context, parameters: pg_sys::ParamListInfo, environment: *mut pg_sys::QueryEnvironment, receiver: *mut pg_sys::DestReceiver, completion: *mut pg_sys::QueryCompletion);
}

/// The tree of a text's first statement.
fn parse(statement: &CStr) -> *mut pg_sys::Node {
    // SAFETY: it returns a list of raw statements.
    unsafe { (*items::<*mut pg_sys::RawStmt>(pg_sys::pg_parse_query(statement.as_ptr()))[0]).stmt }
}

/// Runs a statement after `edit` has changed its tree.
fn run(statement: &str, context: Context, edit: impl FnOnce(*mut pg_sys::Node) -> Option<()>) {
    let statement = text::encode(statement);
    let mut plan = pg_sys::PlannedStmt {
        type_: pg_sys::NodeTag::T_PlannedStmt,
        commandType: pg_sys::CmdType::CMD_UTILITY,
        utilityStmt: parse(&statement),
        ..Default::default()
    };
    edit(plan.utilityStmt).expect("it is of the kind that its caller wrote");
    // SAFETY: the plan and its text outlive the call.
    unsafe {
        let (text, to) = (statement.as_ptr(), pg_sys::None_Receiver);
        ProcessUtility(&mut plan, text, false, context, null_mut(), null_mut(), to, null_mut());
        pg_sys::CommandCounterIncrement();
    }
}

/// Runs a CREATE INDEX on the copy, whatever table it names. The copy must be locked.
pub(super) fn define_index(copy: Oid, definition: &str, name: &str, skips_build: bool) -> Oid {
    let (definition, name) = (text::encode(definition), text::encode(name));
    // SAFETY: the statement is new, and its strings outlive the calls.
    snapshot::with_latest(|_| unsafe {
        let statement = cast::<IndexStmt>(parse(&definition)).expect("it is a CREATE INDEX");
        (statement.idxname, statement.unique, statement.reset_default_tblspc) =
            (name.as_ptr().cast_mut(), false, true);
        let (new, no) = (transformIndexStmt(copy, statement, definition.as_ptr()), Oid::INVALID);
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let index = DefineIndex(copy, new, no, no, no, false, false, false, skips_build, true);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let index = DefineIndex(copy, new, no, no, no, -1, false, false, false, skips_build, true);
        pg_sys::CommandCounterIncrement();
        index.objectId
    })
}

/// Runs an `ALTER TABLE ... ADD FOREIGN KEY` that is known to hold, with no scan, as CREATE TABLE does.
pub fn add_proven_key(statement: &str) {
    // SAFETY: each node is checked for its type.
    let edit = |tree| unsafe {
        let actions = cast::<pg_sys::AlterTableStmt>(tree)?.cmds;
        let action = *items::<*mut pg_sys::AlterTableCmd>(actions).first()?;
        cast::<pg_sys::Constraint>((*action).def)?.skip_validation = true;
        Some(())
    };
    snapshot::with_latest(|_| run(statement, ProcessUtilityContext::PROCESS_UTILITY_QUERY, edit));
}

/// A standby that replays this cancels the snapshots that did not see the rows.
pub fn freeze(procedure: &mut Procedure, relation: Oid) {
    // SAFETY: the node is checked for its type, and its list holds relations.
    let edit = |tree| unsafe {
        let target = *items::<*mut pg_sys::VacuumRelation>(cast::<pg_sys::VacuumStmt>(tree)?.rels)
            .first()?;
        (*target).oid = relation;
        Some(())
    };
    // Truncation would block the writers.
    let vacuum = "VACUUM (FREEZE, TRUNCATE false) copy";
    procedure.transaction(|| run(vacuum, ProcessUtilityContext::PROCESS_UTILITY_TOPLEVEL, edit));
}

/// All snapshots see the transactions below this one, those of standbys that give feedback too.
/// Call it with no snapshot of your own.
pub fn horizon(table: Oid) -> Option<u64> {
    Relation::try_with(table, Mode::AccessShare, |open| {
        snapshot::let_go();
        // SAFETY: the relation is open.
        let oldest = unsafe { pg_sys::GetOldestNonRemovableTransactionId(open.as_ptr()) };
        transaction::with_epoch(oldest, transaction::next_xid())
    })
}
