//! The declarations. After changing one, run `scripts/generate_python.py`.

mod common;
mod counting;
mod elementwise;
mod folds;
mod indexing;
mod quantize;
mod random;
mod rows;
mod top_k;
mod training;

use std::sync::LazyLock;

use crate::signature::Signature;

/// Every op, in the order in which the command lists them.
pub fn all() -> &'static [Signature] {
    static ALL: LazyLock<Vec<Signature>> = LazyLock::new(|| {
        let families = [
            elementwise::all(),
            folds::all(),
            rows::all(),
            indexing::all(),
            top_k::all(),
            counting::all(),
            training::all(),
            quantize::all(),
            random::all(),
        ];
        families.into_iter().flatten().collect()
    });
    &ALL
}

/// The op with this name, which may lack its module.
pub fn named(name: &str) -> Option<&'static Signature> {
    all().iter().find(|own| own.name == name || own.short_name() == name)
}
