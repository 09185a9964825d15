//! How tensors print.

use fuel_tensor::{DType, Device, NdArray, Result, Tensor};

use crate::device;

/// What is printed above the line with the shape.
fn body(text: String) -> String {
    text.rsplit_once('\n').unwrap().0.to_owned()
}

fn shown(array: impl NdArray) -> String {
    body(Tensor::new(array, device()).unwrap().to_string())
}

#[test]
fn numbers_share_one_notation_and_width() {
    assert_eq!(shown(2.5f32), "2.5");
    assert_eq!(shown([1f32, -20.]), "[  1., -20.]");
    assert_eq!(shown([0.25f32, 1. / 3.]), "[0.2500, 0.3333]");
    assert_eq!(shown([1e10f32, 1.5]), "[1.0e+10, 1.5e+00]");
    assert_eq!(shown([f32::NAN, f32::NEG_INFINITY, 1.]), "[ nan, -inf,   1.]");
    assert_eq!(shown([i64::MIN, 7]), "[-9223372036854775808,                    7]");
    assert_eq!(shown([true, false]), "[ true, false]");
    assert_eq!(shown([[[1u8, 2]], [[3, 4]]]), "[[[1, 2]],\n\n [[3, 4]]]");
}

#[test]
fn a_precision_sets_the_decimals() -> Result<()> {
    let x = Tensor::new([1f32, 2. / 3.], device())?;
    assert_eq!(body(format!("{x:.2}")), "[1.00, 0.67]");
    Ok(())
}

#[test]
fn a_large_view_shows_its_ends() -> Result<()> {
    let x = Tensor::arange(0u32, 2000, device())?.reshape((1000, 2))?.t()?;
    let rows =
        "[[   0,    2,    4, ..., 1994, 1996, 1998],\n [   1,    3,    5, ..., 1995, 1997, 1999]]";
    assert_eq!(body(x.to_string()), rows);
    Ok(())
}

#[test]
fn debug_gives_the_shape_and_an_error_stands_in_for_values() -> Result<()> {
    let empty = Tensor::zeros((2, 0), DType::BF16, &Device::Cpu)?;
    assert_eq!(empty.to_string(), "[]\nTensor[[2, 0], bf16]");
    let failing = (Tensor::new([1i32], device())? / 0.)?;
    assert!(format!("{failing:?}").starts_with("Tensor[[1], i32"));
    assert!(failing.to_string().starts_with("<error: div: integer division by zero"));
    Ok(())
}
