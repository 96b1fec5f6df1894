// How the threads of a team exchange words. A subgroup's width decides only which exchanges are shuffles and which
// go through workgroup memory, so it changes no bits.

// A fold's partial result, of which the first few words count.
alias State = vec4u;

var<workgroup> mailboxes: array<vec4u, THREADS>;

fn through_memory(words: vec4u, source: u32) -> vec4u {
    mailboxes[thread] = words;
    workgroupBarrier();
    let received = mailboxes[source];
    workgroupBarrier();
    return received;
}

// The first `count` words of the state of the thread whose number differs from this one's in the bit `distance`.
fn from_partner(state: State, distance: u32, count: u32) -> State {
    if distance >= subgroup_width {
        return through_memory(state, thread ^ distance);
    }
    var received: State;
    for (var w = 0u; w < 4u; w++) {
        if w < count {
            received[w] = shuffle_xor(state[w], distance);
        }
    }
    return received;
}

// In a row. The first lane receives from the last.
fn from_lane_before(words: vec4u, count: u32) -> vec4u {
    if LANES == 1u {
        return words;
    }
    let source = thread - lane() + (lane() + LANES - 1u) % LANES;
    if LANES > subgroup_width {
        return through_memory(words, source);
    }
    var received: vec4u;
    for (var w = 0u; w < 4u; w++) {
        if w < count {
            received[w] = shuffle(words[w], source);
        }
    }
    return received;
}

// The word of the first of each `1 << levels` lanes.
fn from_first_lane(word: u32, levels: u32) -> u32 {
    let source = thread - lane() % (1u << levels) * ACROSS;
    if (ACROSS << levels) > subgroup_width {
        return through_memory(vec4u(word), source).x;
    }
    return shuffle(word, source);
}

fn post_run(own: State) {
    if lane() == 0u {
        mailboxes[thread] = own;
    }
    workgroupBarrier();
}

fn posted_by(run: u32) -> State {
    return mailboxes[thread - (own_run() * LANES + lane()) * ACROSS + run * LANES * ACROSS];
}

// Every run's state, given this one's.
fn gather_runs(own: State) -> array<State, RUNS> {
    var states: array<State, RUNS>;
    if RUNS == 1u {
        states[0] = own;
    } else {
        post_run(own);
        for (var r = 0u; r < RUNS; r++) {
            states[r] = posted_by(r);
        }
        workgroupBarrier();
    }
    return states;
}

// The same states, of which each lane gets one in turn.
fn deal_runs(own: State) -> State {
    post_run(own);
    let dealt = posted_by(lane() % RUNS);
    workgroupBarrier();
    return dealt;
}
