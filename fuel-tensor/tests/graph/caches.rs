//! A cache of keys and values that is written the textbook way copies and compiles nothing.

use fuel_tensor::{D, Device, IndexOp, Result, Tensor, nn::ops::softmax};

use crate::{kernels, sample, test_device, values};

const HEADS: usize = 2;
const WIDTH: usize = 8;

fn entry(token: usize, device: &Device) -> Result<Tensor> {
    (sample((1, HEADS, 1, WIDTH), device)? + token as f64)?.sin()
}

/// A stored cache of `tokens` entries, each added on its own.
fn grown(tokens: usize, device: &Device) -> Result<Tensor> {
    (1..tokens).try_fold(entry(0, device)?, |cache, token| {
        let cache = Tensor::cat(&[cache, entry(token, device)?], 2)?;
        cache.eval().map(|()| cache)
    })
}

fn at_once(tokens: impl IntoIterator<Item = usize>, device: &Device) -> Result<Vec<f32>> {
    let entries = tokens.into_iter().map(|token| entry(token, device));
    values(&Tensor::cat(&entries.collect::<Result<Vec<_>>>()?, 2)?)
}

#[test]
fn a_token_writes_only_its_own_entry_but_when_the_room_doubles() -> Result<()> {
    let device = test_device();
    let mut cache = grown(4, &device)?;
    let (compiles, mut whole_copies) = (device.counters().compiles, 0);
    for token in 4..300 {
        cache = Tensor::cat(&[cache, entry(token, &device)?], 2)?.contiguous()?;
        whole_copies += kernels(&[&cache])? - 1;
    }
    assert_eq!((whole_copies, device.counters().compiles), (6, compiles));
    assert!(device.counters().live_bytes <= 2 * 300 * HEADS * WIDTH * 4);
    assert_eq!(values(&cache)?, at_once(0..300, &device)?);
    Ok(())
}

#[test]
fn branches_and_rollbacks_do_not_see_each_other() -> Result<()> {
    let device = test_device();
    let trunk = grown(9, &device)?;
    let branch = |from: &Tensor, token| Tensor::cat(&[from, &entry(token, &device)?], 2);
    let (first, second) = (branch(&trunk, 20)?, branch(&trunk, 30)?);
    let rolled_back = branch(&trunk.narrow(2, 0, 7)?, 40)?;
    fuel_tensor::eval(&[&second, &rolled_back, &first])?;
    let longer = branch(&first, 21)?;
    assert_eq!(values(&longer)?, at_once((0..9).chain([20, 21]), &device)?);
    assert_eq!(values(&second)?, at_once((0..9).chain([30]), &device)?);
    assert_eq!(values(&rolled_back)?, at_once((0..7).chain([40]), &device)?);
    assert_eq!(values(&trunk)?, at_once(0..9, &device)?);
    Ok(())
}

#[test]
fn the_room_of_a_branch_is_used_again_once_nothing_can_read_it() -> Result<()> {
    let device = test_device();
    let trunk = grown(9, &device)?;
    let branch = |from: &Tensor, token| Tensor::cat(&[from, &entry(token, &device)?], 2);
    for token in 20..23 {
        drop(branch(&trunk, 10)?);
        let draft = branch(&trunk, token)?;
        assert_eq!(kernels(&[&draft])?, 1, "the trunk is not copied");
        assert_eq!(values(&draft)?, at_once((0..9).chain([token]), &device)?);
    }
    for is_stored in [false, true] {
        let draft = branch(&trunk, 30)?;
        draft.eval()?;
        let longer = branch(&draft, 31)?;
        drop(draft);
        if is_stored {
            longer.eval()?;
        }
        assert_eq!(values(&branch(&trunk, 40)?)?, at_once((0..9).chain([40]), &device)?);
        assert_eq!(values(&longer)?, at_once((0..9).chain([30, 31]), &device)?);
    }
    Ok(())
}

#[test]
fn an_entry_may_be_computed_from_the_cache_that_it_joins() -> Result<()> {
    let mut series = Tensor::new([1i32, 1], &test_device())?;
    for len in 2..20 {
        let next = (series.i(len - 1..)? + series.i(len - 2..len - 1))?;
        series = Tensor::cat(&[series, next], 0)?;
        series.eval()?;
    }
    assert_eq!(series.i(16..)?.to_vec1::<i32>()?, [1597, 2584, 4181, 6765]);
    Ok(())
}

#[test]
fn threads_extend_and_read_one_cache() -> Result<()> {
    let device = test_device();
    for _ in 0..10 {
        let (trunk, expected) = (grown(9, &device)?, at_once(0..10, &device)?);
        let pending = Tensor::cat(&[&trunk, &entry(9, &device)?], 2)?;
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(values(&pending).unwrap(), expected));
                scope.spawn(|| {
                    assert_eq!(values(&trunk).unwrap()[..9 * WIDTH], expected[..9 * WIDTH])
                });
            }
        });
    }
    Ok(())
}

#[test]
fn repeating_heads_for_attention_copies_nothing() -> Result<()> {
    let (device, tokens, repeats) = (test_device(), 11, 3);
    let (cache, queries) =
        (grown(tokens, &device)?, sample((1, HEADS * repeats, 5, WIDTH), &device)?);
    let shape = (1, HEADS * repeats, tokens, WIDTH);
    let by_cat = || Tensor::cat(&vec![&cache; repeats], 2)?.reshape(shape);
    let by_broadcast =
        || cache.unsqueeze(2)?.expand((1, HEADS, repeats, tokens, WIDTH))?.reshape(shape);
    let attend =
        |repeated: Tensor| softmax(&queries.matmul(&repeated.t()?)?, D::Minus1)?.matmul(&repeated);
    let copied = by_broadcast()?;
    copied.eval()?;
    let expected = values(&attend(copied)?)?;
    for repeated in [by_cat(), by_broadcast()] {
        let attended = attend(repeated?)?;
        assert_eq!(kernels(&[&attended])?, 1);
        assert_eq!(values(&attended)?, expected);
    }
    Ok(())
}
