//! What `Unary` and `Binary` make of their tables in `plan/functions.rs`.

use crate::DType;
use crate::error::{Result, error};

/// The dtypes that an elementwise function takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Domain {
    /// f16, bf16, f32 and f64.
    Floats,
    /// Floats and integers.
    Numbers,
    /// Signed and unsigned integers.
    Integers,
    /// Integers and bool.
    IntegersAndBools,
    /// Only bool.
    Bools,
    /// Every dtype but those of fp8.
    All,
}

impl Domain {
    /// Whether `dtype` is one of them.
    pub const fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Floats => dtype.is_float(),
            Self::Numbers => dtype.is_float() || dtype.is_integer(),
            Self::Integers => dtype.is_integer(),
            Self::IntegersAndBools => dtype.is_integer() || matches!(dtype, DType::Bool),
            Self::Bools => matches!(dtype, DType::Bool),
            Self::All => !dtype.is_fp8(),
        }
    }

    /// The error starts with `subject`, such as "x is", and then calls it `pronoun`.
    #[inline]
    pub(super) fn check(self, dtype: DType, subject: &str, pronoun: &str) -> Result<()> {
        let (expected, cast) = match self {
            _ if self.contains(dtype) => return Ok(()),
            _ if dtype.is_fp8() => {
                return Err(error!(
                    DType,
                    "{subject} {dtype}, which is only for storage; cast or dequantize {pronoun} first"
                ));
            }
            Self::Floats => ("a float dtype", DType::F32),
            Self::Numbers | Self::All => ("numbers", DType::U8),
            Self::Integers => ("integers", DType::I32),
            Self::IntegersAndBools => ("integers or bool", DType::I32),
            Self::Bools => ("bool", DType::Bool),
        };
        Err(error!(DType, "{subject} {dtype}, expected {expected}; cast {pronoun} to {cast} first"))
    }
}

/// What a table says of a function, but for how it is computed.
pub(super) struct About {
    pub name: &'static str,
    pub doc: &'static str,
    pub domain: Domain,
}

impl std::fmt::Debug for About {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

/// The constructors and the list of a struct of an `about` and a `definition`, whose `Definition::Plain` is one step.
macro_rules! constructors {
    (
        $enum:ident steps { $($(#[doc = $step_doc:literal])* $step:ident($step_domain:ident) = $op:ident,)* }
        others { $($(#[doc = $doc:literal])* $name:ident($domain:ident) = $kind:ident($detail:expr),)* }
    ) => {
        constructors! {
            $($($step_doc)* $step($step_domain) = Definition::Plain($enum::$op),)*
            $($($doc)* $name($domain) = Definition::$kind($detail),)*
        }
    };
    ($($($doc:literal)* $name:ident($domain:ident) = $definition:expr,)*) => {
        $(
            $(#[doc = $doc])*
            pub const fn $name() -> Self {
                const ABOUT: About =
                    About { name: stringify!($name), doc: concat!($($doc),*).trim_ascii(), domain: Domain::$domain };
                Self { about: &ABOUT, definition: $definition }
            }
        )*

        /// Every function whose constructor takes no argument.
        pub const fn all() -> &'static [Self] {
            const { &[$(Self::$name()),*] }
        }

        /// The one of [`all`](Self::all) that has this name.
        #[inline]
        pub fn named(name: &str) -> Option<Self> {
            match name {
                $(stringify!($name) => Some(Self::$name()),)*
                _ => None,
            }
        }

        /// The name of its constructor.
        pub const fn name(&self) -> &'static str {
            self.about.name
        }

        /// What it computes, in one line of Markdown.
        pub const fn doc(&self) -> &'static str {
            self.about.doc
        }

        /// The dtypes that it takes.
        pub const fn domain(&self) -> Domain {
            self.about.domain
        }
    };
}

pub(super) use constructors;
