//! Draws the losses.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

use super::run::Losses;

/// Past this many steps, a point is the mean of several, which keeps the file small.
const MAX_POINTS: usize = 500;

const TRAINING: RGBColor = RGBColor(0, 114, 178);
const HELD_OUT: RGBColor = RGBColor(213, 94, 0);

/// Writes an SVG chart.
pub fn write(losses: &Losses, path: &Path) -> Result<()> {
    draw(losses, path).with_context(|| format!("cannot write {}", path.display()))
}

fn draw(losses: &Losses, path: &Path) -> Result<()> {
    let steps = losses.training.len();
    let span = steps.div_ceil(MAX_POINTS).max(1);
    let mean = |(index, run): (usize, &[f32])| {
        ((index * span + run.len()) as u64, run.iter().sum::<f32>() / run.len() as f32)
    };
    let training: Vec<_> = losses.training.chunks(span).enumerate().map(mean).collect();
    let highest = training.iter().chain(&losses.held_out).map(|point| point.1).fold(0.1, f32::max);

    let canvas = SVGBackend::new(path, (800, 480)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .margin(24)
        .x_label_area_size(48)
        .y_label_area_size(60)
        .build_cartesian_2d(0..steps as u64, 0f32..highest * 1.05)?;
    chart
        .configure_mesh()
        .x_desc("step")
        .y_desc("loss (nats per character)")
        .label_style(("sans-serif", 17))
        // With `max_light_lines(0)`, plotters loops for ever on an axis of integers.
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    for (name, points, colour, dot) in
        [("training", &training, TRAINING, 0), ("held-out text", &losses.held_out, HELD_OUT, 3)]
    {
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points.iter().copied(), style).point_size(dot))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(("sans-serif", 17))
        .background_style(WHITE)
        .draw()?;
    Ok(canvas.present()?)
}
