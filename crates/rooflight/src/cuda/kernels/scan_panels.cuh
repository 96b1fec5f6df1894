// A scan's operands as panels.
#pragma once
#include "panels.cuh"
#include "walkers.cuh"

// Results take x's place if they are as large.
constexpr bool OVERLAYS = sizeof(Out) == sizeof(In);

// The memory of the panel that is not chosen is never named, and so takes no room.
template <bool FIRST, class A, class B> auto& choose(A& first, B& second) {
  if constexpr (FIRST) return first;
  else return second;
}

using Column = Walker<Panel<In, X_UNIT, X_FLAT, OPERANDS>, Panel<Factor, FACTOR_UNIT, FACTOR_FLAT, OPERANDS>, Panel<Out, OUT_UNIT, OUT_FLAT, OPERANDS>>;

__forceinline__ void fetch(const Column& column) {
  column.x.fetch();
  if constexpr (STAGES_FACTORS) column.factors.fetch();
}

struct ColumnScan {
  void *out, *x;
  Recurrence recurrence;
  Strips<OPERANDS> strips;

  static constexpr int FACTORS = FACTOR % OPERANDS;

  // That of all the thread's column, unless it STAGES_FACTORS.
  __forceinline__ Plain factor(Index strip) const {
    const u32 number = threadIdx.x % COLUMNS;
    if (!HAS_FACTORS || STAGES_FACTORS || !strips.has(strip, number)) return recurrence.factor;
    return value_of<Factor>(((const Bits<Factor>*)recurrence.factors)[strips.offsets(strip, number)[FACTORS]]);
  }

  // In one of so many SETS of panels.
  template <int SETS = 1> __forceinline__ Column column(Index strip, const Turn& turn, Plain factor, int set = 0) const {
    __shared__ PanelMemory<In> terms[SETS];
    __shared__ PanelMemory<Factor> factors[SETS];
    __shared__ PanelMemory<Out> results[SETS];
    Column column{{terms[set], strips, x, X, strip, turn},
                  {choose<STAGES_FACTORS>(factors, terms)[set], strips, recurrence.factors, FACTORS, strip, turn},
                  {choose<OVERLAYS>(terms, results)[set], strips, out, OUT, strip, turn},
                  threadIdx.x % COLUMNS,
                  factor};
    if constexpr (OVERLAYS) column.out.overlay(column.x);
    return column;
  }
};
