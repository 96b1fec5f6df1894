// Gathers all that comes before a batch into one state, by the includer's `gathered`. It serves one line at a time.

var<private> before_batch: array<State, BATCHES>;

fn start_line() {
    for (var b = 0u; b < BATCHES; b++) {
        before_batch[b] = fold_identity();
    }
}

fn put_before(line: u32, b: u32, earlier: State) {
    before_batch[b] = gathered(earlier, before_batch[b]);
}
