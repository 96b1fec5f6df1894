// How the blocks of a cluster meet, through distributed shared memory. From sm_90 on.
#pragma once
#include "prelude.cuh"
#include "warp.cuh"

inline u32 local(const void* shared) { return __cvta_generic_to_shared(shared); }

// A shared variable as another block has it.
inline u32 remote(const void* shared, u32 block) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(local(shared)), "r"(block));
  return mapped;
}

// Counts the bytes that other blocks send here, so that a block waits for no more than those.
class Doorbell {
  u64 barrier;

 public:
  void install() { asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(local(this)) : "memory"); }

  // One thread calls this once for each ring. Bytes may come before it does.
  void expect(u32 bytes) { asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(local(this)), "r"(bytes) : "memory"); }

  // Rings are counted from 0. The bytes land in this block's own shared memory, so a wider scope would only empty L1.
  void await(u32 ring) {
    for (u32 rung = 0; !rung;)
      asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                   : "=r"(rung) : "r"(local(this)), "r"(ring % 2) : "memory");
  }
};

// Exchanges between all the blocks, each of up to PLACES values of up to BYTES. They are numbered from 0, and take the
// SIDES in turn. A block's barrier must stand between one and the next, and with one side there is no next.
template <int PLACES, int BYTES, int SIDES = 1> class Exchange {
  struct Side {
    Doorbell bell;
    u64 inboxes[PLACES][MAX_CLUSTER * BYTES / 8];
  };

  static Side& side(u32 number) {
    __shared__ Side sides[SIDES];
    return sides[number % SIDES];
  }

 public:
  // Comes early, so that the cluster's barrier has passed by the time the values are ready.
  static void prepare() {
    UNROLLED for (int number = 0; number < SIDES; number++)
      if (threadIdx.x == 0) side(number).bell.install();
    asm volatile("barrier.cluster.arrive.relaxed;");
  }

  // For an exchange in which this block is sent so many bytes.
  static __forceinline__ void open(u32 number, u32 bytes) {
    if (number == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x == 0) side(number).bell.expect(bytes);
  }

  template <class T> static __forceinline__ void send(u32 number, int place, const T& value, u32 block, u32 blocks) {
    static_assert(sizeof(T) <= BYTES && sizeof(T) % 4 == 0);
    if (threadIdx.x >= blocks) return;
    const u32 to = remote((T*)side(number).inboxes[place] + block, threadIdx.x), bell = remote(&side(number).bell, threadIdx.x);
    const auto words = bit_cast<WordsOf<T>>(value);
    UNROLLED for (int i = 0; i < sizeof(T) / 4; i++)
      asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
                   ::"r"(to + 4 * i), "r"(words[i]), "r"(bell) : "memory");
  }

  static __forceinline__ void await(u32 number) { side(number).bell.await(number / SIDES); }

  // Gives lane i of every warp the value of block i, or `otherwise` where there is no such block.
  template <class T> static __forceinline__ T received(u32 number, int place, const T& otherwise, u32 blocks) {
    const u32 lane = threadIdx.x % WARP;
    return lane < blocks ? ((T*)side(number).inboxes[place])[lane] : otherwise;
  }
};
