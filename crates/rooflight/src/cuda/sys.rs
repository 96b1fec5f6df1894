//! The part of CUDA 12.0's driver interface that the back end uses, under its names in C. Later drivers keep it.
//!
//! The tests compare it with cudarc's bindings. Depending on those would let a toolkit on the path break the build.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_void};

use super::library::functions;

pub const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

pub type CUresult = u32;
pub const CUDA_SUCCESS: CUresult = 0;
pub const CUDA_ERROR_OUT_OF_MEMORY: CUresult = 2;

pub type CUdevice = i32;
pub type CUdeviceptr = u64;

macro_rules! handles {
    ($($name:ident => $opaque:ident),*) => {$(
        #[repr(C)]
        pub struct $opaque([u8; 0]);
        pub type $name = *mut $opaque;
    )*};
}

handles!(
    CUcontext => CUctx_st, CUevent => CUevent_st, CUfunction => CUfunc_st, CUgraph => CUgraph_st,
    CUgraphExec => CUgraphExec_st, CUmemoryPool => CUmemPoolHandle_st, CUmodule => CUmod_st,
    CUstream => CUstream_st, CUuserObject => CUuserObject_st
);

macro_rules! enums {
    ($($name:ident { $($variant:ident = $value:literal),* $(,)? })*) => {
        $(
            #[allow(dead_code)]
            #[derive(Clone, Copy, PartialEq)]
            #[repr(u32)]
            pub enum $name {
                $($variant = $value),*
            }
        )*

        #[test]
        fn constants_are_as_in_the_header() {
            $($(assert_eq!($name::$variant as u32, cudarc::driver::sys::$name::$variant as u32);)*)*
        }
    };
}

// The driver writes a capture's mode and status, so those two are complete.
enums! {
    CUdevice_attribute {
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    }
    CUfunction_attribute {
        CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
    }
    CUlaunchAttributeID {
        CU_LAUNCH_ATTRIBUTE_IGNORE = 0,
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    }
    CUmemAllocationType { CU_MEM_ALLOCATION_TYPE_PINNED = 1 }
    CUmemLocationType { CU_MEM_LOCATION_TYPE_DEVICE = 1 }
    CUmemPool_attribute { CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4 }
    CUstream_flags { CU_STREAM_DEFAULT = 0, CU_STREAM_NON_BLOCKING = 1 }
    CUstreamCaptureMode {
        CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
        CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    }
    CUstreamCaptureStatus {
        CU_STREAM_CAPTURE_STATUS_NONE = 0,
        CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
        CU_STREAM_CAPTURE_STATUS_INVALIDATED = 2,
    }
    CUuserObject_flags { CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1 }
    CUuserObjectRetain_flags { CU_GRAPH_USER_OBJECT_MOVE = 1 }
}

#[repr(C)]
pub struct CUlaunchConfig {
    pub gridDimX: u32,
    pub gridDimY: u32,
    pub gridDimZ: u32,
    pub blockDimX: u32,
    pub blockDimY: u32,
    pub blockDimZ: u32,
    pub sharedMemBytes: u32,
    pub hStream: CUstream,
    pub attrs: *mut CUlaunchAttribute,
    pub numAttrs: u32,
}

#[repr(C)]
pub struct CUlaunchAttribute {
    pub id: CUlaunchAttributeID,
    pub pad: [u8; 4],
    pub value: CUlaunchAttributeValue,
}

#[repr(C, align(8))]
pub union CUlaunchAttributeValue {
    pub pad: [u8; 64],
    pub clusterDim: ClusterDim,
    pub programmaticStreamSerializationAllowed: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ClusterDim {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

#[repr(C)]
pub struct CUmemPoolProps {
    pub allocType: CUmemAllocationType,
    pub handleTypes: u32,
    pub location: CUmemLocation,
    pub win32SecurityAttributes: *mut c_void,
    pub reserved: [u8; 64],
}

#[repr(C)]
pub struct CUmemLocation {
    pub type_: CUmemLocationType,
    pub id: CUdevice,
}

functions! {
    Functions -> CUresult {
        cuInit(u32);
        cuDriverGetVersion(*mut i32);
        cuGetErrorString(CUresult, *mut *const c_char);
        cuGetProcAddress_v2(*const c_char, *mut *mut c_void, i32, u64, *mut u32);

        cuDeviceGet(*mut CUdevice, i32);
        cuDeviceGetAttribute(*mut i32, CUdevice_attribute, CUdevice);
        cuDeviceGetCount(*mut i32);
        cuDeviceGetName(*mut c_char, i32, CUdevice);
        cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
        cuDeviceTotalMem_v2(*mut usize, CUdevice);

        cuCtxGetCurrent(*mut CUcontext);
        cuCtxPopCurrent_v2(*mut CUcontext);
        cuCtxPushCurrent_v2(CUcontext);
        cuCtxSynchronize();

        cuMemAllocFromPoolAsync(*mut CUdeviceptr, usize, CUmemoryPool, CUstream);
        cuMemFreeAsync(CUdeviceptr, CUstream);
        cuMemGetInfo_v2(*mut usize, *mut usize);
        cuMemPoolCreate(*mut CUmemoryPool, *const CUmemPoolProps);
        cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, *mut c_void);
        cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);

        cuModuleLoadData(*mut CUmodule, *const c_void);
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
        cuFuncGetAttribute(*mut i32, CUfunction_attribute, CUfunction);
        cuFuncSetAttribute(CUfunction, CUfunction_attribute, i32);
        cuLaunchKernelEx(*const CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void);

        cuStreamCreate(*mut CUstream, u32);
        cuStreamSynchronize(CUstream);
        cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode);
        cuStreamEndCapture(CUstream, *mut CUgraph);
        cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);

        cuGraphDestroy(CUgraph);
        cuGraphExecDestroy(CUgraphExec);
        cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64);
        cuGraphLaunch(CUgraphExec, CUstream);
        cuGraphRetainUserObject(CUgraph, CUuserObject, u32, u32);
        cuUserObjectCreate(*mut CUuserObject, *mut c_void, Option<unsafe extern "C" fn(*mut c_void)>, u32, u32);
        cuUserObjectRelease(CUuserObject, u32);

        cuEventCreate(*mut CUevent, u32);
        cuEventDestroy_v2(CUevent);
        cuEventRecord(CUevent, CUstream);
    }
}

#[cfg(test)]
mod tests {
    use std::alloc::Layout;
    use std::mem::offset_of;

    use cudarc::driver::sys as header;

    use super::*;

    #[test]
    fn structs_are_laid_out_as_in_the_header() {
        macro_rules! compare {
            ($name:ident: $($($field:ident).+),*) => {
                assert_eq!(Layout::new::<$name>(), Layout::new::<header::$name>());
                $(assert_eq!(offset_of!($name, $($field).+), offset_of!(header::$name, $($field).+));)*
            };
        }
        compare!(CUlaunchConfig: gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes);
        compare!(CUlaunchConfig: hStream, attrs, numAttrs);
        compare!(CUlaunchAttribute: id, value.clusterDim.x, value.clusterDim.y, value.clusterDim.z);
        compare!(CUlaunchAttribute: value.programmaticStreamSerializationAllowed);
        compare!(CUmemPoolProps: allocType, handleTypes, location.type_, location.id, win32SecurityAttributes);
        assert_eq!(CUDA_ERROR_OUT_OF_MEMORY, header::CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32);
    }
}
