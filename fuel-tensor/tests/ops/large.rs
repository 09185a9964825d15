//! Work that is past one grid axis, one binding, one kernel's operands, a view's axes or a 32-bit index.

use fuel_tensor::{
    DType, Error, IndexOp, Result, Tensor,
    nn::{
        attention::{AttentionConfig, scaled_dot_product_attention},
        ops::softmax,
    },
};

use crate::{device, fused_and_unfused};

#[test]
fn large_grids_reach_their_last_element() -> Result<()> {
    fused_and_unfused(|| {
        // An odd count takes a thread for each element.
        let ones = (Tensor::from_vec(vec![0u8; 17_000_001], 17_000_001, device())? + 1.)?;
        assert!(ones.to_vec1::<u8>()? == vec![1; 17_000_001]);
        let sums = Tensor::arange(0i32, 210_000, device())?.reshape((70_000, 3))?.sum(1)?;
        assert!(sums.to_vec1::<i32>()?.into_iter().eq((0..70_000).map(|row| 9 * row + 3)));
        let shuffled: Vec<f32> = (0..50_257u32).map(|at| (at * 1009 % 50_257) as f32).collect();
        let order = Tensor::new(&shuffled[..], device())?.arg_sort(0, false)?.to_vec1::<u32>()?;
        assert!(order.into_iter().map(|at| shuffled[at as usize] as u32).eq(0..50_257));
        Ok(())
    })
}

#[test]
fn forty_strided_tensors_add_up() -> Result<()> {
    fused_and_unfused(|| {
        let term = |value: u32| Tensor::from_vec(vec![value; 64], [2; 6], device());
        let mut total = term(0)?;
        for value in 1..=40 {
            total = (total + term(value)?.permute([5, 4, 3, 2, 1, 0])?)?;
        }
        assert_eq!(total.flatten_all()?.to_vec1::<u32>()?, [820; 64]);
        Ok(())
    })
}

#[test]
fn a_table_larger_than_one_binding_is_read_and_written() -> Result<()> {
    let (rows, width) = (50_257, 768);
    let values: Vec<_> = (0..rows).map(|row| vec![row as f32; width]).collect();
    let table = Tensor::from_vec(values.concat(), (rows, width), device())?;
    fused_and_unfused(|| {
        let ids = Tensor::new([50_256u32, 0, 43_690, 43_691], device())?;
        let expected = [50_256., 0., 43_690., 43_691.].map(|row: f32| vec![row; width]);
        assert!(table.embedding(&ids)?.to_vec2::<f32>()? == expected);
        assert!(table.i(rows - 1)?.to_vec1::<f32>()? == expected[0]);
        Ok(())
    })?;
    let mut state = vec![0f32; width];
    state[width - 1] = 1.;
    let logits = Tensor::from_vec(state, (1, width), device())?.matmul(&table.t()?)?;
    assert!(logits.i(0)?.to_vec1::<f32>()?.into_iter().eq((0..rows).map(|row| row as f32)));
    assert_eq!(softmax(&logits, 1)?.argmax(1)?.to_vec1::<u32>()?, [50_256]);
    let tripled = ((&table * 2.)? + &table)?;
    assert_eq!(tripled.i((rows - 1, width - 1))?.to_scalar::<f32>()?, 150_768.);
    Ok(())
}

#[test]
fn masked_attention_reads_a_cache_larger_than_one_binding() -> Result<()> {
    let (keys, width) = (1100, 32);
    let mut cache = vec![0f32; 1 << 25 | 1024];
    cache[(keys - 1) * width..][..width].fill(3.);
    let cache = Tensor::from_vec(cache, ((), width), device())?.narrow(0, 0, keys)?;
    let mut mask = vec![f32::NEG_INFINITY; keys];
    [mask[0], mask[keys - 1]] = [0.; 2];
    let mask = Tensor::from_vec(mask, keys, device())?;
    let query = Tensor::from_vec(vec![0f32; width], (1, width), device())?;
    let config = AttentionConfig { mask: Some(&mask), ..Default::default() };
    let mixed = scaled_dot_product_attention(&query, &cache, &cache, config)?;
    assert_eq!(mixed.to_vec2::<f32>()?, [vec![1.5; width]]);
    Ok(())
}

#[test]
fn a_row_past_32_bit_indices_is_right_or_names_the_limit() -> Result<()> {
    let (rows, width) = (65_537, 32_768);
    // The untouched zeros take no memory.
    let mut bytes = vec![0u8; rows * width];
    bytes[(rows - 1) * width..].fill(7);
    let last = Tensor::from_vec(bytes, (rows, width), device()).and_then(|table| {
        table
            .embedding(&Tensor::new([rows as u32 - 1], device())?)?
            .to_dtype(DType::U32)?
            .sum_all()?
            .to_scalar::<u32>()
    });
    match last {
        Ok(sum) => assert_eq!(sum as usize, 7 * width),
        Err(error) => {
            let (text, cause) = (error.to_string(), error.root_cause());
            let is_memory = matches!(cause, Error::OutOfMemory { .. });
            assert!(
                device().is_gpu() && (is_memory || text.contains("fewer than 2147483648")),
                "{text}"
            );
        }
    }
    Ok(())
}

#[test]
fn repeating_needs_no_spare_axes() -> Result<()> {
    let x = Tensor::arange(0u32, 512, device())?;
    let tiled = x.reshape([2; 9])?.repeat([2; 9])?.flatten_all()?.to_vec1::<u32>()?;
    let source = |at: u32| (0..9).map(|axis| (at >> (2 * axis) & 1) << axis).sum::<u32>();
    assert!(tiled.into_iter().eq((0..1 << 18).map(source)));
    let widest = x.narrow(0, 0, 4)?.reshape([&[1; 14][..], &[2, 2]].concat())?;
    let doubled = widest.repeat_interleave(2, 14)?.flatten_all()?;
    assert_eq!(doubled.to_vec1::<u32>()?, [0, 1, 0, 1, 2, 3, 2, 3]);
    Ok(())
}
