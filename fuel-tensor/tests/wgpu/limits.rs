//! Work that is past what one binding, one bind group or one grid axis holds.

use fuel_tensor::{DType, IndexOp, Result, Tensor, nn::ops::softmax};

use crate::weakest;

#[test]
#[ignore = "needs a wgpu adapter"]
fn large_grids_reach_their_last_element() -> Result<()> {
    let device = weakest();
    // An odd count takes a thread for each element.
    let ones = (Tensor::from_vec(vec![0u8; 17_000_001], 17_000_001, &device)? + 1.)?;
    assert!(ones.to_vec1::<u8>()? == vec![1; 17_000_001]);
    let sums = Tensor::arange(0i32, 210_000, &device)?.reshape((70_000, 3))?.sum(1)?;
    assert!(sums.to_vec1::<i32>()?.into_iter().eq((0..70_000).map(|row| 9 * row + 3)));
    Ok(())
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn forty_tensors_add_up_under_a_limit_of_eight() -> Result<()> {
    let device = weakest();
    let mut total = Tensor::zeros(5, DType::F32, &device)?;
    for value in 1..=40 {
        total = (total + Tensor::from_vec(vec![value as f32; 5], 5, &device)?)?;
    }
    assert_eq!(total.to_vec1::<f32>()?, [820.; 5]);
    Ok(())
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_table_larger_than_one_binding_is_read_and_written() -> Result<()> {
    let (device, rows, width) = (weakest(), 50_257, 768);
    let values = (0..rows).flat_map(|row| std::iter::repeat_n(row as f32, width));
    let table = Tensor::from_vec(values.collect(), (rows, width), &device)?;
    let ids = Tensor::new([50_256u32, 0, 43_690, 43_691], &device)?;
    let expected = [50_256., 0., 43_690., 43_691.].map(|row: f32| vec![row; width]);
    assert!(table.embedding(&ids)?.to_vec2::<f32>()? == expected);
    assert!(table.i(rows - 1)?.to_vec1::<f32>()? == expected[0]);

    let mut state = vec![0f32; width];
    state[width - 1] = 1.;
    let logits = Tensor::from_vec(state, (1, width), &device)?.matmul(&table.t()?)?;
    assert!(logits.i(0)?.to_vec1::<f32>()?.into_iter().eq((0..rows).map(|row| row as f32)));
    assert_eq!(softmax(&logits, 1)?.argmax(1)?.to_vec1::<u32>()?, [50_256]);

    let tripled = ((&table * 2.)? + &table)?;
    assert_eq!(tripled.i((rows - 1, width - 1))?.to_scalar::<f32>()?, 150_768.);
    Ok(())
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn odd_byte_offsets_are_read_and_computed_on() -> Result<()> {
    let bytes = Tensor::new([1u8, 2, 3, 4, 5, 6, 7], &weakest())?.i(1..6)?;
    assert_eq!(bytes.to_vec1::<u8>()?, [2, 3, 4, 5, 6]);
    let joined = Tensor::cat(&[&bytes, &(&bytes * 2.)?], 0)?;
    assert_eq!(joined.to_vec1::<u8>()?, [2, 3, 4, 5, 6, 4, 6, 8, 10, 12]);
    Ok(())
}
