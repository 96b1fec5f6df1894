//! From a variant of a shader to a pipeline of wgpu's.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::scopes::scoped;
use crate::error::{ErrorKind, Result};
use crate::wgsl::variant::Key;

pub struct Pipeline {
    /// No other has it.
    pub number: usize,
    pub compiled: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

pub fn layout_entries(key: &Key) -> Vec<wgpu::BindGroupLayoutEntry> {
    let storage =
        key.bindings.iter().map(|own| wgpu::BufferBindingType::Storage { read_only: !own.writable });
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
        count: None,
    };
    (0..).zip([wgpu::BufferBindingType::Uniform].into_iter().chain(storage)).map(entry).collect()
}

impl Pipeline {
    pub fn new(device: &wgpu::Device, key: &Key, module: naga::Module) -> Result<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (label, entries) = (Some(key.shaders[0]), layout_entries(key));
        let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
        let built = scoped(device, || {
            let layout = device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            // SAFETY: the shaders clamp their loads to the binding and store only within a valid plan, every loop
            // has a bound, and nothing is divided by 0.
            let module = unsafe {
                let unchecked = wgpu::ShaderRuntimeChecks::unchecked();
                device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, unchecked)
            };
            let compiled = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts: &[Some(&layout)],
                    immediate_size: 0,
                })),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            Self { number: COUNT.fetch_add(1, Ordering::Relaxed), compiled, layout }
        });
        built.map_err(|error| if error.kind() == ErrorKind::Backend { key.refused(error) } else { error })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_has_the_words_of_whoever_refused() {
        let Ok(adapter) = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))
        else {
            return;
        };
        let (device, _) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
        let key = Key { shaders: ["map"].into_iter().collect(), ..Key::default() };
        let module = naga::front::wgsl::parse_str("@compute @workgroup_size(4096) fn main() {}").unwrap();
        let error = Pipeline::new(&device, &key, module).err().unwrap().to_string();
        assert!(
            ["shader map", "ROOFLIGHT_DUMP_SHADERS", "[4096, 1, 1]"]
                .iter()
                .all(|words| error.contains(words)),
            "{error}"
        );
    }
}
