//! Shared memory that is made, or found, with or without preloading.
//!
//! A server keeps a little shared memory spare, which is enough for the *anchor*: a
//! small named structure that leads to the rest. The rest is a pinned dynamic segment,
//! made by the first backend that needs it. A preloaded library reserves it at start-up
//! instead, which saves each new connection the attaching.
//!
//! After `make install` on a running server, new connections load another build than
//! the old ones have. The two must not each have memory of their own. So every build, of every
//! release, must use this anchor's name and form, and keep off memory that another has made.

use std::any::TypeId;
use std::ffi::CStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pgrx::pg_sys;

use super::lwlock::Tranche;
use super::reserved::{self, Shareable, named};
use crate::pg::sys::process;

const NAME: &CStr = c"snowflake_id";
const RESERVED_NAME: &CStr = c"snowflake_id generator";

/// The place of `AddinShmemInitLock`, which is a C macro.
const ADDIN_LOCK: usize = 21;

#[repr(C)]
#[derive(Default)]
struct Anchor {
    /// Zero until the memory is ready.
    build: u64,
    segment: pg_sys::dsm_handle,
}

/// Another build of the library has made the memory.
#[derive(Debug)]
pub struct OtherBuild;

/// A `T`, and an array of `Item` whose length depends on the server's settings.
pub struct Anchored<T, Item> {
    make: fn(Tranche) -> T,
    item_count: fn() -> usize,
    address: AtomicPtr<Memory<T, Item>>,
}

#[repr(C)]
struct Memory<T, Item> {
    value: T,
    tranche: Tranche,
    item_count: usize,
    items: [Item; 0],
}

impl<T: Shareable, Item: Shareable + Default> Anchored<T, Item> {
    pub const fn new(make: fn(Tranche) -> T, item_count: fn() -> usize) -> Self {
        Self { make, item_count, address: AtomicPtr::new(null_mut()) }
    }

    /// For a preloaded library. The postmaster then makes the memory, at its start and
    /// after each crash, and its children inherit the address.
    pub fn request(&'static self) {
        let size = || Self::size((self.item_count)());
        let make = || self.attach().expect("only one copy of the library requests the memory");
        reserved::request(Box::new(size), Box::new(make));
    }

    /// `None` until this process has attached.
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is initialized, and stays mapped for the life of any backend.
        unsafe { self.address.load(Relaxed).as_ref() }.map(|memory| &memory.value)
    }

    /// Empty until this process has attached.
    pub fn items(&self) -> &'static [Item] {
        let memory = self.address.load(Relaxed);
        if memory.is_null() {
            return &[];
        }
        // SAFETY: as above. `make` put that many items there.
        unsafe {
            std::slice::from_raw_parts((&raw const (*memory).items).cast(), (*memory).item_count)
        }
    }

    /// Finds the memory, or makes it.
    #[cold]
    pub fn attach(&self) -> Result<(), OtherBuild> {
        // SAFETY: the lock makes this the anchor's only user, and after an error the abort
        // releases it. A build that equals ours made a `Memory<T, Item>` in the segment.
        unsafe {
            let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_LOCK)).lock;
            pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
            let (anchor, is_new) = named::<Anchor>(NAME, size_of::<Anchor>());
            if is_new {
                anchor.write(Anchor::default());
            }
            let memory = match (*anchor).build {
                0 => self.make(&mut *anchor),
                same if same == Self::build() => map(pg_sys::dsm_attach((*anchor).segment)).cast(),
                _ => null_mut(),
            };
            pg_sys::LWLockRelease(lock);

            memory.as_ref().ok_or(OtherBuild)?.tranche.name(NAME);
            self.address.store(memory, Relaxed);
            Ok(())
        }
    }

    fn make(&self, anchor: &mut Anchor) -> *mut Memory<T, Item> {
        let item_count = (self.item_count)();
        let size = Self::size(item_count);
        // SAFETY: either kind of memory is as large as was asked, and aligned to a cache line.
        unsafe {
            let memory: *mut Memory<T, Item> = if process::is_preloaded() {
                named(RESERVED_NAME, size).0
            } else {
                let segment = pg_sys::dsm_create(size, 0);
                pg_sys::dsm_pin_segment(segment);
                anchor.segment = pg_sys::dsm_segment_handle(segment);
                map(segment).cast()
            };
            let tranche = Tranche::allocate();
            memory.write(Memory { value: (self.make)(tranche), tranche, item_count, items: [] });
            let items = (&raw mut (*memory).items).cast::<Item>();
            (0..item_count).for_each(|n| items.add(n).write(Item::default()));
            anchor.build = Self::build();
            memory
        }
    }

    fn size(item_count: usize) -> usize {
        size_of::<Memory<T, Item>>() + item_count * size_of::<Item>()
    }

    /// The source decides what the fields mean. A type's identity changes with the crate's
    /// features and with the compiler, and so with whatever else could arrange them in another way.
    fn build() -> u64 {
        // It stays whole in the library's file, where `strings` shows it and a test changes it.
        let source = std::hint::black_box(concat!("snowflake_id source ", env!("SOURCE_HASH")));
        let identity = (source, TypeId::of::<Memory<T, Item>>());
        BuildHasherDefault::<DefaultHasher>::default().hash_one(identity) | 1
    }
}

/// # Safety
/// `segment` must be NULL or attached.
unsafe fn map(segment: *mut pg_sys::dsm_segment) -> *mut u8 {
    assert!(!segment.is_null(), "the shared memory of snowflake_id is gone");
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::dsm_pin_mapping(segment);
        pg_sys::dsm_segment_address(segment).cast()
    }
}
