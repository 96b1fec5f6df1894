//! The tables of elementwise functions, from which their steps, constructors and public lists follow.
//!
//! A row has a function's documentation, its name and its [`Domain`](crate::Domain). Every back end computes the
//! `steps`. The `others` are made of steps, by a definition of `ops/map`.

/// Gives the functions of one tensor to the macro `$then`.
macro_rules! unary_functions {
    ($then:ident) => {
        $then! {
            UnaryOp steps {
                /// `-x`. Integers wrap.
                negative(Numbers) = Negative,
                /// `|x|`. The lowest signed integer wraps to itself.
                abs(Numbers) = Abs,
                /// -1, 0 or 1, by the sign of `x`. Either zero gives 0, and NaN gives NaN.
                sign(Numbers) = Sign,
                /// The nearest integer at or below `x`.
                floor(Numbers) = Floor,
                /// The nearest integer at or above `x`.
                ceil(Numbers) = Ceil,
                /// The nearest integer, with ties to even.
                round(Numbers) = Round,
                /// `e^x`.
                exp(Floats) = Exp,
                /// `2^x`, which is exact where `x` is whole.
                exp2(Floats) = Exp2,
                /// `e^x - 1`, accurate near 0.
                expm1(Floats) = Expm1,
                /// The natural logarithm: minus infinity at 0, and NaN below.
                log(Floats) = Log,
                /// The logarithm to base 2: exact at powers of two, minus infinity at 0, and NaN below.
                log2(Floats) = Log2,
                /// `log(1 + x)`, accurate near 0: minus infinity at -1, and NaN below.
                log1p(Floats) = Log1p,
                /// The square root, which is NaN below 0.
                sqrt(Floats) = Sqrt,
                /// `1 / sqrt(x)`: infinite at 0, and NaN below.
                rsqrt(Floats) = Rsqrt,
                /// The sine of `x` radians, which is NaN at the infinities.
                sin(Floats) = Sin,
                /// The cosine of `x` radians, which is NaN at the infinities.
                cos(Floats) = Cos,
                /// The tangent of `x` radians, accurate near its poles too, and NaN at the infinities.
                tan(Floats) = Tan,
                /// The hyperbolic tangent.
                tanh(Floats) = Tanh,
                /// The error function.
                erf(Floats) = Erf,
                /// `1 - erf(x)`, accurate far into the tail.
                erfc(Floats) = Erfc,
                /// The chance that a standard normal is below `x`, accurate far into the tail.
                ndtr(Floats) = Ndtr,
                /// The inverse of `ndtr`: infinite at 0 and 1, and NaN outside them.
                ndtri(Floats) = Ndtri,
                /// `1 / (1 + e^-x)`.
                sigmoid(Floats) = Sigmoid,
                /// `log(1 + e^x)`, which does not overflow.
                softplus(Floats) = Softplus,
                /// `x * sigmoid(x)`, and 0 at minus infinity.
                silu(Floats) = Silu,
                /// `x * (1 + erf(x / sqrt(2))) / 2`, and 0 at minus infinity.
                gelu(Floats) = Gelu,
                /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2`, and 0 at minus infinity.
                gelu_tanh(Floats) = GeluTanh,
            }
            others {
                /// Whether the bool `x` is false.
                logical_not(Bools) = Test(flipped),
                /// `x * x`. Integers wrap.
                square(Numbers) = Composed(square),
                /// `x` with every bit flipped. Of a bool, that is its opposite.
                bitwise_not(IntegersAndBools) = Composed(flipped),
                /// Whether `x` is NaN, which no integer is.
                isnan(All) = Test(is_nan),
                /// Whether `x` is an infinity, of either sign.
                isinf(All) = Test(is_infinite),
                /// Whether `x` is neither NaN nor an infinity.
                isfinite(All) = Test(is_finite),
            }
        }
    };
}

/// Gives the functions of two operands to the macro `$then`.
macro_rules! binary_functions {
    ($then:ident) => {
        $then! {
            BinaryOp steps {
                /// `a + b`. Integers wrap.
                add(Numbers) = Add,
                /// `a - b`. Integers wrap.
                subtract(Numbers) = Subtract,
                /// `a * b`. Integers wrap.
                multiply(Numbers) = Multiply,
                /// `a / b`.
                divide(Numbers) = Divide,
                /// `a / b`, rounded towards zero. Integers give 0 where `b` is 0. Floats truncate what `divide` gives,
                /// so 1 and 0.1 give 10, as in PyTorch.
                trunc_divide(Numbers) = TruncDivide,
                /// Python's `a // b`: the exact quotient, rounded down, so 1 and 0.1 give 9. Where `b` is 0, integers
                /// give 0 and floats `a / b`. Elsewhere an infinite `a` gives NaN.
                floor_divide(Numbers) = FloorDivide,
                /// Python's `a % b`: what `floor_divide` leaves, with the sign of `b`. Where `b` is 0, integers give 0
                /// and floats NaN.
                remainder(Numbers) = Remainder,
                /// `a` to the power `b`, with the special cases of C's `pow`.
                pow(Numbers) = Pow,
                /// The angle, from -pi to pi, of the point whose y is `a` and whose x is `b`, with the special cases of
                /// C's `atan2`.
                atan2(Floats) = Atan2,
                /// The smaller of the two, or NaN if either is.
                minimum(All) = Minimum,
                /// The larger of the two, or NaN if either is.
                maximum(All) = Maximum,
                /// `a & b`: the bits that are set in both.
                bitwise_and(IntegersAndBools) = BitwiseAnd,
                /// `a | b`: the bits that are set in either.
                bitwise_or(IntegersAndBools) = BitwiseOr,
                /// `a ^ b`: the bits that are set in just one.
                bitwise_xor(IntegersAndBools) = BitwiseXor,
                /// `a << b`. A count below 0, or of the width or more, gives 0.
                left_shift(Integers) = LeftShift,
                /// `a >> b`, which keeps the sign. A count below 0, or of the width or more, gives 0, or -1 where
                /// `a` is negative.
                right_shift(Integers) = RightShift,
            }
            others {
                /// `a == b`, as bool.
                equal(All) = Compare(CompareOp::Equal),
                /// `a != b`, as bool: the one comparison that is true for NaN.
                not_equal(All) = Compare(CompareOp::NotEqual),
                /// `a < b`, as bool.
                less(All) = Compare(CompareOp::Less),
                /// `a <= b`, as bool.
                less_equal(All) = Compare(CompareOp::LessEqual),
                /// `a > b`, as bool.
                greater(All) = Mirrored(CompareOp::Less),
                /// `a >= b`, as bool.
                greater_equal(All) = Mirrored(CompareOp::LessEqual),
                /// Whether both bools are true.
                logical_and(Bools) = Plain(BinaryOp::Minimum),
                /// Whether either bool is true.
                logical_or(Bools) = Plain(BinaryOp::Maximum),
            }
        }
    };
}

pub(crate) use {binary_functions, unary_functions};

macro_rules! steps {
    (UnaryOp $($table:tt)*) => {
        steps!(@with [] UnaryOp $($table)*);
    };
    (BinaryOp $($table:tt)*) => {
        steps!(@with [
            /// `Divide` of f32, for a `b` that is NaN or from 2^-60 to 2^124, and a quotient below 2^20 in size. One
            /// below 2^-20 need only stay so and keep its sign. It is then rounded to fp8 or i8, and need only
            /// round as the quotient would. That lets a kernel share the reciprocal of `b`.
            Rescale,
        ] BinaryOp $($table)*);
    };
    (
        @with [$($unlisted:tt)*]
        $enum:ident steps { $($(#[$doc:meta])* $name:ident($domain:ident) = $op:ident,)* } others $others:tt
    ) => {
        /// A step gets the dtypes of its row in the table, except that no integer is rounded.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($op,)*
            $($unlisted)*
        }
    };
}

unary_functions!(steps);
binary_functions!(steps);

/// The two that are missing are these with their operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}
