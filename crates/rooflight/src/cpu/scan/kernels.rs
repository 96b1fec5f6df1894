//! Scans of one tile.
//!
//! Each line has a near carry, which takes every element. A float sum also has a far one: every few steps the near
//! carry moves there, and restarts from what that addition lost, so the error does not grow with the length.

use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::doubling;
use super::tile_scan::{Carries, TileScan, shifted};
use crate::DType::{self, *};
use crate::Element;
use crate::cpu::folds::fold::{Combine, Folder, Max, Min, Prod, Sum, two_sum};
use crate::cpu::simd::{
    At, Format, Isa, Lane, TileShape, VectorOf, down_columns, each_vector, vectorize, with_format, with_lane,
};
use crate::cpu::tile::Tile;
use crate::cpu::tuning::{ROW_GROUP, SCAN_GROUP, SHORT_SCAN_VECTORS};
use crate::plan::{Axis, Fold, OldScanPlan, Walk, X};

#[derive(Clone, Copy)]
pub struct Scanner {
    fold: Fold,
    exclusive: bool,
    /// Whether its tiles are for [`doubling::scan`].
    pub is_short: bool,
    /// What the kernel reads and writes.
    pub dtype: DType,
    out: DType,
}

impl Scanner {
    pub fn new(isa: Isa, plan: &OldScanPlan, folder: Folder) -> Self {
        let out = plan.out.dtype;
        let dtype = if plan.fold == Fold::Sum && out.is_float() { out } else { folder.lane };
        let Axis { extent, strides } = plan.lines.line;
        let fits = extent * dtype.compute().size() <= SHORT_SCAN_VECTORS * isa.vector_bytes();
        let is_short = fits && strides[X] == 1 && !plan.reverse && !folder.is_scaled();
        Self { fold: plan.fold, exclusive: plan.exclusive, is_short, dtype, out }
    }

    /// Sets the carries to the identity. That of a narrow integer is its own, not its lane's.
    pub unsafe fn start(self, isa: Isa, carries: Carries, lines: usize) {
        #[inline(always)]
        unsafe fn fill<T: Lane>(isa: Isa, carries: Carries, lines: usize, identity: T) {
            vectorize!(isa, |simd| for line in 0..lines {
                (*carries.near.cast::<T>().add(line), *carries.far.cast::<T>().add(line)) =
                    (identity, T::default());
            })
        }
        let (lowest, highest) = match self.out {
            Bool => (0, 1),
            U8 => (0, u8::MAX.into()),
            I8 => (i8::MIN.into(), i8::MAX.into()),
            U16 => (0, u16::MAX.into()),
            I16 => (i16::MIN.into(), i16::MAX.into()),
            _ => (i32::MIN, i32::MAX),
        };
        match (self.fold, self.dtype.compute()) {
            (Fold::Min, I32) => fill(isa, carries, lines, highest),
            (Fold::Max, I32) => fill(isa, carries, lines, lowest),
            (fold, lane) => with_lane!(lane, |T| {
                let identities: [T; 4] =
                    [Sum::identity(), Prod::identity(), Min::identity(), Max::identity()];
                fill(isa, carries, lines, identities[fold as usize])
            }),
        }
    }

    /// The two tiles may be one.
    pub unsafe fn scan(self, isa: Isa, shape: TileShape, from: Tile, to: Tile, carries: Carries) {
        let pass = TileScan { shape, from, to, carries, exclusive: self.exclusive, is_short: self.is_short };
        match self.fold {
            Fold::Sum => {
                with_format!(self.dtype, [F16: f16, BF16: bf16, F32: f32, F64: f64, I32: i32, I64: i64], |F| {
                    pass.run::<F, Sum, { <F as Format>::Lane::DTYPE.is_float() }>(isa)
                })
            }
            Fold::Prod if self.dtype == F64 => vectorize!(isa, |simd| super::products::scan(simd, pass)),
            Fold::Prod => {
                with_format!(self.dtype, [I32: i32, I64: i64], |T| pass.run::<T, Prod, false>(isa))
            }
            Fold::Min => with_lane!(self.dtype, |T| pass.run::<T, Min, false>(isa)),
            Fold::Max => with_lane!(self.dtype, |T| pass.run::<T, Max, false>(isa)),
        }
    }
}

