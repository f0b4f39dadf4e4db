//! Makes the shared memory, or finds it, with or without preloading.
//!
//! A server keeps a little shared memory spare, which is enough for the *anchor*: a
//! small named structure that leads to the rest. The rest is a pinned dynamic segment,
//! made by the first backend that needs it. A preloaded library reserves it at start-up
//! instead, which saves each new connection the attaching.
//!
//! After `make install` on a running server, new connections load another build than
//! the old ones have. Two cursors would repeat IDs, so every build, of every release,
//! must use this anchor's name and form, and keep off memory that another has made.

use std::any::TypeId;
use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ptr::NonNull;

use pgrx::{pg_guard, pg_sys};

use crate::error::{Error, Result};
use crate::generator::shared::Shared;
use crate::settings;

/// The place of `AddinShmemInitLock`, which is a C macro.
const ADDIN_LOCK: usize = 21;

#[repr(C)]
#[derive(Default)]
struct Anchor {
    /// Zero until the memory is ready.
    build: u64,
    segment: pg_sys::dsm_handle,
}

struct Process {
    shared: Cell<Option<NonNull<Shared>>>,
    next_startup_hook: Cell<pg_sys::shmem_startup_hook_type>,
}

// SAFETY: only the process's main thread uses it.
unsafe impl Sync for Process {}

static PROCESS: Process = Process { shared: Cell::new(None), next_startup_hook: Cell::new(None) };

/// A type's identity changes with the crate's version and features and with the
/// compiler, and so with whatever could arrange its fields in another way.
fn build() -> u64 {
    let identity = (TypeId::of::<Shared>(), size_of::<Shared>());
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity) | 1
}

#[inline]
pub fn attach() -> Result<&'static Shared> {
    let shared = PROCESS.shared.get().map_or_else(find_or_make, Ok)?;
    // SAFETY: it is initialized, and stays mapped for the life of any backend.
    Ok(unsafe { shared.as_ref() })
}

/// Of the whole memory, where a reference covers only the [`Shared`] at its start.
pub fn address() -> NonNull<Shared> {
    PROCESS.shared.get().map_or_else(find_or_make, Ok).unwrap_or_else(|error| error.raise())
}

#[cold]
fn find_or_make() -> Result<NonNull<Shared>> {
    settings::require_defined()?;
    // SAFETY: the lock makes this the anchor's only user, and after an error the abort
    // releases it. A build that equals ours made a `Shared` in the segment.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_LOCK)).lock;
        pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        let (anchor, is_new) = named(c"snowflake_id", size_of::<Anchor>());
        let anchor = anchor.cast::<Anchor>();
        if is_new {
            anchor.write(Anchor::default());
        }
        let memory = match (*anchor).build {
            0 => Some(make(&mut *anchor)),
            same if same == build() => Some(map(pg_sys::dsm_attach((*anchor).segment))),
            _ => None,
        };
        pg_sys::LWLockRelease(lock);

        let shared = memory.and_then(NonNull::new).ok_or(Error::OtherBuild)?;
        pg_sys::LWLockRegisterTranche(shared.as_ref().tranche, c"snowflake_id".as_ptr());
        PROCESS.shared.set(Some(shared));
        Ok(shared)
    }
}

fn make(anchor: &mut Anchor) -> *mut Shared {
    // SAFETY: either kind of memory is as large as was asked, and aligned to a cache line.
    unsafe {
        let memory = if settings::is_preloaded() {
            named(c"snowflake_id generator", Shared::size()).0.cast()
        } else {
            let segment = pg_sys::dsm_create(Shared::size(), 0);
            pg_sys::dsm_pin_segment(segment);
            anchor.segment = pg_sys::dsm_segment_handle(segment);
            map(segment)
        };
        Shared::initialize(memory);
        anchor.build = build();
        memory
    }
}

/// # Safety
/// `segment` must be NULL or attached.
unsafe fn map(segment: *mut pg_sys::dsm_segment) -> *mut Shared {
    assert!(!segment.is_null(), "the shared memory of snowflake_id is gone");
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::dsm_pin_mapping(segment);
        pg_sys::dsm_segment_address(segment).cast()
    }
}

/// A structure in the main shared memory, and whether it is new.
fn named(name: &'static std::ffi::CStr, size: usize) -> (*mut u8, bool) {
    let mut was_found = false;
    // SAFETY: the main shared memory exists by the time of any caller.
    let memory = unsafe { pg_sys::ShmemInitStruct(name.as_ptr(), size, &mut was_found) };
    (memory.cast(), !was_found)
}

/// For a preloaded library. The postmaster then makes the memory, at its start and
/// after each crash, and its children inherit the address.
pub fn request() {
    #[pg_guard]
    unsafe extern "C-unwind" fn on_startup() {
        if let Some(next) = PROCESS.next_startup_hook.get() {
            // SAFETY: another library's hook, called as PostgreSQL would.
            unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| next()) };
        }
        find_or_make().unwrap_or_else(|error| error.raise());
    }
    // SAFETY: only the postmaster's main thread uses the hook.
    unsafe {
        PROCESS.next_startup_hook.set(pg_sys::shmem_startup_hook);
        pg_sys::shmem_startup_hook = Some(on_startup);
    }
    request_space();
}

#[cfg(feature = "pg14")]
fn request_space() {
    // SAFETY: PostgreSQL 14 takes requests while it preloads.
    unsafe { pg_sys::RequestAddinShmemSpace(Shared::size()) };
}

#[cfg(not(feature = "pg14"))]
fn request_space() {
    static NEXT: std::sync::OnceLock<pg_sys::shmem_request_hook_type> = std::sync::OnceLock::new();

    #[pg_guard]
    unsafe extern "C-unwind" fn on_request() {
        // SAFETY: this is the hook in which PostgreSQL takes requests.
        unsafe {
            if let Some(Some(next)) = NEXT.get() {
                pg_sys::ffi::pg_guard_ffi_boundary(|| next());
            }
            pg_sys::RequestAddinShmemSpace(Shared::size());
        }
    }
    // SAFETY: only the postmaster's main thread uses the hook.
    unsafe {
        NEXT.get_or_init(|| pg_sys::shmem_request_hook);
        pg_sys::shmem_request_hook = Some(on_request);
    }
}
