//! How the host's values are written into `prelude.cuh`, so that no kernel holds a copy of its own.

use std::fmt::Write;

use crate::DType;
use crate::plan::Fold;

/// A value that a prelude can hold.
pub trait Constant {
    /// Declares it under the field's name: in CamelCase for a type, otherwise in capitals.
    fn declare(&self, name: &str, prelude: &mut String);
}

/// Declares a macro, whose text need not mean anything until the kernel uses it.
pub fn define(name: &str, text: std::fmt::Arguments<'_>, prelude: &mut String) {
    let _ = writeln!(prelude, "#define {} {text}", name.to_uppercase());
}

pub fn declare_enum(name: &str, variants: &[&str], prelude: &mut String) {
    let _ = writeln!(prelude, "enum class {name} {{ {} }};", variants.join(", "));
}

/// Declares an enum that the kernels have too.
macro_rules! shared_enum {
    ($(#[$doc:meta])* pub enum $enum:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $enum {
            pub fn declare_type(prelude: &mut String) {
                $crate::cuda::prelude::declare_enum(stringify!($enum), &[$(stringify!($variant)),*], prelude);
            }
        }

        impl $crate::cuda::prelude::Constant for $enum {
            fn declare(&self, name: &str, prelude: &mut String) {
                $crate::cuda::prelude::define(name, format_args!("{}::{self:?}", stringify!($enum)), prelude);
            }
        }
    };
}

pub(super) use shared_enum;

macro_rules! scalars {
    ($($type:ty => $declaration:literal,)*) => {$(
        impl Constant for $type {
            fn declare(&self, name: &str, prelude: &mut String) {
                let _ = writeln!(prelude, $declaration, name.to_uppercase(), self);
            }
        }
    )*};
}

scalars! {
    bool => "constexpr bool {} = {};",
    usize => "constexpr int {} = {};",
    u32 => "constexpr u32 {} = {};",
    u64 => "constexpr u64 {} = {}ull;",
    f32 => "constexpr f32 {} = {:e};",
}

impl Constant for DType {
    fn declare(&self, name: &str, prelude: &mut String) {
        let name = name.trim_start_matches("r#");
        let _ = writeln!(prelude, "using {}{} = {self};", name[..1].to_uppercase(), &name[1..]);
    }
}

/// Code, such as the name of something that the kernel's source declares.
impl Constant for &str {
    fn declare(&self, name: &str, prelude: &mut String) {
        define(name, format_args!("{self}"), prelude);
    }
}

/// The struct of that name in `folds.cuh`.
impl Constant for Fold {
    fn declare(&self, name: &str, prelude: &mut String) {
        define(name, format_args!("{self:?}"), prelude);
    }
}
