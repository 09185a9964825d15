//! What is recorded for the backward pass, and what that releases.

use fuel_tensor::backprop::with_gradient;
use fuel_tensor::{DType, Result, Tensor, Var, no_grad};

use crate::hooked::{assert_says, private_cpu};
use crate::{CPU, gradient, values};

#[test]
fn no_grad_holds_for_its_own_thread_and_scope() -> Result<()> {
    let x = Var::new(3f32, CPU)?;
    let is_tracked = || x.sqr().unwrap().track_op();
    no_grad(|| {
        no_grad(|| ());
        assert!(!is_tracked() && !x.contiguous().unwrap().track_op());
        assert!(std::thread::scope(|scope| scope.spawn(is_tracked).join().unwrap()));
    });
    assert!(std::panic::catch_unwind(|| no_grad(|| panic!("on purpose"))).is_err());
    assert!(is_tracked());

    let product = x.mul(&no_grad(|| x.sqr())?)?;
    assert_eq!(gradient(&no_grad(|| product.backward())?, &x), [9.]);
    Ok(())
}

#[test]
fn reading_the_loss_first_changes_nothing() -> Result<()> {
    let x = Var::new([1f32, 2.], CPU)?;
    let loss = x.sqr()?.sqr()?.sum_all()?;
    assert_eq!(values(&loss), [17.]);
    let grads = loss.backward()?;
    assert_eq!(gradient(&grads, &x), [4., 32.]);
    assert!(!grads.get(&x).unwrap().track_op());
    Ok(())
}

#[test]
fn a_second_backward_is_an_error_unless_the_graph_was_kept() -> Result<()> {
    let x = Var::new(2f64, CPU)?;
    let (y, line) = (x.powf(4.)?, line!());
    let first = y.backward_with_graph()?;
    let second = first.get(&x).unwrap().backward_with_graph()?;
    let third = second.get(&x).unwrap().backward()?;
    assert_eq!([&first, &second, &third].map(|grads| gradient(grads, &x)), [[32.], [48.], [48.]]);

    assert_eq!(gradient(&y.backward()?, &x), [32.]);
    assert_says(y.backward(), &["released what powf", &format!("backward.rs:{line}")]);
    Ok(())
}

#[test]
fn gradients_of_batches_add_up() -> Result<()> {
    let (x, y) = (Var::new([1f32, 2.], CPU)?, Var::new(3f32, CPU)?);
    let mut total = x.sqr()?.backward_from(&Tensor::new([10f32, 100.], CPU)?)?;
    total.extend(x.mul(&y)?.backward()?)?;
    assert_eq!([gradient(&total, &x), gradient(&total, &y)], [vec![23., 403.], vec![3.]]);
    assert_says(x.backward_from(&y), &["shapes differ"]);
    Ok(())
}

#[test]
fn frozen_weights_cost_no_kernels_and_save_nothing() -> Result<()> {
    const LAYERS: usize = 4;
    const ACTIVATION: usize = 64 * 32 * 4;
    // The bytes that the forward pass saves, and the kernels of the backward pass.
    let cost = |are_frozen: bool| -> Result<(usize, usize)> {
        let device = private_cpu();
        let x = Var::from_vec(vec![1f32; 64 * 32], (64, 32), &device)?;
        let weight = Var::from_vec(vec![0.03f32; 32 * 32], (32, 32), &device)?;
        let weight = if are_frozen { weight.detach() } else { weight.into_inner() };
        let start = device.counters();
        let y = (0..LAYERS).try_fold(x.as_tensor().clone(), |x, _| x.matmul(&weight))?;
        y.eval()?;
        let forward = device.counters();
        y.backward_from(&x)?.eval()?;
        let saved = forward.live_bytes - start.live_bytes - ACTIVATION;
        Ok((saved, device.counters().kernels - forward.kernels))
    };
    assert_eq!(cost(true)?, (0, LAYERS));
    let (saved, kernels) = cost(false)?;
    assert_eq!(saved, (LAYERS - 1) * ACTIVATION);
    assert!(kernels >= 2 * LAYERS, "{kernels}");
    Ok(())
}

