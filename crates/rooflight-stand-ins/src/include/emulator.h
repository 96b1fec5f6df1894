// A shader's side of the emulator. threadgroups.rs has the same structs.
#pragma once

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;

namespace emulator {

struct SlotArgument {
    char *data;
    ulong length;
};

struct Thread {
    // The buffers by slot, and the threadgroup memory by index.
    const SlotArgument *buffers, *shared;
    uint group[2], index;
    // Why the dispatch has failed, if it has.
    const char **fault;
    void *fiber;
    uint (*wait)(void *fiber, uint line, uint word, uint lane);
};

constexpr uint LANES = 32, BARRIER = ~0u;

extern __thread const Thread *running;

// At a barrier, or for the word of another lane.
inline uint wait(uint line, uint word, uint lane) {
    const Thread *own = running;
    uint received = own->wait(own->fiber, line, word, lane);
    running = own;
    return received;
}

// Gives harmless memory, with which the thread can go on to its end.
[[gnu::noinline, gnu::cold]] inline void *fail(const char *why) {
    alignas(16) static char spare[1 << 16];
    *running->fault = why;
    return spare;
}

[[gnu::always_inline]] inline uint component(uint at, uint count) {
    return at < count ? at : (fail("an index is past the end of a vector"), 0);
}

// In place of an array of any length in a buffer.
template <class T> struct Array : SlotArgument {
    T &element(ulong at) const {
        bool inside = at < length / sizeof(T) && ulong(data) % alignof(T) == 0;
        return *(T *)(inside ? data + at * sizeof(T) : fail("an access is misaligned or past the end of its binding"));
    }
    T &operator[](ulong at) { return element(at); }
    const T &operator[](ulong at) const { return element(at); }
};

// Becomes whatever the kernel takes for an argument.
struct Passed {
    const SlotArgument &argument;

    template <class T> T *as(T *) const {
        bool fits = sizeof(T) <= argument.length && ulong(argument.data) % alignof(T) == 0;
        return (T *)(fits ? argument.data : fail("an argument is misaligned or shorter than its type"));
    }
    // Metal wants room for its first element, even if that is never touched.
    template <class T> Array<T> *as(Array<T> *) const { return as((T *)nullptr), (Array<T> *)&argument; }
    template <class T> const Array<T> *as(const Array<T> *) const { return as((Array<T> *)nullptr); }
    template <class T> operator T &() const { return *as((T *)nullptr); }
};

inline uint thread_index_in_threadgroup() { return running->index; }
inline uint thread_index_in_simdgroup() { return running->index % LANES; }
inline uint simdgroup_index_in_threadgroup() { return running->index / LANES; }
inline uint threads_per_simdgroup() { return LANES; }
inline uint simdgroups_per_threadgroup() { return 256 / LANES; }

// Apple's GPUs take subnormals for 0, with safe maths too.
struct FlushingSubnormals {
    uint before = __builtin_ia32_stmxcsr();
    FlushingSubnormals() { __builtin_ia32_ldmxcsr(before | 0x8040); }
    ~FlushingSubnormals() { __builtin_ia32_ldmxcsr(before); }
};

}  // namespace emulator
