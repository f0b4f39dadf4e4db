//! What shared memory remembers of each database's mark.

use snowflake_id::id::mark::Written;
use snowflake_id::id::written_marks::WrittenMarks;

#[test]
fn a_full_table_forgets_the_oldest_mark_but_not_that_it_wrote() {
    let mut marks = WrittenMarks::default();
    (1..=1024).chain([1]).for_each(|database| marks.record(database, Written::default()));
    assert!(!marks.may_have_written(1025));
    marks.record(1025, Written::default());
    assert!(marks.last(1).is_some());
    assert_eq!(marks.last(2), None);
    assert!(marks.may_have_written(2));
}