#[test]
fn activations_go_with_the_backward_pass_or_with_their_result() -> Result<()> {
    let device = private_cpu();
    let x = Var::from_vec(vec![0.5f32; 1000], 1000, &device)?;
    let forward = || {
        let loss = x.exp()?.tanh()?.sum_all()?;
        loss.eval()?;
        assert_eq!(device.counters().live_bytes, 3 * 4000 + 4);
        Result::<_>::Ok(loss)
    };
    drop(forward()?);
    assert_eq!(device.counters().live_bytes, 4000);

    let loss = forward()?;
    let grads = loss.backward()?;
    grads.eval()?;
    assert_eq!(device.counters().live_bytes, 2 * 4000 + 4);
    Ok(())
}

#[test]
fn a_users_rule_gets_its_inputs_and_output_and_has_a_gradient_itself() -> Result<()> {
    let (x, scale) = (Var::new(0f64, CPU)?, Tensor::new(3f64, CPU)?);
    let opaque = no_grad(|| x.mul(&scale)?.exp())?;
    let y = with_gradient(&opaque, &[&x, &scale], |inputs, y, g| {
        Ok(vec![Some((g * y * &inputs[1])?), None])
    })?;
    let first = (y + x.as_tensor())?.backward_with_graph()?;
    assert_eq!(gradient(&first, &x), [4.]);
    assert_eq!(gradient(&first.get(&x).unwrap().backward()?, &x), [9.]);

    let reversed = with_gradient(&x, &[&x], |_, _, g| Ok(vec![Some(g.neg()?)]))?;
    assert_eq!(gradient(&reversed.exp()?.backward()?, &x), [-1.]);
    Ok(())
}

#[test]
fn a_wrong_rule_is_an_error_and_never_a_zero() -> Result<()> {
    type Rule = fn(&Tensor) -> Result<Vec<Option<Tensor>>>;
    let rules: [(Rule, _); 5] = [
        (|_| Ok(vec![None]), "input 0 has no gradient"),
        (|_| Ok(vec![]), "0 gradients for 1 inputs"),
        (|g| Ok(vec![Some(g.sum_all()?)]), "shapes differ"),
        (|g| Ok(vec![Some(g.to_dtype(DType::F64)?)]), "dtypes differ"),
        (|_| fuel_tensor::bail!("the rule's own error"), "the rule's own error"),
    ];
    let x = Var::new([1f32, 2.], CPU)?;
    for (rule, expected) in rules {
        let y = with_gradient(&x.floor()?, &[&x], move |_, _, g| rule(g))?;
        assert_says(y.backward(), &[expected]);
        assert!(x.sqr()?.track_op());
    }
    Ok(())
}

#[test]
fn slices_add_up_however_they_overlap() -> Result<()> {
    let x = Var::new([[1f32, 2., 3., 4.], [5., 6., 7., 8.]], CPU)?;
    let y = x.sqr()?;
    let slices = [(1, 3, 1), (1, 0, 2), (0, 1, 1), (1, 1, 2), (1, 0, 2)];
    let mut loss = (y.sum_all()? + y.narrow(0, 0, 1)?.narrow(1, 2, 1)?.sum_all()?)?;
    for (axis, start, len) in slices {
        loss = (loss + y.narrow(axis, start, len)?.sum_all()?)?;
    }
    let first = loss.backward_with_graph()?;
    let second = first.get(&x).unwrap().backward()?;
    assert_eq!(gradient(&second, &x), [6., 8., 6., 4., 8., 10., 6., 6.]);
    assert_eq!(gradient(&first, &x), [6., 16., 18., 16., 40., 60., 42., 48.]);
    Ok(())
}

#[test]
fn the_gradient_of_a_loop_over_a_sequence_moves_bytes_in_proportion_to_its_length() -> Result<()> {
    let bytes = |steps: usize| -> Result<u64> {
        let x = Var::ones((steps, 64), DType::F32, CPU)?;
        let (y, mut state) = (x.sqr()?, Tensor::zeros(64, DType::F32, CPU)?);
        for (step, own) in x.unbind(0)?.iter().enumerate() {
            state = (state + y.get(step)? * own)?.tanh()?;
        }
        let plan = state.backward()?.get(&x).unwrap().explain()?;
        Ok(plan.kernels().iter().map(|kernel| kernel.summary.bytes).sum())
    };
    assert!(bytes(400)? < 5 * bytes(100)?);
    Ok(())
}
