//! Scans.

use super::{Cuda, scan_columns, scan_rows};
use crate::Result;
use crate::plan::{ScanPlan, Walk};

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    // SAFETY: the plan is valid.
    unsafe {
        match plan.lines.walk() {
            Walk::Rows => scan_rows::run(cuda, plan),
            Walk::Columns => scan_columns::run(cuda, plan),
        }
    }
}
