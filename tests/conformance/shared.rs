//! Sites, brokers and clients that are made once for all tests, and dropped when the process ends.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, Once, OnceLock};

type Slot = Arc<OnceLock<Option<Arc<dyn Any + Send + Sync>>>>;

static SLOTS: Mutex<Vec<(TypeId, &str, Slot)>> = Mutex::new(Vec::new());

/// The one value of this type and name, which `make` gives the first time.
pub fn shared<T: Any + Send + Sync>(
    name: &'static str,
    make: impl FnOnce() -> Option<T>,
) -> Option<Arc<T>> {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the function takes no arguments, and is part of this program.
    AT_EXIT.call_once(|| assert_eq!(unsafe { libc::atexit(drop_all) }, 0));

    let value = slot(TypeId::of::<T>(), name).get_or_init(|| Some(Arc::new(make()?))).clone()?;
    Some(value.downcast().unwrap())
}

fn slot(kind: TypeId, name: &'static str) -> Slot {
    let mut slots = SLOTS.lock().unwrap();
    if let Some((.., slot)) = slots.iter().find(|it| it.0 == kind && it.1 == name) {
        return slot.clone();
    }
    let slot = Slot::default();
    slots.push((kind, name, slot.clone()));
    slot
}

/// Rust never drops a static, which would leave brokers running and their folders behind.
extern "C" fn drop_all() {
    // This thread's thread-local values are gone by now, and a broker may need its own.
    let _ = std::thread::spawn(|| SLOTS.lock().unwrap().clear()).join();
}
