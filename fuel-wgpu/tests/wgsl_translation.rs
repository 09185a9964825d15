//! The programs that other tests have left in `FUEL_WGSL_DIR`, as Metal and DirectX 12 take them.

use std::{
    collections::BTreeSet,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use naga::{
    back::{hlsl, msl},
    valid::{Capabilities, ValidationFlags, Validator},
};
use rayon::prelude::*;

fn translate(path: &Path) -> Result<(), Box<dyn Error>> {
    let source = fs::read_to_string(path)?;
    let module = naga::front::wgsl::parse_str(&source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    // Off Vulkan the backend refuses `F64` before it writes a program.
    if source.starts_with("enable wgpu_f64") {
        return Ok(());
    }

    // Without Microsoft's newer compiler, DirectX 12 has the older model and no subgroups.
    let shader_model =
        if source.contains("subgroup") { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
    let options = hlsl::Options { shader_model, ..Default::default() };
    let reflection = hlsl::Writer::new(&mut String::new(), &options, &Default::default())
        .write(&module, &info, None)?;
    reflection.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;

    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let (_, translation) = msl::write_string(&module, &info, &options, &Default::default())?;
    translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    Ok(())
}

#[test]
#[ignore = "needs the programs of a conformance run in FUEL_WGSL_DIR"]
fn every_program_translates_to_msl_and_hlsl() {
    let folder = std::env::var_os("FUEL_WGSL_DIR").expect("FUEL_WGSL_DIR is set");
    let paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let algorithm = |path: &PathBuf| {
        path.file_stem().unwrap().to_str().unwrap().split('-').next().unwrap().to_owned()
    };
    // What users wrote need not even parse.
    let paths: Vec<_> = paths.into_iter().filter(|path| algorithm(path) != "user_op").collect();
    paths.par_iter().for_each(|path| {
        translate(path).unwrap_or_else(|error| panic!("{}: {error:?}", path.display()));
    });
    let algorithms: BTreeSet<_> = paths.iter().map(algorithm).collect();
    println!("{} programs of {algorithms:?}", paths.len());
    assert_eq!(algorithms.len(), 9, "an algorithm is missing");
}
