//! From a thread's sums, by their row and column, to the body.

use crate::{
    access::{Lanes, Walk},
    arguments::{Arguments, Divisor, Word},
    body::Body,
    code::{Value, Variable},
    plan::Job,
};

/// A body with a run for each row of a batch of results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue {
    body: Body,
    /// The rows of one result.
    pub m: Word,
    images: Option<Images>,
}

/// A convolution's columns are the pixels of all its images, and a run is those of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Images {
    pixels: Divisor,
    columns: Word,
    runs: Word,
}

impl Epilogue {
    pub fn new(arguments: &mut Arguments, job: &Job<'_>, m: usize, run_len: usize) -> Self {
        Self {
            body: arguments.body(job, Walk::widest(run_len)),
            m: arguments.word(m),
            images: None,
        }
    }

    /// For images of `pixels` columns and `runs` runs each.
    pub fn of_images(self, arguments: &mut Arguments, [pixels, columns, runs]: [usize; 3]) -> Self {
        let [columns, runs] = [columns, runs].map(|size| arguments.word(size));
        Self { images: Some(Images { pixels: arguments.divisor(pixels), columns, runs }), ..self }
    }

    /// Finishes the `sums` that are in `row` of the result that starts at `first_run`, if they
    /// exist. `column` says where each four of them start.
    pub fn finish<'c>(
        &'c self,
        [first_run, row]: [Value<'c>; 2],
        sums: &[Variable<'c>],
        column: impl FnOnce(Value<'c>) -> Value<'c>,
    ) {
        let (code, body) = (row.code, &self.body);
        code.when(row.below(self.m), || {
            let run = self.images.is_none().then(|| body.run(first_run + row));
            Variable::take_turns(sums, 4, |turn, quad| {
                let first_column = column(turn);
                Variable::take_turns(quad, body.lanes as usize, |lane, heads| {
                    let column = first_column + lane;
                    let heads: Lanes<'_> = heads.iter().map(|head| head.get()).collect();
                    let end = self.images.map_or(body.run_len, |images| images.columns);
                    code.when(column.below(end), || {
                        if let Some(run) = &run {
                            run.finish(column, &heads);
                        } else if let Some(Images { pixels, runs, .. }) = self.images {
                            let (image, pixel) = pixels.divide(column);
                            body.run(image * runs + first_run + row).finish(pixel, &heads);
                        }
                    });
                });
            });
        });
    }
}
