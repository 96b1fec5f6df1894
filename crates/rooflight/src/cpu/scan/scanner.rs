//! Which kernels run a plan, and in which dtypes.

use super::folds::{FloatProduct, FloatSum, Linear, LogSumExp, Plain};
use super::ordered::Fields;
use super::tile_scan::{States, TileScan};
use super::{columns, rows};
use crate::DType::{self, *};
use crate::Element;
use crate::cpu::folds::fold::{Folder, Max, Min, Prod, Sum};
use crate::cpu::simd::{Format, Isa, vectorize, with_format, with_lane};
use crate::plan::{Factor, Fold, Running, ScanPlan, Walk};

pub struct Kernels {
    pub scan: unsafe fn(Isa, &TileScan),
    /// [`States::carry_on`].
    pub carry_on: unsafe fn(Isa, States) -> bool,
    /// What they compute in.
    pub lane: DType,
    /// The fields of a state that hold earlier stretches.
    pub carried: usize,
}

#[derive(Clone, Copy)]
pub struct Scanner {
    pub kernels: &'static Kernels,
    /// What the kernels read and write.
    pub dtype: DType,
    /// [`TileScan::first`].
    pub first: u64,
}

macro_rules! kernels {
    ($module:ident, $fold:ty, $format:ty) => {
        &Kernels {
            scan: |isa, pass| vectorize!(isa, |simd| $module::scan::<_, $format, $fold>(simd, *pass)),
            carry_on: |isa, states| {
                vectorize!(isa, |simd| states.carry_on::<_, <$format as Format>::Lane, $fold>(simd))
            },
            lane: <$format as Format>::Lane::DTYPE,
            carried: <$fold>::CARRIED,
        }
    };
    ($walk:ident => $fold:ty, $format:ty) => {
        if $walk == Walk::Rows { kernels!(rows, $fold, $format) } else { kernels!(columns, $fold, $format) }
    };
}

impl Scanner {
    #[inline(always)]
    pub unsafe fn new(plan: &ScanPlan, walk: Walk) -> Self {
        let (x, out, mut first) = (plan.x.dtype, plan.out.dtype, 0);
        let dtype = match plan.running {
            Running::Fold(Fold::Sum) if out.is_float() => out,
            Running::Fold(fold) => {
                let folder = Folder::new(fold, x, out);
                first = folder.identity(out);
                folder.lane
            }
            Running::Linear { a: Factor::Array(a), .. } if a.dtype == F64 || a.dtype == out => a.dtype,
            Running::Linear { .. } | Running::LogSumExp => out.compute(),
        };
        Self { kernels: kernels_of(plan.running, dtype, walk), dtype, first }
    }
}

unsafe fn kernels_of(running: Running, dtype: DType, walk: Walk) -> &'static Kernels {
    match running {
        Running::Fold(Fold::Sum) if dtype.is_float() => {
            with_format!(dtype, |F| kernels!(walk => FloatSum, F))
        }
        Running::Fold(Fold::Prod) if dtype.is_float() => kernels!(walk => FloatProduct, f64),
        Running::Fold(Fold::Sum) => {
            with_format!(dtype, [I32: i32, I64: i64], |T| kernels!(walk => Plain<Sum>, T))
        }
        Running::Fold(Fold::Prod) => {
            with_format!(dtype, [I32: i32, I64: i64], |T| kernels!(walk => Plain<Prod>, T))
        }
        Running::Fold(Fold::Min) => with_lane!(dtype, |T| kernels!(walk => Plain<Min>, T)),
        Running::Fold(Fold::Max) => with_lane!(dtype, |T| kernels!(walk => Plain<Max>, T)),
        Running::LogSumExp => with_format!(dtype, [F32: f32, F64: f64], |T| kernels!(walk => LogSumExp, T)),
        Running::Linear { .. } => with_format!(dtype, |F| kernels!(walk => Linear, F)),
    }
}
