//! Runs and times a task. The candle peer compiles this file too.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::engine::{self, Device, Tensor, safetensors};
use crate::protocol::{Reply, Request, Task};
use crate::workloads::{self, Forward, Operands};

/// Calls that `Prepare` makes, so that planning, packing and growing of pools are over.
const WARM_UP_CALLS: usize = 2;

/// A task that is ready to be called on one device.
pub struct Runner {
    forward: Forward,
    operands: Operands,
    inputs_file: Vec<u8>,
    device: Device,
}

impl Runner {
    /// Loads the task onto `device` and warms it up.
    pub fn new(task: &Task, device: &Device) -> Result<Self> {
        let mut runner = Self {
            forward: workloads::build(task, device)?,
            operands: safetensors::load(&task.weights, device)?,
            inputs_file: std::fs::read(&task.inputs)?,
            device: device.clone(),
        };
        for _ in 0..WARM_UP_CALLS {
            runner.call()?;
        }
        Ok(runner)
    }

    /// Records and evaluates the workload once, and returns its result and how long that took.
    pub fn call(&mut self) -> Result<(Tensor, Duration)> {
        // New buffers, made before the clock starts: nothing packed for an input can be reused.
        for (name, input) in safetensors::load_buffer(&self.inputs_file, &self.device)? {
            engine::finish(&input)?;
            self.operands.insert(name, input);
        }
        let start = Instant::now();
        let output = (self.forward)(&self.operands)?;
        engine::finish(&output)?;
        Ok((output, start.elapsed()))
    }

    fn time(&mut self, turn: Duration) -> Result<Vec<f64>> {
        // Not counted: it refills the caches after the other peers' turns.
        self.call()?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || start.elapsed() < turn {
            times.push(self.call()?.1.as_secs_f64());
        }
        Ok(times)
    }
}

/// Answers the requests on stdin until it closes.
pub fn serve(device: &Device) -> Result<()> {
    let mut runner = None;
    for line in io::stdin().lines() {
        let answer = answer(serde_json::from_str(&line?)?, &mut runner, device);
        let reply: Reply = answer.map_err(|error| format!("{error:#}"));
        writeln!(io::stdout(), "{}", serde_json::to_string(&reply)?)?;
    }
    Ok(())
}

fn answer(request: Request, runner: &mut Option<Runner>, device: &Device) -> Result<Value> {
    const UNPREPARED: &str = "no task is prepared";
    Ok(match request {
        Request::Prepare(task) => {
            *runner = None;
            *runner = Some(Runner::new(&task, device)?);
            json!(engine::VERSION)
        }
        Request::Save { path } => {
            let (output, _) = runner.as_mut().context(UNPREPARED)?.call()?;
            safetensors::save(&Operands::from([("output".to_owned(), output)]), path)?;
            Value::Null
        }
        Request::Time { seconds } => {
            json!(runner.as_mut().context(UNPREPARED)?.time(Duration::try_from_secs_f64(seconds)?)?)
        }
    })
}
