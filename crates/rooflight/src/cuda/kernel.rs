//! Kernel variants: a typed key becomes a prelude of constants, and each variant is loaded once.

use std::ffi::CString;
use std::fmt::Write;
use std::hash::Hash;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, RwLock};

use super::sys;
use arrayvec::ArrayVec;
use foldhash::HashMap;

use super::Cuda;
use super::access::Access;
use super::compile::KernelSource;
use super::driver::{Gpu, cu, cu_get};
use super::params::{Packed, Param, assertions};
use super::prelude::{Constant, declare_enum, define};
use super::tuning::{
    Chip, MAX_CLUSTER, MAX_THREADS, SECTOR_BYTES, STATE_BYTES, THREADS, Team, VECTOR_BYTES, WARP,
    WINDOW_TILE_BYTES,
};
use crate::error::{Result, ensure};
use crate::plan::{Distribution, OUT, X};

/// All that tells one variant of a kernel from another.
pub trait Key: Clone + Eq + Hash + 'static {
    const NAME: &str;
    const TEXT: &str;
    fn declare(&self, prelude: &mut String);
    fn variants() -> &'static Variants<Self>;
}

/// Declares the key of the kernel in `kernels/<name>.cu`. Each field becomes a [`Constant`] there, and so does each
/// `NAME = value` after the struct.
macro_rules! kernel {
    (
        $name:literal,
        struct $key:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }
        $(, $constant:ident = $value:expr)* $(,)?
    ) => {
        #[derive(Clone, PartialEq, Eq, Hash)]
        struct $key {
            $($(#[$doc])* $field: $type,)*
        }

        impl $crate::cuda::kernel::Key for $key {
            const NAME: &str = $name;
            const TEXT: &str = include_str!(concat!("kernels/", $name, ".cu"));

            fn declare(&self, prelude: &mut String) {
                $($crate::cuda::prelude::Constant::declare(&$value, stringify!($constant), prelude);)*
                $($crate::cuda::prelude::Constant::declare(&self.$field, stringify!($field), prelude);)*
            }

            fn variants() -> &'static $crate::cuda::kernel::Variants<Self> {
                static VARIANTS: $crate::cuda::kernel::Variants<$key> = std::sync::LazyLock::new(Default::default);
                &VARIANTS
            }
        }
    };
}

pub(super) use kernel;

/// The variants of one kernel that have been asked for, by target and key.
pub type Variants<K> = LazyLock<RwLock<HashMap<CompileTarget, HashMap<K, Arc<Variant>>>>>;

/// A GPU, unless the device only compiles, and what is assumed of it.
pub type CompileTarget = (Option<u32>, Chip);

#[derive(Default)]
pub struct Variant {
    function: OnceLock<LoadedKernel>,
    /// Threads that want one variant wait for one compile, while other variants compile beside it.
    loading: Mutex<()>,
}

#[derive(Clone, Copy)]
pub struct LoadedKernel(sys::CUfunction);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for LoadedKernel {}
// SAFETY: as for `Send`.
unsafe impl Sync for LoadedKernel {}

pub struct Launch {
    function: LoadedKernel,
    grid: Grid,
    /// The kernel's parameters.
    pub words: Vec<u64>,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub blocks: usize,
    pub threads: [usize; 2],
    /// Blocks per cluster, if they form clusters.
    pub cluster: Option<usize>,
    /// Of each block, beyond what the kernel declares. A variant has some in all its launches or in none.
    pub shared_bytes: usize,
}

impl Grid {
    pub fn of(blocks: usize) -> Self {
        Self { blocks, threads: [THREADS, 1], cluster: None, shared_bytes: 0 }
    }

    /// Refuses a launch past the hardware's limit.
    pub fn check(self) -> Result<Self> {
        let (blocks, limit) = (self.blocks, i32::MAX as usize);
        ensure!(
            blocks <= limit,
            Unsupported,
            "the call needs {blocks} CUDA blocks, past the limit of {limit}; split it"
        );
        Ok(self)
    }
}

impl Cuda {
    /// Queues a kernel, after compiling it if this is its first use. `wide` is its constant of that name.
    ///
    /// # Safety
    /// The grid and the parameters' values are what the kernel expects, for a valid plan. The key fixes which
    /// fields there are.
    pub(super) unsafe fn launch<K: Key>(
        &self,
        key: &K,
        grid: Grid,
        wide: bool,
        params: impl Param,
    ) -> Result<()> {
        let function = self.prepare(key, grid, wide, &params)?;
        let mut packed = Packed::new(wide);
        params.write(&mut packed);
        // SAFETY: the caller's condition.
        unsafe { self.queue(function, grid, &packed.words) }
    }

