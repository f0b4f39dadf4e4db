//! An online widening, cut at each statement of its script in turn.

use crate::sql::widen::cuts;

#[test]
fn after_a_cancel() {
    cuts::cancel(1);
}

#[test]
fn after_a_crash() {
    cuts::crash(1);
}

#[test]
fn with_a_statement_left_out() {
    cuts::skip(1);
}

#[test]
fn after_an_abort() {
    cuts::go_back(1);
}

#[test]
fn after_a_promotion() {
    cuts::promote(1);
}

#[test]
fn with_much_random_ddl() {
    crate::sql::widen::ddl::run(100..400);
}
