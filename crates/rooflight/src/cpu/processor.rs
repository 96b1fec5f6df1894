//! The kinds of processor whose memory wants different handling. None of that changes a result.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Processor {
    /// AMD's, up to Zen 4.
    EarlyZen,
    /// AMD's, from Zen 5 on.
    LateZen,
    Other,
}

impl Processor {
    #[inline]
    pub fn here() -> Self {
        static HERE: LazyLock<Processor> = LazyLock::new(|| {
            #[cfg(target_arch = "x86_64")]
            let [vendor, signature] = [std::arch::x86_64::__cpuid(0).ebx, std::arch::x86_64::__cpuid(1).eax];
            #[cfg(not(target_arch = "x86_64"))]
            let [vendor, signature] = [0; 2];
            Processor::from_cpuid(vendor, signature)
        });
        *HERE
    }

    /// `vendor` holds the first four letters of the maker's name.
    fn from_cpuid(vendor: u32, signature: u32) -> Self {
        const ZEN_5: u32 = 0x1a;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        match &vendor.to_le_bytes() {
            b"Auth" if family >= ZEN_5 => Self::LateZen,
            b"Auth" => Self::EarlyZen,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Processor;

    #[test]
    fn chips_are_told_by_maker_and_family() {
        let chip =
            |vendor: &[u8; 4], signature| Processor::from_cpuid(u32::from_le_bytes(*vendor), signature);
        let (milan, turin, sapphire_rapids) = (0x00a0_0f11, 0x00b0_0f21, 0x0008_06f8);
        assert_eq!(chip(b"Auth", milan), Processor::EarlyZen);
        assert_eq!(chip(b"Auth", turin), Processor::LateZen);
        assert_eq!(chip(b"Genu", sapphire_rapids), Processor::Other);
    }
}
