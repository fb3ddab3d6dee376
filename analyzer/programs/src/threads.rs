//! Threads with large stacks. Each has a table of terms to itself.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Terms nest as deep as the paths that they describe. Only the pages that a thread touches take memory.
const LARGEST_STACK: usize = 1 << 30;
const SMALLEST_STACK: usize = 256 << 20;

#[derive(Clone, Copy)]
pub struct Threads {
    count: usize,
    stack_bytes: usize,
}

impl Threads {
    /// Runs the work on the first of the threads. Under a limit on the address space, their stacks take a quarter.
    pub fn start<T: Send>(work: impl FnOnce(Self) -> io::Result<T> + Send) -> io::Result<T> {
        let room = address_space() / 4;
        let count = rayon::current_num_threads().min(room / SMALLEST_STACK).max(1);
        let threads = Self { count, stack_bytes: (room / count).clamp(SMALLEST_STACK, LARGEST_STACK) };
        std::thread::scope(|scope| join(threads.builder().spawn_scoped(scope, move || work(threads))?))
    }

    /// Maps the items in parallel, on the calling thread too.
    pub fn map<T: Sync, U: Send>(self, items: &[T], map: impl Fn(&T) -> U + Sync) -> io::Result<Vec<U>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            positions.take_while(|at| *at < items.len()).map(|at| (at, map(&items[at]))).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let others = (1..self.count.min(items.len())).map(|_| self.builder().spawn_scoped(scope, work));
            let others = others.collect::<io::Result<Vec<_>>>()?;
            let mut results = work();
            results.extend(others.into_iter().flat_map(join));
            results.sort_by_key(|(at, _)| *at);
            Ok(results.into_iter().map(|(_, result)| result).collect())
        })
    }

    fn builder(self) -> std::thread::Builder {
        std::thread::Builder::new().stack_size(self.stack_bytes)
    }
}

fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(target_os = "linux")]
fn address_space() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes only to the struct that it is given.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

#[cfg(not(target_os = "linux"))]
fn address_space() -> usize {
    usize::MAX
}
