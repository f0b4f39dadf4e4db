//! More pauses in the plain edition's draw.

use crate::plain::pauses;

#[test]
fn with_the_sequence_above_the_worker() {
    pauses::with_the_sequence_above_the_worker();
}

#[test]
fn each_rule_is_needed() {
    pauses::without_each_rule();
}
