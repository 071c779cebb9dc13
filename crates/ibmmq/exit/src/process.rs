//! What a process keeps for all of its connections: one interceptor for each policy file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use mqseal_interceptor::Interceptor;
use mqseal_policy::DEFAULT_POLICY;

use crate::streaming::Inquired;

/// What the trail calls this host.
const PROGRAM: &str = "ibmmq";

/// Kept for the life of the process, so that a connection costs no parse and no unwrap. It has
/// no lock that a fork could strand.
static LOADED: ArcSwapOption<Vec<Arc<Loaded>>> = ArcSwapOption::const_empty();

struct Loaded {
    path: PathBuf,
    interceptor: Interceptor,
    inquired: Inquired,
    connections: AtomicUsize,
}

/// A connection's use of an interceptor. The last one to go closes the trail.
pub(crate) struct Lease(Arc<Loaded>);

impl Lease {
    /// For the stanza's `Data=`. A policy that cannot be read is logged, and waited for.
    pub fn take(data: &str) -> Option<Self> {
        let path = Path::new(if data.is_empty() { DEFAULT_POLICY } else { data });
        let loaded = find(path).or_else(|| load(path))?;
        loaded.connections.fetch_add(1, Ordering::Relaxed);
        Some(Self(loaded))
    }

    #[inline]
    pub fn interceptor(&self) -> &Interceptor {
        &self.0.interceptor
    }

    pub fn inquired(&self) -> &Inquired {
        &self.0.inquired
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.0.connections.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.interceptor.close_trail();
        }
    }
}

/// For a process that ends without disconnecting.
pub(crate) fn close_trails() {
    all().iter().for_each(|loaded| loaded.interceptor.close_trail());
}

fn all() -> Arc<Vec<Arc<Loaded>>> {
    LOADED.load_full().unwrap_or_default()
}

fn find(path: &Path) -> Option<Arc<Loaded>> {
    all().iter().find(|loaded| loaded.path == path).cloned()
}

fn load(path: &Path) -> Option<Arc<Loaded>> {
    // A relative path would let an application choose its policy by changing its folder.
    let interceptor = match path.parent().filter(|_| path.is_absolute()) {
        Some(folder) => Interceptor::load(path, PROGRAM)
            .map_or_else(|error| blind(path, folder, &error.to_string()), Some),
        None => {
            let cause = format!(
                "Data={} is not an absolute path: see `mqseal setup ibmmq`",
                path.display()
            );
            blind(Path::new(""), Path::new("/etc/mqseal"), &cause)
        }
    };
    let (path, interceptor, inquired) = (path.to_owned(), interceptor?, Inquired::default());
    let new = Arc::new(Loaded { path, interceptor, inquired, connections: AtomicUsize::new(0) });
    LOADED.rcu(|all| {
        let mut all = all.as_deref().cloned().unwrap_or_default();
        if !all.iter().any(|loaded| loaded.path == new.path) {
            all.push(new.clone());
        }
        Some(Arc::new(all))
    });
    find(&new.path)
}

fn blind(path: &Path, folder: &Path, cause: &str) -> Option<Interceptor> {
    let interceptor = Interceptor::blind(path, folder, PROGRAM, cause)?;
    interceptor.snapshot().log().error(format_args!(
        "only the queue manager's own queues can be used until the policy is mended: {cause}"
    ));
    Some(interceptor)
}
