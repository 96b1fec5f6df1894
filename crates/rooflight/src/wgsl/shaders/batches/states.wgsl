// What the scans that hold a state for each element share.

fn request_tile() {
    x_request_tile();
}

fn receive_tile() {
    x_receive_tile();
}

// Replaces each element with its state since the batch's start.
fn open_batch(line: u32, b: u32) -> State {
    var total = fold_identity();
    for (var e = 0u; e < BATCH; e++) {
        let j = visited(b, e);
        var next = element_state(held(line, j), holds(j));
        if e > 0u {
            next = fold_combine(total, next);
        }
        hold(line, j, select(next, total, EXCLUSIVE));
        total = next;
    }
    return total;
}
