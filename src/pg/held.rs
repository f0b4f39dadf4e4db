//! No destructor may call into PostgreSQL while an error unwinds. The error may have left
//! another resource owner in charge, and a second error would abort the process.

use std::ops::Deref;

/// Drops its value unless an error is unwinding. In that case the abort cleans up.
pub struct Held<T>(Option<T>);

impl<T> Held<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only the destructor takes it")
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::mem::forget(self.0.take());
        }
    }
}
