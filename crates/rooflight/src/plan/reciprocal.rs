//! Division by a multiplication and a shift, which is how GPU kernels decode an index.

/// With these, `n / divisor` is `(n * multiplier / 2^bits + n) >> shift` for any `n` below `2^(bits - 1)`.
pub fn reciprocal(divisor: u64, bits: u32) -> (u64, u32) {
    let shift = divisor.next_power_of_two().ilog2();
    let excess = u128::from((1 << shift) - divisor);
    (((excess << bits) / u128::from(divisor)) as u64 + 1, shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_divides_exactly() {
        for bits in [32, 64] {
            let most = (1u64 << (bits - 1)) - 1;
            for divisor in (1..300).chain([65535, 65536, 65537, most / 3, most / 2 + 2, most]) {
                let (multiplier, shift) = reciprocal(divisor, bits);
                assert_eq!(u128::from(multiplier) >> bits, 0);
                let last_multiple = most / divisor * divisor;
                for n in [0, divisor - 1, divisor, last_multiple - 1, last_multiple, most] {
                    let high = ((u128::from(n) * u128::from(multiplier)) >> bits) as u64;
                    assert_eq!((high + n) >> shift, n / divisor, "{n} / {divisor} in {bits} bits");
                }
            }
        }
    }
}
