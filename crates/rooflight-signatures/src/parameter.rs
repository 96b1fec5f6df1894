//! An op's inputs and options.

/// An input or an option.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its name in Python. The command's flag has hyphens for the underscores.
    pub name: &'static str,
    /// What it takes.
    pub takes: ParameterType,
    /// As Python spells it, less any quotes. With none it is required.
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
    Integer(&'static IntegerRange),
    /// One axis or several.
    Axes,
    /// One extent or several.
    Shape,
    /// Two numbers: a low end and a high one.
    Interval,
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
    /// Integers that part packed sequences.
    Offsets,
    /// A float for each row or group, which is read as an f32.
    Level,
    /// An integer for each row, in place of which 0 or `None` sets no limit.
    Limit,
    /// An integer of 64 bits for each row.
    Word,
}

/// The whole numbers that an option takes: the least, the most, and how an error names them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerRange(pub i128, pub i128, pub &'static str);

pub(crate) const ANY_AXIS: IntegerRange = IntegerRange(isize::MIN as i128, isize::MAX as i128, "one integer");
pub(crate) const COUNT: IntegerRange = IntegerRange(0, isize::MAX as i128, "an integer from 0 to 2^63 - 1");
pub(crate) const WORD: IntegerRange = IntegerRange(0, u64::MAX as i128, "an integer from 0 to 2^64 - 1");

impl ParameterType {
    /// What an error says was expected.
    pub fn expected(self) -> String {
        let text = match self {
            Self::Input(_) => "an array",
            Self::Switch => "true or false",
            Self::Float => "a number",
            Self::Integer(range) => range.2,
            Self::Axes => "integers",
            Self::Shape => "extents of 0 or more",
            Self::Interval => "two numbers, a low end and a high one",
            Self::DType => {
                "bool, u8, i8, u16, i16, u32, i32, u64, i64, f8_e4m3, f8_e5m2, f16, bf16, f32 or f64"
            }
            Self::Choice([others @ .., last]) => return format!("{} or {last}", others.join(", ")),
            Self::Choice([]) => "nothing",
            Self::Device => "a device",
        };
        text.into()
    }
}

impl Parameter {
    /// It is required, and can only be given by its place.
    pub(crate) const fn placed(name: &'static str, takes: ParameterType) -> Self {
        Self { help: None, ..Self::required(name, takes, "") }
    }

    pub(crate) const fn required(name: &'static str, takes: ParameterType, help: &'static str) -> Self {
        Self { default: None, ..Self::new(name, takes, "", help) }
    }

    /// It takes `None` if that is its default.
    pub(crate) const fn new(
        name: &'static str,
        takes: ParameterType,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        let takes_none = matches!(default.as_bytes(), b"None");
        let (default, help) = (Some(default), Some(help));
        Self { name, takes, default, takes_none, takes_scalar: false, overwritten_by: 0, help }
    }

    /// Any result may be written over it.
    pub(crate) const fn in_place(self) -> Self {
        Self { overwritten_by: u8::MAX, ..self }
    }

    /// Its role, if it is an input.
    #[inline]
    pub fn role(&self) -> Option<InputRole> {
        if let ParameterType::Input(role) = self.takes { Some(role) } else { None }
    }
}
