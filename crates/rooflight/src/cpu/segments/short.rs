//! Folds all the short segments of a tile in one kernel.

use fearless_simd::prelude::*;
use half::{bf16, f16};

use crate::DType;
use crate::cpu::folds::fold::{Combine, Max, Min, Sum, with_ordered};
use crate::cpu::simd::{
    At, Format, Isa, TileShape, VectorOf, Wide, each_vector, inside, merge_lanes, vectorize, with_format,
};
use crate::cpu::tile::Tile;
use crate::plan::{Fold, Walk};

#[derive(Clone, Copy)]
pub struct ShortSegments<'a> {
    pub shape: TileShape,
    pub x: Tile,
    /// Where each ends in every line.
    pub ends: &'a [usize],
    /// A lane at the start of a word.
    pub identity: u64,
    /// Of the lanes' type, with a segment where `x` has an element.
    pub results: Tile,
}

impl ShortSegments<'_> {
    /// `dtype` is that of x.
    pub unsafe fn fold(self, isa: Isa, fold: Fold, dtype: DType) {
        match fold {
            Fold::Min => with_ordered!(dtype, |F| self.fold_as::<F, Min>(isa)),
            Fold::Max => with_ordered!(dtype, |F| self.fold_as::<F, Max>(isa)),
            _ => {
                with_format!(dtype, [F16: Wide<f16>, BF16: Wide<bf16>, F32: Wide<f32>, F64: f64, I32: i32, I64: i64], |F| {
                    self.fold_as::<F, Sum>(isa)
                })
            }
        }
    }

    unsafe fn fold_as<F: Format, C: Combine>(self, isa: Isa) {
        vectorize!(isa, |simd| {
            let identity = SimdBase::splat(simd, *(&raw const self.identity).cast::<F::Lane>());
            match self.shape.walk {
                Walk::Rows => self.along_rows::<_, F, C>(simd, identity),
                Walk::Columns => self.down_columns::<_, F, C>(simd, identity),
            }
        })
    }

    #[inline(always)]
    unsafe fn along_rows<S: Simd, F: Format, C: Combine>(self, simd: S, identity: VectorOf<F, S>) {
        let (lanes, columns) = (VectorOf::<F, S>::LEN, self.shape.columns);
        let merge = {
            #[inline(always)]
            |[a]: [VectorOf<F, S>; 1], [b]: [VectorOf<F, S>; 1]| [C::combine(a, b)]
        };
        for row in 0..self.shape.rows {
            let mut column = 0;
            for (segment, &end) in self.ends.iter().enumerate() {
                let mut folded = identity;
                while end.wrapping_sub(column) > lanes {
                    folded =
                        C::combine(folded, self.x.stream_in::<F, S, _>(simd, At::row(row, column, lanes)));
                    column = column.wrapping_add(lanes);
                }
                // To read on into the next segment costs less than a branch that no one can foresee.
                if column < columns {
                    let rest =
                        self.x.stream_in::<F, S, _>(simd, At::row(row, column, lanes.min(columns - column)));
                    folded = inside::<S, VectorOf<F, S>>(simd, end - column)
                        .select(C::combine(folded, rest), folded);
                }
                let [folded] = merge_lanes([folded], &merge);
                *self.results.row(row).cast::<F::Lane>().add(segment) = folded[0];
                column = end;
            }
        }
    }

    #[inline(always)]
    unsafe fn down_columns<S: Simd, F: Format, C: Combine>(self, simd: S, identity: VectorOf<F, S>) {
        let mut start = 0;
        for (segment, &end) in self.ends.iter().enumerate() {
            each_vector(
                self.shape.columns,
                VectorOf::<F, S>::LEN,
                #[inline(always)]
                |column, count| {
                    let mut folded = identity;
                    for row in start..end {
                        folded = C::combine(
                            folded,
                            self.x.stream_in::<F, S, _>(simd, At::row(row, column, count)),
                        );
                    }
                    self.results.store::<F::Lane, S, _>(At::row(segment, column, count), folded);
                },
            );
            start = end;
        }
    }
}
