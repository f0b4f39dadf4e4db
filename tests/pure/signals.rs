//! The signal mask of the thread that calls a store.

use snowflake_id::coordinator::system::without_signals;

fn blocked() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find(|line| line.starts_with("SigBlk")).unwrap().into()
}

#[test]
fn a_panic_leaves_no_signal_blocked() {
    let before = blocked();
    assert_ne!(without_signals(blocked), before);
    std::panic::catch_unwind(|| without_signals(|| panic!("on purpose"))).unwrap_err();
    assert_eq!(blocked(), before);
}
