//! The public ops. Each validates its arguments, makes a plan and hands it to the device's back end.

mod call;
pub mod compact;
pub mod composed;
pub mod count;
mod dtypes;
pub mod fuse;
pub mod linear_scan;
pub mod losses;
pub mod map;
pub mod norm;
mod offsets;
pub mod paths;
pub mod quantize;
pub mod random;
pub mod reduce;
pub mod rope;
pub mod sample;
pub mod scan;
pub mod segmented;
pub mod sobol;
pub mod softmax;
pub mod top_k;
mod variates;

use call::{Call, call_forms, check_floats, check_not_fp8};
use dtypes::{fold_dtype, same_or_computed};
