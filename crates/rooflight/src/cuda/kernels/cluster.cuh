// How the blocks of a cluster meet, through distributed shared memory. From sm_90 on.
#pragma once
#include "warp.cuh"

// What the cluster's threads wrote before it, they all see after it.
inline void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// A shared variable as another block has it.
template <class T> const T* in_block(const T* own, u32 block) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));
  return own;
}

// One exchange of a value, which waits for no more than that value.
template <class T> class Exchange {
  struct Shared {
    u64 barrier;
    T inbox[WARP];
  };

  static Shared& shared() {
    __shared__ Shared memory;
    return memory;
  }
  static u32 local(const void* address) { return __cvta_generic_to_shared(address); }
  static u32 remote(const void* address, u32 block) {
    u32 mapped;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(local(address)), "r"(block));
    return mapped;
  }

 public:
  // Comes early, so that the cluster's barrier has passed by the time the values are ready.
  static void prepare(u32 blocks) {
    if (threadIdx.x == 0)
      asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;"
                   "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                   ::"r"(local(&shared().barrier)), "r"(u32(blocks * sizeof(T))) : "memory");
    asm volatile("barrier.cluster.arrive.relaxed;");
  }

  // Gives lane i of every warp the value of block i, or `otherwise` where there is no such block.
  static __forceinline__ T gather(const T& value, const T& otherwise, u32 block, u32 blocks) {
    asm volatile("barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x < blocks) {
      const u32 to = remote(shared().inbox + block, threadIdx.x), barrier = remote(&shared().barrier, threadIdx.x);
      const auto words = bit_cast<WordsOf<T>>(value);
      UNROLLED for (int i = 0; i < sizeof(T) / 4; i++)
        asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
                     ::"r"(to + 4 * i), "r"(words[i]), "r"(barrier) : "memory");
    }
    for (u32 arrived = 0; !arrived;)
      asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
                   : "=r"(arrived) : "r"(local(&shared().barrier)) : "memory");
    const u32 lane = threadIdx.x % WARP;
    return lane < blocks ? shared().inbox[lane] : otherwise;
  }
};
