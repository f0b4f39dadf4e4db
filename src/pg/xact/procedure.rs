//! A procedure that commits, as VACUUM does.

use std::marker::PhantomData;

use pgrx::pg_sys;

use super::guc;
use crate::pg::sys::{Override, from_call, guarded, memory};

guarded! {
    fn CommitTransactionCommand();
    fn PreventInTransactionBlock(is_top_level: bool, name: *const std::ffi::c_char);
}

/// The running call. As a parameter of an entry point, it takes no SQL argument.
pub struct Call<'a>(pg_sys::FunctionCallInfo, PhantomData<&'a ()>);

/// It holds no snapshot, unless its work takes one.
pub struct Procedure(());

impl Call<'_> {
    /// Commits the call's own transaction. It raises 25001 unless a client has sent the CALL by itself.
    pub fn begin(self, name: &std::ffi::CStr) -> Procedure {
        // SAFETY: the context is NULL or a node. A CALL that is not atomic has only its portal's snapshot.
        unsafe {
            let context = (*self.0).context.cast::<pg_sys::CallContext>();
            let is_call = !context.is_null() && (*context).type_ == pg_sys::NodeTag::T_CallContext;
            let is_top = is_call && !(*context).atomic && !pg_sys::SPI_inside_nonatomic_context();
            PreventInTransactionBlock(is_top, name.as_ptr());
            pg_sys::ForgetPortalSnapshots();
        }
        let mut procedure = Procedure(());
        procedure.transaction(|| ());
        procedure
    }
}

impl Procedure {
    /// Runs `work` at READ COMMITTED, commits it, and frees what it has allocated.
    pub fn transaction<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: wrappers only lend their resources, and `&mut self` keeps this out of all that do.
        // Safe code holds no memory of PostgreSQL's but its arguments, which are the portal's.
        unsafe {
            let result = memory::scratch(work);
            let memory = pg_sys::CurrentMemoryContext;
            let _callers = Override::new(&raw mut pg_sys::CurrentMemoryContext, memory);
            CommitTransactionCommand();
            pg_sys::StartTransactionCommand();
            guc::set_local(c"transaction_isolation", "read committed");
            result
        }
    }
}

// SAFETY: it lives as long as the call.
from_call!(unsafe<'a> Call<'a>, |call| Self(call, PhantomData));
pgrx::impl_sql_translatable!(Call<'_>, arg_only = "internal");
