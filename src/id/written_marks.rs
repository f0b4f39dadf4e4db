//! What this shared memory has written to the mark of each database.
//!
//! Without it every mark would look foreign and raise the cursor, and two
//! databases that take turns would push it a second further each time.

use arrayvec::ArrayVec;

use super::mark::Written;

const DATABASES: usize = 1024;

#[derive(Default)]
pub struct WrittenMarks {
    entries: ArrayVec<(u32, Written), DATABASES>,
    overflowed: bool,
}

impl WrittenMarks {
    pub fn last(&self, database: u32) -> Option<Written> {
        self.entries.iter().find(|(oid, _)| *oid == database).map(|(_, written)| *written)
    }

    /// Whether a database without an entry may have had one.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed
    }

    /// Errs towards yes once an entry has been evicted.
    pub fn may_have_written(&self, database: u32) -> bool {
        self.overflowed || self.last(database).is_some()
    }

    pub fn restart_margins(&mut self) {
        self.entries.iter_mut().for_each(|(_, written)| written.restart_margin());
    }

    /// When full, evicts the oldest mark. The cursor has most likely passed
    /// it, so the raise that its database's next miss causes does nothing.
    pub fn record(&mut self, database: u32, written: Written) {
        self.entries.retain(|(oid, _)| *oid != database);
        if self.entries.is_full() {
            self.entries.remove(0);
            self.overflowed = true;
        }
        self.entries.push((database, written));
    }
}
