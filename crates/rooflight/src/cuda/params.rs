//! A kernel's parameters. The host names each field of the kernel's `Params` struct as it writes it, and the kernel
//! does not compile unless every one lies where it was written and is 8 bytes wide. Only a compile reads the names.

use std::fmt::Write;

use arrayvec::ArrayVec;

use crate::DType;
use crate::plan::Origin;

/// CUDA's limit, but for the newest drivers.
const MAX_WORDS: usize = 4096 / size_of::<u64>();

/// The value of a word, an array or a struct.
pub trait Param {
    fn write(&self, writer: &mut impl Writer);
}

/// Takes the words of a [`Param`] in order.
pub trait Writer {
    /// Whether the kernel's `Index` has 64 bits.
    fn wide(&self) -> bool;
    fn word(&mut self, word: u64);
    fn part(&mut self, selector: Selector, value: &(impl Param + ?Sized));
}

/// The way from a struct or an array to one of its parts.
#[derive(Clone, Copy)]
pub enum Selector {
    Member(&'static str),
    Element(usize),
}

/// A struct, as `fields! { name: value, variable, ..more_fields }`.
macro_rules! fields {
    () => { () };
    (..$fields:expr $(, $($rest:tt)*)?) => { ($fields, fields!($($($rest)*)?)) };
    ($name:ident $(, $($rest:tt)*)?) => { fields!($name: $name, $($($rest)*)?) };
    ($name:ident: $value:expr $(, $($rest:tt)*)?) => {
        ($crate::cuda::params::Field(stringify!($name), $value), fields!($($($rest)*)?))
    };
}

pub(super) use fields;

pub struct Field<T>(pub &'static str, pub T);

/// Fields whose names are data.
pub struct Fields<I>(pub I);

/// An array of what an iterator gives.
pub struct ArrayOf<I>(pub I);

impl<T: Param> Param for Field<T> {
    fn write(&self, writer: &mut impl Writer) {
        writer.part(Selector::Member(self.0), &self.1);
    }
}

impl<T: Param, I: IntoIterator<Item = (&'static str, T)> + Clone> Param for Fields<I> {
    fn write(&self, writer: &mut impl Writer) {
        self.0.clone().into_iter().for_each(|(name, value)| Field(name, value).write(writer));
    }
}

impl<I: IntoIterator<Item: Param> + Clone> Param for ArrayOf<I> {
    fn write(&self, writer: &mut impl Writer) {
        let elements = self.0.clone().into_iter().enumerate();
        elements.for_each(|(index, value)| writer.part(Selector::Element(index), &value));
    }
}

impl<T: Param> Param for [T] {
    fn write(&self, writer: &mut impl Writer) {
        ArrayOf(self).write(writer);
    }
}

impl<T: Param, const N: usize> Param for [T; N] {
    fn write(&self, writer: &mut impl Writer) {
        ArrayOf(self).write(writer);
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn write(&self, writer: &mut impl Writer) {
        T::write(self, writer);
    }
}

impl<First: Param, Rest: Param> Param for (First, Rest) {
    fn write(&self, writer: &mut impl Writer) {
        self.0.write(writer);
        self.1.write(writer);
    }
}

impl Param for () {
    fn write(&self, _: &mut impl Writer) {}
}

macro_rules! words {
    ($($type:ty: $value:ident => $word:expr,)*) => {$(
        impl Param for $type {
            fn write(&self, writer: &mut impl Writer) {
                let $value = *self;
                writer.word($word);
            }
        }
    )*};
}

words! {
    u64: word => word,
    usize: count => count as u64,
    isize: stride => stride as u64,
    f64: value => value.to_bits(),
    Origin: origin => origin.address.addr() as u64,
    Option<Origin>: origin => origin.map_or(0, |origin| origin.address.addr() as u64),
}

/// A `Word` of `dtype`'s compute type.
pub fn float(value: f64, dtype: DType) -> u64 {
    if dtype == DType::F64 { value.to_bits() } else { (value as f32).to_bits().into() }
}

/// What a launch passes.
pub struct Packed {
    pub words: ArrayVec<u64, MAX_WORDS>,
    wide: bool,
}

impl Packed {
    pub fn new(wide: bool) -> Self {
        Self { words: ArrayVec::new(), wide }
    }
}

impl Writer for Packed {
    fn wide(&self) -> bool {
        self.wide
    }

    fn word(&mut self, word: u64) {
        self.words.push(word);
    }

    fn part(&mut self, _: Selector, value: &(impl Param + ?Sized)) {
        value.write(self);
    }
}

/// The C++ designator of each word, such as `rows.space.axes[0].extent.shift`.
#[derive(Default)]
struct Designators {
    current: String,
    all: Vec<String>,
}

impl Writer for Designators {
    fn wide(&self) -> bool {
        false
    }

    fn word(&mut self, _: u64) {
        self.all.push(self.current.trim_start_matches('.').to_owned());
    }

    fn part(&mut self, selector: Selector, value: &(impl Param + ?Sized)) {
        let outer = self.current.len();
        let _ = match selector {
            Selector::Member(name) => write!(self.current, ".{name}"),
            Selector::Element(index) => write!(self.current, "[{index}]"),
        };
        value.write(self);
        self.current.truncate(outer);
    }
}

/// Assertions that the kernel's `Params` are these, and that its divisors are as wide.
pub fn assertions(wide: bool, params: &impl Param) -> String {
    let mut designators = Designators::default();
    params.write(&mut designators);
    let words = designators.all.iter().zip((0..).step_by(size_of::<u64>()));
    let layout = layout_assertions("Params", words, size_of::<u64>() * designators.all.len());
    format!("static_assert(WIDE == {wide}); {layout}")
}

/// Assertions that a struct has `bytes`, and words of these names at these offsets.
pub fn layout_assertions(
    name: &str,
    words: impl IntoIterator<Item = (impl AsRef<str>, usize)>,
    bytes: usize,
) -> String {
    let mut text = format!("static_assert(sizeof({name}) == {bytes}, \"the host has other {name}\");");
    for (word, offset) in words {
        let _ = write!(text, " ASSERT_WORD({name}, {}, {offset});", word.as_ref());
    }
    text
}
