//! Writes the HLSL that wgpu would give FXC and DXC for the quick suite, and prints the files' names. `scripts/hlsl`
//! compiles them. FXC takes seconds for each, so a kernel has only so many of its variants among them.

use anyhow::Result;
use naga::back::hlsl::ShaderModel;
use rayon::prelude::*;
use rooflight::testing::WgpuShader;
use rooflight_stand_ins::translation::{to_hlsl, validate};
use rooflight_stand_ins::{Adapter, cache_folder, name_by_hash, variants_of};
use rooflight_verify::check::{Depth, Suite};

fn main() -> Result<()> {
    let (folder, filter) = (cache_folder().join("hlsl"), std::env::args().nth(1).unwrap_or_default());
    std::fs::create_dir_all(&folder)?;
    for (compiler, adapter, model, most) in
        [("dxc", Adapter::Modern, ShaderModel::V6_0, 24), ("fxc", Adapter::Plain, ShaderModel::V5_1, 16)]
    {
        let variants = variants_of(adapter, |device| Suite::new(device, Depth::Quick, &filter))?;
        let translate = |shader: rooflight::Result<WgpuShader>| -> Result<_> {
            let WgpuShader { variant, module, layout, .. } = shader?;
            let source = to_hlsl(&module, &validate(&module)?, &layout, model)?;
            let kernel = variant.split(']').next().unwrap_or_default().to_owned();
            Ok((kernel, name_by_hash(&source), format!("// {variant}\n{source}")))
        };
        // In the order of their hashes, a kernel's first variants are a fair sample.
        let mut all = variants.par_bridge().map(translate).collect::<Result<Vec<_>>>()?;
        all.sort();
        for (_, hash, text) in all.chunk_by(|a, b| a.0 == b.0).flat_map(|own| own.iter().take(most)) {
            let name = format!("{hash}.{compiler}.hlsl");
            std::fs::write(folder.join(&name), text)?;
            println!("{name}");
        }
    }
    Ok(())
}
