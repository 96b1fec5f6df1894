//! The folds that scans run.

mod exponentials;
mod linear;
mod plain;
mod products;
mod sums;

pub use exponentials::LogSumExp;
pub use linear::Linear;
pub use plain::Plain;
pub use products::FloatProduct;
pub use sums::FloatSum;
