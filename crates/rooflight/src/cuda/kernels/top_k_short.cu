// The best K of rows that LANES lanes hold, HELD neighbours in each. A warp loads the rows of several TURNS at once.
//
// Each lane sorts its grades, without their indices, and the best head is popped K times. A thread for each winner then
// finds out which element it was.
#include "chosen.cuh"
#include "sorting.cuh"

struct Params {
  Operands operands;
};

constexpr int TEAMS = WARP / LANES, ROWS = TURNS * TEAMS, VECTORS = HELD / VECTOR;
// A lane can run out only if it may win more often than it has elements.
constexpr bool RUNS_OUT = K > HELD;
constexpr int LIST = RUNS_OUT ? HELD + 1 : K;

struct Winner {
  Grade grade;
  u32 place;  // In the lists, in bytes.
};

// One lane's share of a row.
class Share {
  Pack<Raw<In, VECTOR>, VECTORS> raws;
  int length;

 public:
  Share() = default;
  __forceinline__ Share(const Operands& operands, const Operands::Offsets& offsets, int member)
      : length(RAGGED ? int(operands.length) - member * HELD : HELD) {
    const auto row = operands.line(offsets);
    raws = pack_of<VECTORS>([&](int k) { return row.raw(member * HELD + k * VECTOR, {0, length - k * VECTOR}); });
  }

  // What pads a row comes last, and so loses any tie.
  __forceinline__ Pack<Grade, HELD> grades() const {
    return pack_of<HELD>([&](int i) { return i < length ? grade_of(unpack(raws[i / VECTOR])[i % VECTOR]) : WORST; });
  }
};

KERNEL(BLOCK, RESIDENT) {
  constexpr u32 PITCH = BLOCK * sizeof(Grade);
  __shared__ Grade lists[LIST * BLOCK];
  __shared__ Winner all_winners[BLOCK / WARP][ROWS * K];
  Winner* winners = pinned(&all_winners[threadIdx.x / WARP][0]);
  const u32 lane = threadIdx.x % WARP, member = lane % LANES, team = lane / LANES;
  const u32 teammates_before = ((1u << member) - 1) << (lane - member);
  const Index first_row = (Index(blockIdx.x) * (BLOCK / WARP) + threadIdx.x / WARP) * ROWS, rows = p.operands.rows.count;

  const auto shares = pack_of<TURNS>([&](int turn) {
    return Share(p.operands, p.operands.offsets(min(first_row + turn * TEAMS + team, rows - 1)), member);
  });
  // Or the compiler would put off the later turns' loads.
  __syncwarp();
  if (RUNS_OUT) lists[HELD * BLOCK + threadIdx.x] = WORST;
  UNROLLED for (int turn = 0; turn < TURNS; turn++) {
    auto grades = shares[turn].grades();
    sort(grades);
    UNROLLED for (int i = 1; i < (RUNS_OUT ? HELD : K); i++) lists[i * BLOCK + threadIdx.x] = grades[i];
    Grade head = grades[0];
    u32 place = threadIdx.x * sizeof(Grade);
#pragma unroll 8
    for (int rank = 0; rank < K; rank++) {
      const bool is_best = (head == least_of_lanes<LANES>(head)) & (!RUNS_OUT || place < HELD * PITCH);
      if (!(__ballot_sync(ALL_LANES, is_best) & teammates_before) && is_best) {
        winners[(turn * TEAMS + team) * K + rank] = {head, place};
        if (rank + 1 < K) head = *(Grade*)((char*)lists + (place += PITCH));
      }
    }
  }
  __syncwarp();

#pragma unroll 1
  for (u32 number = lane; number < ROWS * K && first_row + number / K < rows; number += WARP) {
    const Winner winner = winners[number];
    const auto offsets = p.operands.offsets(first_row + number / K);
    const u32 owner = winner.place / sizeof(Grade) % LANES;
    const auto grades = Share(p.operands, offsets, owner).grades();
    // Its place in its list tells which of several equal neighbours it is.
    u32 earlier = winner.place / PITCH, equal = 0;
    UNROLLED for (int i = 0; i < HELD; i++) earlier -= grades[i] < winner.grade, equal |= u32(grades[i] == winner.grade) << i;
#pragma unroll 1
    while (earlier--) equal &= equal - 1;
    p.operands.choose(offsets, number % K, winner.grade, owner * HELD + __ffs(equal) - 1);
  }
}
