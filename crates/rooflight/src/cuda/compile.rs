//! From a kernel's key to a cubin, through NVRTC and the cache on disk.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use super::cache::Cache;
use super::nvrtc::{Functions, Handle, Nvrtc, check};
use crate::error::{Result, error};

macro_rules! headers {
    ($($name:literal),*) => {
        &[("rooflight.cuh", crate::blocks::CUDA), $(($name, include_str!(concat!("kernels/", $name)))),*]
    };
}

const HEADERS: &[(&str, &str)] = headers!(
    "ahead.cuh",
    "boxes.cuh",
    "bricks.cuh",
    "candidates.cuh",
    "chosen.cuh",
    "cluster.cuh",
    "counting.cuh",
    "expression.cuh",
    "folds.cuh",
    "generators.cuh",
    "grades.cuh",
    "grid.cuh",
    "groups.cuh",
    "layers.cuh",
    "long_vectors.cuh",
    "lookback.cuh",
    "math.cuh",
    "meetings.cuh",
    "memory.cuh",
    "moments.cuh",
    "normaliser.cuh",
    "numbering.cuh",
    "offsets.cuh",
    "panels.cuh",
    "peaked_row.cuh",
    "peaks.cuh",
    "piece_trees.cuh",
    "pieces.cuh",
    "pool.cuh",
    "race.cuh",
    "ranking.cuh",
    "searched_row.cuh",
    "program.cuh",
    "recurrence.cuh",
    "reductions.cuh",
    "rooms.cuh",
    "row_moments.cuh",
    "row_stages.cuh",
    "rows.cuh",
    "running.cuh",
    "scan.cuh",
    "scan_packed.cuh",
    "scan_panels.cuh",
    "scan_pieces.cuh",
    "scan_runs.cuh",
    "scan_turns.cuh",
    "selection.cuh",
    "shifts.cuh",
    "slices.cuh",
    "sorting.cuh",
    "sources.cuh",
    "space.cuh",
    "staging.cuh",
    "statistics.cuh",
    "strips.cuh",
    "tables.cuh",
    "tallies.cuh",
    "tiles.cuh",
    "types.cuh",
    "variates.cuh",
    "walkers.cuh",
    "warp.cuh"
);

/// One variant of a kernel, as text.
pub struct KernelSource {
    pub name: &'static str,
    pub text: &'static str,
    /// The constants of this variant, which the kernel includes as `prelude.cuh`.
    pub prelude: String,
    /// The compute capability to compile for, and the one whose instructions the kernel may use.
    pub capability: u32,
    pub arch: u32,
}

/// Checks that an NVRTC makes cubins for this chip that a driver of this major version can load.
pub fn check_target(capability: u32, driver: i32) -> Result<()> {
    Nvrtc::choose(capability, driver)
}

impl KernelSource {
    pub fn cubin(&self) -> Result<Vec<u8>> {
        let Nvrtc { functions, version } = &*Nvrtc::chosen(self.capability);
        let mut options = vec![
            format!("--gpu-architecture=sm_{}", self.capability),
            format!("-DARCH={}", self.arch),
            "--std=c++17".into(),
            "--device-as-default-execution-space".into(),
            // Left to itself, the compiler would fuse other operations in each variant, and their bits would differ.
            "--fmad=false".into(),
        ];
        // Neither changes the code. One skips declarations that no kernel uses, and the other a cache that ours replaces.
        // Optimising and assembling take nine tenths of the time, but `--Ofast-compile` saves that only by spilling.
        let shortcuts = [((12, 4), "--minimal"), ((12, 9), "--no-cache")];
        options.extend(
            shortcuts.into_iter().filter(|(since, _)| version >= since).map(|(_, option)| option.into()),
        );
        let compiler = format!("{version:?}");
        let texts = HEADERS.iter().map(|(_, text)| *text).chain([self.text, &self.prelude, &compiler]);
        let entry = Cache::user().entry(self.name, texts.chain(options.iter().map(String::as_str)));
        entry.read_or_make(|| self.compile(functions, &options))
    }

    fn compile(&self, nvrtc: &Functions, options: &[String]) -> Result<Vec<u8>> {
        let headers = || HEADERS.iter().copied().chain([("prelude.cuh", &*self.prelude)]);
        let (names, texts) = (Strings::new(headers().map(|h| h.0)), Strings::new(headers().map(|h| h.1)));
        let (main, options) =
            (Strings::new([self.text, self.name]), Strings::new(options.iter().map(String::as_str)));
        let mut program = NvrtcProgram(null_mut(), nvrtc);
        // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC gave for it.
        unsafe {
            let [text, name] = [main.pointers[0], main.pointers[1]];
            check((nvrtc.nvrtcCreateProgram)(
                &mut program.0,
                text,
                name,
                names.count(),
                texts.as_ptr(),
                names.as_ptr(),
            ))?;
            let mut size = 0;
            if let Err(error) =
                check((nvrtc.nvrtcCompileProgram)(program.0, options.count(), options.as_ptr()))
            {
                check((nvrtc.nvrtcGetProgramLogSize)(program.0, &mut size))?;
                let mut log = vec![0u8; size];
                check((nvrtc.nvrtcGetProgramLog)(program.0, log.as_mut_ptr().cast()))?;
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                return Err(error!(Backend, "{error} on {}: {}", self.name, log.trim()));
            }
            check((nvrtc.nvrtcGetCUBINSize)(program.0, &mut size))?;
            let mut cubin = vec![0u8; size];
            check((nvrtc.nvrtcGetCUBIN)(program.0, cubin.as_mut_ptr().cast())).map(|()| cubin)
        }
    }
}

struct NvrtcProgram<'a>(Handle, &'a Functions);

impl Drop for NvrtcProgram<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is ours, or null, which NVRTC refuses.
        unsafe { (self.1.nvrtcDestroyProgram)(&mut self.0) };
    }
}

/// An array of C strings.
struct Strings {
    pointers: Vec<*const std::ffi::c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let owned: Vec<_> =
            texts.into_iter().map(|text| CString::new(text).expect("our sources have no NUL")).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }

    fn count(&self) -> i32 {
        self.pointers.len() as i32
    }

    fn as_ptr(&self) -> *const *const std::ffi::c_char {
        self.pointers.as_ptr()
    }
}
