//! Threads, panics and interrupts.

use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use tensorproof_ir::InputError;
use tensorproof_limits::Deadline;

use crate::exit::{Exit, Failure};

/// Only the pages that a thread touches take memory.
const STACK_BYTES: usize = 128 << 20;
const HEAP_BYTES: usize = 16 << 20;
const MAX_THREADS: usize = 256;
/// The time that cancelled work gets to end its solver, and to print what it knows.
const GRACE: Duration = Duration::from_secs(1);

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
static DEADLINES: Mutex<Vec<Deadline>> = Mutex::new(Vec::new());
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static WRITING: Mutex<()> = Mutex::new(());

/// Runs a command on a large stack, with a pool of threads for it to use.
pub fn run(
    jobs: Option<NonZeroUsize>,
    command: impl FnOnce() -> Result<Exit, InputError> + Send,
) -> Result<Exit, Failure> {
    panic::set_hook(Box::new(|panic| *lock(&LAST_PANIC) = panic.to_string().replace('\n', " ")));
    // This fails where the caller has us ignore a signal, as nohup does, and that choice then stands.
    ctrlc::try_set_handler(interrupt).ok();
    let nowhere = Path::new("");
    let no_threads = |error: &dyn std::error::Error| {
        InputError::new(nowhere, format!("cannot start threads: {error}")).with_help("try --jobs 1")
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.map_or(0, |jobs| jobs.get().min(MAX_THREADS)));
    pool.stack_size(STACK_BYTES)
        .start_handler(|_| reserve_heap())
        .build_global()
        .map_err(|error| no_threads(&error))?;
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            reserve_heap();
            isolate(nowhere, command)
        });
        worker.map_err(|error| no_threads(&error))?.join().unwrap_or_else(|_| Err(internal_error(nowhere)))
    })
}

/// glibc grows a thread's heap by a system call for each page. Freeing a large block makes it take the next one from
/// that heap, which then has room. No page of either is touched.
fn reserve_heap() {
    for bytes in [HEAP_BYTES + (1 << 20), HEAP_BYTES] {
        let mut block = Vec::<u8>::new();
        block.try_reserve_exact(bytes).ok();
        #[cfg(target_os = "linux")]
        prefer_huge_pages(&mut block);
        std::hint::black_box(block);
    }
}

/// A check touches some megabytes of heap once, and a fault for each small page of them would take a tenth of its time.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(block: &mut Vec<u8>) {
    const HUGE_PAGE: usize = 2 << 20;
    let room = block.spare_capacity_mut();
    let skipped = room.as_ptr().align_offset(HUGE_PAGE);
    if let Some(aligned) = room.get_mut(skipped..) {
        // SAFETY: the range is ours, and this advice changes none of its bytes.
        unsafe {
            libc::madvise(aligned.as_mut_ptr().cast(), aligned.len() / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
        };
    }
}

/// Turns a panic in the work on one file into a failure of that file alone.
pub fn isolate<T>(path: &Path, work: impl FnOnce() -> Result<T, InputError>) -> Result<T, Failure> {
    Ok(panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| internal_error(path))??)
}

fn internal_error(path: &Path) -> Failure {
    let error = InputError::new(path, format!("internal error: {}", lock(&LAST_PANIC)))
        .with_help("this is a bug in tensorproof, and says nothing about the input; please report it");
    Failure { error, exit: Exit::InternalError }
}

/// A deadline that starts now, and that an interrupt cancels.
pub fn deadline(limit: Option<Duration>) -> Deadline {
    let deadline = limit.map(Deadline::after).unwrap_or_default();
    lock(&DEADLINES).push(deadline.clone());
    if was_interrupted() {
        deadline.cancel();
    }
    deadline
}

pub fn was_interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// An interrupt waits for the guard to be dropped. Work that was cut short must replace no file, so there is no guard
/// after one.
pub fn defer_interrupt() -> Option<MutexGuard<'static, ()>> {
    Some(lock(&WRITING)).filter(|_| !was_interrupted())
}

fn interrupt() {
    INTERRUPTED.store(true, Ordering::SeqCst);
    lock(&DEADLINES).iter().for_each(Deadline::cancel);
    thread::sleep(GRACE);
    let _no_file_is_half_written = lock(&WRITING);
    std::process::exit(Exit::Interrupted.code());
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_internal_error_of_its_file() {
        let Err(failure) = isolate::<()>(Path::new("a.onnx"), || panic!("planted")) else { unreachable!() };
        assert_eq!((failure.exit.code(), failure.error.path.as_path()), (70, Path::new("a.onnx")));
    }
}