impl TileScan {
    unsafe fn run<F: Format, C: Combine, const FAR: bool>(self, isa: Isa) {
        if self.is_short {
            return vectorize!(isa, |simd| doubling::scan::<F, C, _>(simd, self));
        }
        vectorize!(isa, |simd| match self.shape.walk {
            Walk::Rows => self.along_rows::<F, C, FAR, _>(simd),
            Walk::Columns => self.down_columns::<F, C, FAR, _>(simd),
        })
    }

    #[inline(always)]
    unsafe fn along_rows<F: Format, C: Combine, const FAR: bool, S: Simd>(self, simd: S) {
        let lanes = VectorOf::<F, S>::LEN;
        // Seeing that it is zero, the compiler would shift with `vexpandps`, which is slower than `valignd`.
        let identity = VectorOf::<F, S>::splat(simd, std::hint::black_box(C::identity()));
        for row in 0..self.shape.rows {
            let carries =
                [self.carries.far, self.carries.near].map(|carries| carries.cast::<F::Lane>().add(row));
            let (mut far, mut near) =
                (VectorOf::<F, S>::splat(simd, *carries[0]), VectorOf::<F, S>::splat(simd, *carries[1]));
            each_vector(
                self.shape.columns,
                lanes,
                #[inline(always)]
                |column, count| {
                    if FAR && column % (SCAN_GROUP * lanes) == 0 {
                        [far, near] = two_sum(far, near);
                    }
                    let at = At::row(row, column, count);
                    let inclusive = scan_lanes::<C, S, _>(self.from.stream_in::<F, S, _>(simd, at), identity);
                    let own =
                        if self.exclusive { shifted::<S, _, 1>(inclusive, identity) } else { inclusive };
                    let result = C::combine(near, own);
                    self.to.stream_out::<F, S, _>(at, if FAR { far + result } else { result });
                    near = C::combine(near, VectorOf::<F, S>::splat(simd, inclusive[lanes - 1]));
                },
            );
            (*carries[0], *carries[1]) = (far[0], near[0]);
        }
    }

    #[inline(always)]
    unsafe fn down_columns<F: Format, C: Combine, const FAR: bool, S: Simd>(self, simd: S) {
        let carry = |carries: *mut u8, at: At| carries.add(at.column * F::Lane::SIZE);
        let begin = {
            #[inline(always)]
            |at: At| {
                let near = F::Lane::load(simd, carry(self.carries.near, at), at.count);
                if !FAR {
                    return [near; 2];
                }
                let far = F::Lane::load(simd, carry(self.carries.far, at), at.count);
                if at.row.is_multiple_of(ROW_GROUP) { two_sum(far, near) } else { [far, near] }
            }
        };
        let step = {
            #[inline(always)]
            |[far, before]: [VectorOf<F, S>; 2], at: At| {
                let near = C::combine(before, self.from.stream_in::<F, S, _>(simd, at));
                let result = if self.exclusive { before } else { near };
                self.to.stream_out::<F, S, _>(at, if FAR { far + result } else { result });
                [far, near]
            }
        };
        let end = {
            #[inline(always)]
            |[far, near]: [VectorOf<F, S>; 2], at: At| {
                if FAR && at.row.is_multiple_of(ROW_GROUP) {
                    F::Lane::store(carry(self.carries.far, at), at.count, far);
                }
                F::Lane::store(carry(self.carries.near, at), at.count, near);
            }
        };
        if !self.to.streams {
            return down_columns::<S, VectorOf<F, S>, _>(self.shape, begin, step, end);
        }
        // Streamed stores gain only in the order of memory, so the carries pass through L1 at every row. The bits are the same.
        for row in 0..self.shape.rows {
            each_vector(
                self.shape.columns,
                VectorOf::<F, S>::LEN,
                #[inline(always)]
                |column, count| {
                    let at = At::row(row, column, count);
                    end(step(begin(at), at), at);
                },
            );
        }
    }
}

/// The inclusive scan of one vector, by doubling steps.
#[inline(always)]
fn scan_lanes<C: Combine, S: Simd, V: SimdBase<S>>(mut x: V, identity: V) -> V {
    x = C::combine(shifted::<S, V, 1>(x, identity), x);
    if const { V::LEN > 2 } {
        x = C::combine(shifted::<S, V, 2>(x, identity), x);
    }
    if const { V::LEN > 4 } {
        x = C::combine(shifted::<S, V, 4>(x, identity), x);
    }
    if const { V::LEN > 8 } {
        x = C::combine(shifted::<S, V, 8>(x, identity), x);
    }
    x
}
