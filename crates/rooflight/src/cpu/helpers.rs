//! Threads of the current rayon pool that join a calling thread in its work.
//!
//! A thread that has slept is slow to wake, and is often put on the core of the one that woke it. So a helper waits
//! a moment for its caller's next call, and a caller never waits for a helper that has not begun.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, RwLock};
use std::time::Instant;

use super::streaming;
use super::tuning::{HELPER_PATIENCE, HELPER_STAY};

type Errand<'a> = &'a (dyn Fn() + Sync);

/// Where one calling thread posts its work.
#[derive(Default)]
struct Board {
    /// Helpers hold the read lock while they work.
    work: RwLock<Option<Errand<'static>>>,
    postings: AtomicUsize,
    /// Those that are queued in the pool, working or waiting.
    helpers: AtomicUsize,
}

thread_local! {
    /// A thread's pool never changes, so its helpers are always of the current one.
    static BOARD: Cell<Option<Arc<Board>>> = const { Cell::new(None) };
    static IS_HELPING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on this thread, and on about `threads - 1` others if they come in time. However many do, it must
/// leave nothing undone.
pub fn on_threads(threads: usize, work: Errand<'_>) {
    let board = BOARD.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let posting = Posting(&board);
    // SAFETY: dropping the posting takes the work back, once no helper is in it.
    board.replace(Some(unsafe { std::mem::transmute::<Errand<'_>, Errand<'static>>(work) }));
    board.postings.fetch_add(1, SeqCst);
    for _ in board.helpers.load(SeqCst)..threads - 1 {
        let board = Arc::clone(&board);
        board.helpers.fetch_add(1, SeqCst);
        rayon::spawn(move || board.help());
    }
    work();
    drop(posting);
    let _ = BOARD.try_with(|own| own.set(Some(board)));
}

struct Posting<'a>(&'a Board);

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        self.0.replace(None);
    }
}

impl Board {
    /// The helpers are in their last claims, which take less time than sleeping would.
    fn replace(&self, work: Option<Errand<'static>>) {
        loop {
            match self.work.try_write() {
                Ok(mut posted) => return *posted = work,
                Err(_) => std::thread::yield_now(),
            }
        }
    }

    fn help(&self) {
        // One that was run by a waiting helper does not wait too, or they could nest without end.
        let (arrived, is_nested) = (Instant::now(), IS_HELPING.replace(true));
        let mut served = self.serve(0);
        while !is_nested && arrived.elapsed() < HELPER_STAY && self.gets_more(served) {
            served = self.serve(served);
        }
        IS_HELPING.set(is_nested);
        self.helpers.fetch_sub(1, SeqCst);
        // The caller may have just counted on this one.
        self.serve(served);
    }

    /// Joins in the latest posting, unless that is the one it has `served`, and returns its number.
    fn serve(&self, served: usize) -> usize {
        let latest = self.postings.load(SeqCst);
        if latest != served
            && let Ok(posted) = self.work.read()
            && let Some(work) = *posted
        {
            work();
            streaming::fence();
        }
        latest
    }

    /// Waits for another posting, but gives way to any other job of the pool, and to other threads on this core.
    fn gets_more(&self, served: usize) -> bool {
        let since = Instant::now();
        while self.postings.load(SeqCst) == served {
            if since.elapsed() > HELPER_PATIENCE || rayon::yield_now() == Some(rayon::Yield::Executed) {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }
}
