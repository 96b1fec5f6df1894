//! An op's inputs and options.

use std::ops::RangeInclusive;

/// An input or an option.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its name in Python. The command's flag has hyphens for the underscores.
    pub name: &'static str,
    /// What it takes.
    pub takes: ParameterType,
    /// As Python spells it. With none it is required.
    pub default: Option<&'static str>,
    /// Whether it takes `None`, which leaves it absent.
    pub takes_none: bool,
    /// Whether an input that is a number stays a scalar, and does not become an array with no axes.
    pub takes_scalar: bool,
    /// A bit for each result that may be written over this input, element for element.
    pub overwritten_by: u8,
    /// The help of the command's flag. With none, it can only be given by its place.
    pub help: Option<&'static str>,
}

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParameterType {
    /// An array.
    Input(InputRole),
    /// True or false.
    Switch,
    /// Any number.
    Float,
    /// A whole number.
    Integer(IntegerRange),
    /// One axis or several.
    Axes,
    /// One extent or several.
    Shape,
    /// A dtype.
    DType,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Where an op with no inputs runs. That is the front end's to arrange, so it is never an argument.
    Device,
}

/// What an input is to its op, which decides the dtype of a list or a literal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputRole {
    /// It has the same dtype as the other operands, and that is of the signature's domain.
    Operand,
    /// Bools.
    Condition,
    /// Floats, of any dtype.
    Table,
    /// Bools or floats.
    Mask,
    /// Integers that pick elements.
    Indices,
    /// A float for each row, which is read as an f32.
    Level,
    /// An integer for each row, in place of which 0 or `None` sets no limit.
    Limit,
    /// An integer of 64 bits for each row.
    Word,
}

/// The whole numbers that an option takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntegerRange {
    /// Those of an `i32`.
    Exponent,
    /// Those of an `isize`.
    Axis,
    /// Those of a `usize`.
    Count,
    /// Those of a `u64`.
    Word,
}

impl IntegerRange {
    /// The numbers themselves.
    #[inline]
    pub fn values(self) -> RangeInclusive<i128> {
        match self {
            Self::Exponent => i32::MIN.into()..=i32::MAX.into(),
            Self::Axis => isize::MIN as i128..=isize::MAX as i128,
            Self::Count => 0..=usize::MAX as i128,
            Self::Word => 0..=u64::MAX.into(),
        }
    }
}

impl ParameterType {
    /// What an error says was expected.
    pub fn expected(self) -> String {
        let text = match self {
            Self::Input(_) => "an array",
            Self::Switch => "true or false",
            Self::Float => "a number",
            Self::Integer(IntegerRange::Exponent) => "an integer from -2^31 to 2^31 - 1",
            Self::Integer(IntegerRange::Axis) => "one integer",
            Self::Integer(IntegerRange::Count) => "an integer of 0 or more",
            Self::Integer(IntegerRange::Word) => "an integer from 0 to 2^64 - 1",
            Self::Axes => "integers",
            Self::Shape => "extents of 0 or more",
            Self::DType => "bool, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32 or f64",
            Self::Choice([others @ .., last]) => return format!("{} or {last}", others.join(", ")),
            Self::Choice([]) => "nothing",
            Self::Device => "a device",
        };
        text.into()
    }
}

impl Parameter {
    pub(crate) const fn new(name: &'static str, takes: ParameterType) -> Self {
        Self {
            name,
            takes,
            default: None,
            takes_none: false,
            takes_scalar: false,
            overwritten_by: 0,
            help: None,
        }
    }

    pub(crate) const fn input(name: &'static str, role: InputRole) -> Self {
        Self::new(name, ParameterType::Input(role))
    }

    pub(crate) const fn operand(name: &'static str) -> Self {
        Self::input(name, InputRole::Operand)
    }

    pub(crate) const fn integer(name: &'static str, range: IntegerRange) -> Self {
        Self::new(name, ParameterType::Integer(range))
    }

    pub(crate) const fn float(name: &'static str) -> Self {
        Self::new(name, ParameterType::Float)
    }

    /// It is off by default.
    pub(crate) const fn switch(name: &'static str, help: &'static str) -> Self {
        Self::new(name, ParameterType::Switch).default("False").help(help)
    }

    /// The first word is the default.
    pub(crate) const fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self::new(name, ParameterType::Choice(words)).default(words[0])
    }

    pub(crate) const fn default(self, text: &'static str) -> Self {
        Self { default: Some(text), ..self }
    }

    /// It takes `None`, which is its default.
    pub(crate) const fn optional(self) -> Self {
        Self { takes_none: true, ..self.default("None") }
    }

    pub(crate) const fn or_scalar(self) -> Self {
        Self { takes_scalar: true, ..self }
    }

    /// Any result may be written over it.
    pub(crate) const fn in_place(self) -> Self {
        Self { overwritten_by: u8::MAX, ..self }
    }

    /// Only the result of this number may be written over it.
    pub(crate) const fn in_place_of(self, result: u8) -> Self {
        Self { overwritten_by: 1 << result, ..self }
    }

    pub(crate) const fn help(self, text: &'static str) -> Self {
        Self { help: Some(text), ..self }
    }

    /// Its role, if it is an input.
    #[inline]
    pub fn role(&self) -> Option<InputRole> {
        if let ParameterType::Input(role) = self.takes { Some(role) } else { None }
    }
}
