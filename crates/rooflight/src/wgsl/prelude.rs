//! The generated start of a shader, and the constants that it declares.

use std::collections::HashMap;
use std::fmt::{Debug, Write};
use std::hash::{Hash, Hasher};

use super::space::{Access, Item};
use crate::DType;
use crate::plan::Distribution;

/// What a shader calls something. Every call looks its shader up by dozens of these, so their letters are seldom read.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Name(pub &'static str);

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.0 == other.0
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Count(u32),
    Truth(bool),
    Type(Item),
    Access(Access),
    Distribution(Distribution),
}

macro_rules! constants {
    ($($type:ty => |$value:ident| $constant:expr),*) => {$(
        impl From<$type> for Constant {
            fn from($value: $type) -> Self {
                $constant
            }
        }
    )*};
}

constants!(
    usize => |count| Self::Count(count as u32),
    bool => |truth| Self::Truth(truth),
    Item => |item| Self::Type(item),
    DType => |dtype| Self::Type(Item::Of(dtype)),
    Access => |access| Self::Access(access),
    Distribution => |distribution| Self::Distribution(distribution)
);

/// The generated start of a shader.
#[derive(Default)]
pub struct Prelude {
    pub text: String,
    /// The constants that a loop can be unrolled to.
    pub counts: HashMap<String, u32>,
    /// The names of a program's inputs.
    pub inputs: Vec<&'static str>,
}

/// As shaders name a dtype or an access.
pub fn capitals(value: impl Debug) -> String {
    format!("{value:?}").to_uppercase()
}

impl Prelude {
    /// With the types, accesses and distributions that a [`Constant`] can be.
    pub fn new() -> Self {
        let mut prelude = Self::default();
        prelude.enumerate(Access::ALL.map(capitals));
        prelude.enumerate(Distribution::ALL.map(Distribution::name));
        prelude.enumerate(["UNSIGNED", "SIGNED", "TRUTH", "FLOAT", "OPAQUE"]);
        for &dtype in DType::ALL {
            let (kind, digits) = match dtype {
                DType::F64 => continue,
                DType::F32 => ("FLOAT", f32::MANTISSA_DIGITS),
                DType::F16 => ("FLOAT", half::f16::MANTISSA_DIGITS),
                DType::BF16 => ("FLOAT", half::bf16::MANTISSA_DIGITS),
                DType::F8E4M3 => ("FLOAT", 4),
                DType::F8E5M2 => ("FLOAT", 3),
                DType::Bool => ("TRUTH", 0),
                _ => (if dtype.is_signed() { "SIGNED" } else { "UNSIGNED" }, 0),
            };
            prelude.line(format_args!(
                "const {} = Type({}u, {kind}, {digits}u);",
                capitals(dtype),
                dtype.size()
            ));
        }
        prelude.line(format_args!("const STATE = Type({}u, OPAQUE, 0u);", Item::State.size()));
        prelude
    }

    fn enumerate(&mut self, names: impl IntoIterator<Item: AsRef<str>>) {
        names.into_iter().enumerate().for_each(|(number, name)| self.declare(name.as_ref(), number.into()));
    }

    pub fn line(&mut self, line: std::fmt::Arguments<'_>) {
        let _ = writeln!(self.text, "{line}");
    }

    pub fn declare(&mut self, name: &str, value: Constant) {
        let value = match value {
            Constant::Count(count) => {
                self.counts.insert(name.to_owned(), count);
                format!("{count}u")
            }
            Constant::Truth(truth) => truth.to_string(),
            Constant::Type(Item::Of(dtype)) => capitals(dtype),
            Constant::Type(Item::State) => "STATE".to_owned(),
            Constant::Access(access) => capitals(access),
            Constant::Distribution(distribution) => distribution.name().to_owned(),
        };
        self.line(format_args!("const {name} = {value};"));
    }

    /// Includes a copy of a template under `name`, after the constants that it expects.
    pub fn instantiate(&mut self, template: &str, name: &str, constants: &[(&str, Constant)]) {
        for &(suffix, value) in constants {
            self.declare(&format!("{}_{suffix}", name.to_uppercase()), value);
        }
        self.line(format_args!("#include \"{template}.wgsl\" as {name}"));
    }
}
