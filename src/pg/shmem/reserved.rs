//! Shared memory that a preloaded library reserves at start-up.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

use arrayvec::ArrayString;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, ffi::pg_guard_ffi_boundary};

use super::lwlock::{LwLock, Tranche};

/// A type that means the same in every process of the server.
///
/// # Safety
/// It must hold no pointer or reference, except into the main shared memory.
pub unsafe trait Shareable: Send + Sync + 'static {}

/// Implements [`Shareable`], whose promise the caller makes with the word `unsafe`.
macro_rules! shareable {
    (unsafe $($type:ty),+) => {$(
        #[allow(unsafe_code)]
        // SAFETY: the caller's promise.
        unsafe impl $crate::pg::shmem::reserved::Shareable for $type {}
    )+};
}
pub(crate) use shareable;

// SAFETY: a lock names its waiters by number.
unsafe impl<T: Shareable> Shareable for LwLock<T> {}

// SAFETY: an array holds nothing but its items.
unsafe impl<T: Shareable, const N: usize> Shareable for [T; N] {}

/// A sentence that can be kept in shared memory.
#[derive(Clone, Copy, Default)]
pub struct Note(ArrayString<256>);

impl Note {
    /// Keeps as much as fits.
    pub fn new(text: &str) -> Self {
        Self(ArrayString::from(&text[..text.floor_char_boundary(256)]).expect("it fits"))
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}

/// A value that the postmaster makes at its start, and again after each crash.
/// Using it panics unless it was requested.
pub struct Reserved<T> {
    name: &'static CStr,
    make: fn(Tranche) -> T,
    address: AtomicPtr<T>,
}

impl<T: Shareable> Reserved<T> {
    pub const fn new(name: &'static CStr, make: fn(Tranche) -> T) -> Self {
        Self { name, make, address: AtomicPtr::new(null_mut()) }
    }

    /// For the postmaster, while it preloads the library.
    pub fn request(&'static self) {
        request(Box::new(size_of::<T>), Box::new(|| self.initialize()));
    }

    fn initialize(&self) {
        let (memory, is_new) = named::<T>(self.name, size_of::<T>());
        assert!(is_new, "two structures in shared memory have one name");
        let tranche = Tranche::allocate();
        tranche.name(self.name);
        // SAFETY: the memory is new, and fits a `T`.
        unsafe { memory.write((self.make)(tranche)) };
        self.address.store(memory, Relaxed);
    }
}

impl<T: Shareable + Default> Reserved<LwLock<T>> {
    pub const fn locked(name: &'static CStr) -> Self {
        Self::new(name, |tranche| LwLock::new(tranche, T::default()))
    }
}

impl<T: Shareable> Deref for Reserved<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it is initialized. Only the postmaster outlives the memory, and it keeps no
        // reference from one of our calls to the next.
        unsafe { self.address.load(Relaxed).as_ref() }.expect("the memory was requested")
    }
}

/// A word that the postmaster shares with its children, and that a crash does not reset.
pub fn lasting_word() -> &'static AtomicU32 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: a new mapping is zeroed and aligned, and this one is never unmapped.
    unsafe {
        let memory = libc::mmap(null_mut(), size_of::<AtomicU32>(), access, kind, -1, 0);
        assert_ne!(memory, libc::MAP_FAILED, "out of memory");
        AtomicU32::from_ptr(memory.cast())
    }
}

/// A structure in the main shared memory, and whether it is new.
pub(in crate::pg) fn named<T>(name: &CStr, size: usize) -> (*mut T, bool) {
    const { assert!(align_of::<T>() <= pg_sys::PG_CACHE_LINE_SIZE as usize) };
    let mut was_found = false;
    // SAFETY: the main shared memory exists by the time of any caller.
    let memory = unsafe { pg_sys::ShmemInitStruct(name.as_ptr(), size, &mut was_found) };
    (memory.cast(), !was_found)
}

struct Request {
    /// Asked for late, since other libraries may still change the settings that it depends on.
    size: Box<dyn Fn() -> usize>,
    initialize: Box<dyn Fn()>,
}

thread_local! {
    static REQUESTS: RefCell<Vec<Request>> = const { RefCell::new(Vec::new()) };
    static NEXT_STARTUP_HOOK: Cell<pg_sys::shmem_startup_hook_type> = const { Cell::new(None) };
}

pub(in crate::pg) fn request(size: Box<dyn Fn() -> usize>, initialize: Box<dyn Fn()>) {
    if REQUESTS.with_borrow(Vec::is_empty) {
        // SAFETY: only the postmaster's main thread uses the hook.
        let next = unsafe { (&raw mut pg_sys::shmem_startup_hook).replace(Some(on_startup)) };
        NEXT_STARTUP_HOOK.set(next);
    }
    let request = Request { size, initialize };
    ask_for_space(&request);
    REQUESTS.with_borrow_mut(|requests| requests.push(request));
}

#[pg_guard]
unsafe extern "C-unwind" fn on_startup() {
    if let Some(next) = NEXT_STARTUP_HOOK.get() {
        // SAFETY: another library's hook, called as PostgreSQL would.
        unsafe { pg_guard_ffi_boundary(|| next()) };
    }
    REQUESTS.with_borrow(|requests| requests.iter().for_each(|request| (request.initialize)()));
}

#[cfg(feature = "pg14")]
fn ask_for_space(request: &Request) {
    // SAFETY: PostgreSQL 14 takes requests while it preloads.
    unsafe { pg_sys::RequestAddinShmemSpace((request.size)()) };
}

/// Later versions take requests only in a hook.
#[cfg(not(feature = "pg14"))]
fn ask_for_space(_: &Request) {
    static NEXT: std::sync::OnceLock<pg_sys::shmem_request_hook_type> = std::sync::OnceLock::new();

    #[pg_guard]
    unsafe extern "C-unwind" fn on_request() {
        let size = REQUESTS.with_borrow(|all| all.iter().map(|request| (request.size)()).sum());
        // SAFETY: this is the hook in which PostgreSQL takes requests.
        unsafe {
            if let Some(Some(next)) = NEXT.get() {
                pg_guard_ffi_boundary(|| next());
            }
            pg_sys::RequestAddinShmemSpace(size);
        }
    }
    // SAFETY: only the postmaster's main thread uses the hook.
    NEXT.get_or_init(|| unsafe { (&raw mut pg_sys::shmem_request_hook).replace(Some(on_request)) });
}