    /// What [`launch`](Self::launch) would queue, to be queued any number of times.
    pub(super) fn record<K: Key>(
        &self,
        key: &K,
        grid: Grid,
        wide: bool,
        params: impl Param,
    ) -> Result<Launch> {
        let mut packed = Packed::new(wide);
        params.write(&mut packed);
        Ok(Launch { function: self.prepare(key, grid, wide, &params)?, grid, words: packed.words.to_vec() })
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(super) unsafe fn launch_again(&self, launch: &Launch) -> Result<()> {
        // SAFETY: the caller's condition.
        unsafe { self.queue(launch.function, launch.grid, &launch.words) }
    }

    pub(super) fn target(&self) -> CompileTarget {
        (self.stream.map(|_| self.ordinal), self.chip)
    }

    /// Finds out all that can be known of whether [`launch`](Self::launch) would fail.
    pub(super) fn prepare<K: Key>(
        &self,
        key: &K,
        grid: Grid,
        wide: bool,
        params: &impl Param,
    ) -> Result<LoadedKernel> {
        grid.check()?;
        self.function(key, grid.shared_bytes > 0, &|| assertions(wide, params))
    }

    unsafe fn queue(&self, function: LoadedKernel, grid: Grid, words: &[u64]) -> Result<()> {
        let Grid { blocks, threads, cluster, shared_bytes } = grid;
        let Some(stream) = self.stream else { return Ok(()) };
        let attributes = attributes(cluster, self.chip.arch >= 90 && stream.gpu.captures_early_starts);
        // SAFETY: the caller's condition. The driver copies the parameters, and only reads the attributes.
        stream.gpu.enter(|| unsafe {
            let config = sys::CUlaunchConfig {
                gridDimX: blocks as u32,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: threads[0] as u32,
                blockDimY: threads[1] as u32,
                blockDimZ: 1,
                sharedMemBytes: shared_bytes as u32,
                hStream: stream.handle,
                attrs: attributes.as_ptr().cast_mut(),
                numAttrs: attributes.len() as u32,
            };
            let mut argument = words.as_ptr().cast_mut().cast();
            cu!(cuLaunchKernelEx(&config, function.0, &mut argument, null_mut()))
        })
    }

    fn function<K: Key>(
        &self,
        key: &K,
        shares_more: bool,
        assertions: &dyn Fn() -> String,
    ) -> Result<LoadedKernel> {
        let target = self.target();
        let variants = K::variants().read().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = variants.get(&target).and_then(|known| known.get(key)?.function.get()) {
            return Ok(*function);
        }
        drop(variants);

        let mut variants = K::variants().write().unwrap_or_else(PoisonError::into_inner);
        let variant = variants.entry(target).or_default().entry(key.clone()).or_default().clone();
        drop(variants);
        let _loading = variant.loading.lock();
        if let Some(function) = variant.function.get() {
            return Ok(*function);
        }
        #[cfg(feature = "testing")]
        crate::probes::count_compile();
        let cubin = source(self.chip, key, &assertions()).cubin()?;
        let function = match self.stream {
            Some(stream) => load(stream.gpu, &cubin, K::NAME, shares_more)?,
            None => LoadedKernel(null_mut()),
        };
        Ok(*variant.function.get_or_init(|| function))
    }
}

fn attributes(cluster: Option<usize>, starts_early: bool) -> ArrayVec<sys::CUlaunchAttribute, 2> {
    use sys::CUlaunchAttributeID as Id;
    // SAFETY: zero is a valid attribute.
    let blank = |id| sys::CUlaunchAttribute { id, ..unsafe { std::mem::zeroed() } };
    let mut attributes = ArrayVec::new();
    if let Some(blocks) = cluster {
        let mut size = blank(Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        (size.value.clusterDim.x, size.value.clusterDim.y, size.value.clusterDim.z) = (blocks as u32, 1, 1);
        attributes.push(size);
    }
    if starts_early {
        let mut early = blank(Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
        early.value.programmaticStreamSerializationAllowed = 1;
        attributes.push(early);
    }
    attributes
}

fn source<K: Key>(chip: Chip, key: &K, assertions: &str) -> KernelSource {
    let mut prelude = shared_prelude(K::NAME, assertions);
    key.declare(&mut prelude);
    KernelSource { name: K::NAME, text: K::TEXT, prelude, capability: chip.capability, arch: chip.arch }
}

/// What every kernel is told, whatever its key.
fn shared_prelude(name: &str, assertions: &str) -> String {
    let mut prelude = String::from("#pragma once\n#include \"types.cuh\"\n");
    define("kernel_name", format_args!("rooflight_{name}"), &mut prelude);
    assertions.declare("assert_params", &mut prelude);
    let _ = writeln!(prelude, "static_assert(rooflight::WARP == {WARP});");
    Access::declare_type(&mut prelude);
    Team::declare_type(&mut prelude);
    declare_enum("Distribution", &Distribution::ALL.map(Distribution::name), &mut prelude);
    for (name, value) in [
        ("out", OUT),
        ("x", X),
        ("threads", THREADS),
        ("max_threads", MAX_THREADS),
        ("max_cluster", MAX_CLUSTER),
        ("vector_bytes", VECTOR_BYTES),
        ("state_bytes", STATE_BYTES),
        ("sector_bytes", SECTOR_BYTES),
        ("window_tile_bytes", WINDOW_TILE_BYTES),
    ] {
        value.declare(name, &mut prelude);
    }
    prelude
}

/// Modules stay loaded for good, since a captured graph may use them at any time.
fn load(gpu: &Gpu, cubin: &[u8], name: &str, shares_more: bool) -> Result<LoadedKernel> {
    use sys::CUfunction_attribute as Attribute;
    let name = CString::new(format!("rooflight_{name}")).expect("a kernel's name has no NUL");
    // SAFETY: the cubin is NVRTC's, whole, and for this chip.
    gpu.enter(|| unsafe {
        let module = cu_get!(cuModuleLoadData(cubin.as_ptr().cast()))?;
        let function = cu_get!(cuModuleGetFunction(module, name.as_ptr()))?;
        if gpu.chip.max_cluster() > Chip::PORTABLE_CLUSTER {
            let large_clusters = Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
            cu!(cuFuncSetAttribute(function, large_clusters, 1))?;
        }
        if shares_more {
            let declared =
                cu_get!(cuFuncGetAttribute(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))?;
            let more = gpu.chip.shared_bytes() as i32 - declared;
            cu!(cuFuncSetAttribute(
                function,
                Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                more
            ))?;
        }
        Ok(LoadedKernel(function))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::compile::check_target;
    use crate::cuda::params::fields;

    /// Why a kernel whose `Params` have these members does not compile for the host's `params`.
    fn refusal(members: &str, params: impl Param) -> Option<String> {
        let mut prelude = shared_prelude("pairs", &assertions(false, &params));
        false.declare("wide", &mut prelude);
        1usize.declare("vector", &mut prelude);
        let text =
            format!("#include \"space.cuh\"\nstruct Params {{ {members} }};\nKERNEL(THREADS) {{}}").leak();
        let source = KernelSource { name: "pairs", text, prelude, capability: 90, arch: 90 };
        source.cubin().err().map(|error| error.to_string())
    }

    #[test]
    fn a_kernel_compiles_only_if_each_field_lies_where_the_host_wrote_it() {
        if let Err(error) = check_target(90, i32::MAX) {
            let required = std::env::var("ROOFLIGHT_REQUIRE").unwrap_or_default();
            assert!(!required.contains("nvrtc"), "{error}");
            return eprintln!("skipped: {error}");
        }
        let pair = || fields! { low: 1u64, high: 2u64 };
        let host = fields! { first: 0u64, second: 0u64, pairs: [pair(), pair()] };
        assert_eq!(refusal("u64 first, second; struct { u64 low, high; } pairs[2];", &host), None);
        for (members, blamed) in [
            ("u64 second, first; struct { u64 low, high; } pairs[2];", "writes second as"),
            ("u64 first, second; struct { u64 high, low; } pairs[2];", "writes pairs[1].low as"),
            ("u64 first; u32 second; struct { u64 low, high; } pairs[2];", "writes second as"),
            ("u64 first, other; struct { u64 low, high; } pairs[2];", "no member \"second\""),
            ("u64 first, second; struct { u64 low, high; } pairs[3];", "the host has other Params"),
        ] {
            let refusal = refusal(members, &host).expect(members);
            assert!(refusal.contains(blamed), "{members}: {refusal}");
        }
    }
}
