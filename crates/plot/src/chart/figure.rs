//! The layout of a plot, and its drawing on any backend.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;
use super::summary::{Sample, Summary};
use super::{PlotOptions, font};
use crate::{Curve, Error, Result};

/// Plotters rounds places to whole units, so a pixel is several of them.
pub(super) const UNIT: i32 = 4;
const WIDTH: i32 = 800 * UNIT;
/// Of the axes with their labels. The title above and the legend below add to it.
const HEIGHT: i32 = 450 * UNIT;
const MARGIN: i32 = 16 * UNIT;
const TITLE_SIZE: i32 = 17 * UNIT;
const TEXT_SIZE: i32 = 13 * UNIT;
const LINE_HEIGHT: i32 = 19 * UNIT;
const SWATCH: i32 = 36 * UNIT;
const LEGEND_LEFT: i32 = 2 * MARGIN;
const LEGEND_TEXT_LEFT: i32 = LEGEND_LEFT + SWATCH + 8 * UNIT;
const THICK: u32 = 2 * UNIT as u32;
const THIN: u32 = 3;
const BAND_OPACITY: f64 = 0.2;
const MAX_CURVES: usize = 100;
const MAX_LABEL_LINES: usize = 4;

const INK: RGBColor = RGBColor(40, 44, 52);
const GRID: RGBColor = RGBColor(228, 230, 233);
/// Okabe and Ito's colours for colour-blind readers, but for the yellow, which is faint on white.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
/// When the colours run out, they come again with dashes of these lengths.
const DASHES: [Option<i32>; 4] = [None, Some(7 * UNIT), Some(2 * UNIT), Some(15 * UNIT)];

type Page<B> = DrawingArea<B, Shift>;
type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;
type Place = (i32, i32);

pub(super) struct Figure<'a> {
    options: &'a PlotOptions,
    entries: Vec<Entry>,
    x: Axis,
    y: Axis,
}

/// A curve with its look and its lines in the legend.
struct Entry {
    summary: Summary,
    legend: Vec<String>,
    colour: RGBColor,
    dash: Option<i32>,
}

impl<'a> Figure<'a> {
    pub(super) fn new(curves: &[Curve], options: &'a PlotOptions) -> Result<Self> {
        if curves.len() > MAX_CURVES {
            let count = curves.len();
            return Err(Error::Setting(format!("a plot holds {MAX_CURVES} curves, not {count}")));
        }
        let entries: Vec<_> = curves.iter().enumerate().map(Entry::new).collect();
        let samples = || entries.iter().flat_map(|entry| entry.summary.stretches.iter().flatten());
        if samples().next().is_none() {
            return Err(Error::Setting(
                "there is nothing to plot: no curve has a finite point".into(),
            ));
        }
        // Training starts at step 0, a little before its first report.
        let steps = || samples().map(|sample| sample.step);
        let last = steps().fold(0.0, f64::max);
        let origin = steps().any(|step| step < 0.2 * last).then_some(0.0);
        let x = Axis::new(steps().chain(origin), 0.01);
        let y = Axis::new(samples().flat_map(|sample| [sample.low, sample.high]), 0.04);
        Ok(Self { options, entries, x, y })
    }

    pub(super) fn size(&self) -> (u32, u32) {
        let legend: i32 = self.entries.iter().map(Entry::height).sum();
        (WIDTH as u32, (self.title_height() + HEIGHT + legend + MARGIN) as u32)
    }

    fn title_height(&self) -> i32 {
        if self.options.title.is_some() { TITLE_SIZE + MARGIN / 2 } else { 0 }
    }

    pub(super) fn draw<B: DrawingBackend>(&self, page: Page<B>) -> Drawn<B> {
        page.fill(&WHITE)?;
        if let Some(title) = &self.options.title {
            let title = font::wrap(title, TITLE_SIZE, WIDTH - 2 * MARGIN, 1).concat();
            let style = text(TITLE_SIZE).pos(Pos::new(HPos::Center, VPos::Top));
            page.draw_text(&title, &style, (WIDTH / 2, MARGIN))?;
        }
        let mut top = self.title_height() + HEIGHT;
        self.draw_chart(&page, top)?;
        for entry in &self.entries {
            entry.draw_legend(&page, top + LINE_HEIGHT / 2)?;
            top += entry.height();
        }
        page.present()
    }

    fn draw_chart<B: DrawingBackend>(&self, page: &Page<B>, bottom: i32) -> Drawn<B> {
        let widest = |axis: Axis| {
            let width = |tick| font::width(&axis.label(tick), TEXT_SIZE.into()) as i32;
            axis.ticks().into_iter().map(width).max().unwrap_or(0)
        };
        let mut chart = ChartBuilder::on(&page.split_vertically(bottom).0)
            .margin_top(self.title_height() + MARGIN)
            .margin_left(MARGIN)
            .margin_right(MARGIN.max(widest(self.x) / 2 + UNIT))
            .margin_bottom(MARGIN / 2)
            .x_label_area_size(46 * UNIT)
            .y_label_area_size(widest(self.y) + 32 * UNIT)
            .build_cartesian_2d(self.x, self.y)?;
        let (width, height) = chart.plotting_area().dim_in_pixel();
        let fitted = |label, room| font::wrap(label, TEXT_SIZE, room as i32, 1).concat();
        chart
            .configure_mesh()
            .bold_line_style(GRID.stroke_width(UNIT as u32))
            .axis_style(INK.stroke_width(UNIT as u32))
            .set_all_tick_mark_size(4 * UNIT)
            .label_style(text(TEXT_SIZE))
            .x_desc(fitted(&self.options.x_label, width))
            .y_desc(fitted(&self.options.y_label, height))
            .draw()?;

        let place = |step, value| chart.backend_coord(&(step, value));
        // Every band goes under every line.
        self.entries.iter().try_for_each(|entry| entry.draw_band(page, &place))?;
        self.entries.iter().try_for_each(|entry| entry.draw_median(page, &place))
    }
}

fn text(size: i32) -> TextStyle<'static> {
    font::sized(size).color(&INK)
}

impl Entry {
    fn new((index, curve): (usize, &Curve)) -> Self {
        let summary = Summary::new(&curve.runs);
        let wrap = |text: &str, lines| {
            font::wrap(text, TEXT_SIZE, WIDTH - LEGEND_TEXT_LEFT - MARGIN, lines)
        };
        // Only the label is ever cut short, so that the note on the band survives.
        let mut legend = wrap(&curve.label, MAX_LABEL_LINES);
        let last = legend.pop().unwrap_or_default() + &summary.note();
        legend.extend(wrap(&last, MAX_LABEL_LINES));
        let dash = DASHES[index / COLOURS.len() % DASHES.len()];
        Self { summary, legend, colour: COLOURS[index % COLOURS.len()], dash }
    }

    fn height(&self) -> i32 {
        LINE_HEIGHT * self.legend.len().max(1) as i32
    }

    fn draw_band<B: DrawingBackend>(
        &self,
        page: &Page<B>,
        place: &impl Fn(f64, f64) -> Place,
    ) -> Drawn<B> {
        let colour = self.colour.mix(BAND_OPACITY);
        for stretch in self.summary.stretches.iter().filter(|_| self.summary.runs > 1) {
            let upper = stretch.iter().map(|sample| place(sample.step, sample.high));
            let lower = stretch.iter().rev().map(|sample| place(sample.step, sample.low));
            let edge: Vec<_> = upper.chain(lower).collect();
            match stretch.len() {
                1 => page.draw(&PathElement::new(edge, colour.stroke_width(4 * THICK)))?,
                _ => page.draw(&Polygon::new(edge, colour))?,
            }
        }
        Ok(())
    }

    fn draw_median<B: DrawingBackend>(
        &self,
        page: &Page<B>,
        place: &impl Fn(f64, f64) -> Place,
    ) -> Drawn<B> {
        let median = |sample: &Sample| place(sample.step, sample.median);
        for stretch in &self.summary.stretches {
            let all = stretch.iter().map(median).collect();
            let Some(shared) = &self.summary.shared else {
                self.draw_line(page, all, THICK)?;
                continue;
            };
            self.draw_line(page, all, THIN)?;
            let inside = stretch.iter().filter(|sample| shared.contains(&sample.step));
            self.draw_line(page, inside.map(median).collect(), THICK)?;
        }
        Ok(())
    }

    fn draw_line<B: DrawingBackend>(
        &self,
        page: &Page<B>,
        mut places: Vec<Place>,
        width: u32,
    ) -> Drawn<B> {
        places.dedup();
        let style = self.colour.stroke_width(width);
        match (&places[..], self.dash) {
            ([], _) => Ok(()),
            (&[only], _) => page.draw(&Circle::new(only, 2 * THICK, style.filled())),
            (_, None) => page.draw(&PathElement::new(places, style)),
            (_, Some(dash)) => page.draw(&DashedPathElement::new(places, dash, 3 * UNIT, style)),
        }
    }

    /// `y` is the middle of the first line.
    fn draw_legend<B: DrawingBackend>(&self, page: &Page<B>, y: i32) -> Drawn<B> {
        let left = LEGEND_LEFT;
        let right = LEGEND_LEFT + SWATCH;
        if self.summary.runs > 1 {
            let corners = [(left, y - 6 * UNIT), (right, y + 6 * UNIT)];
            page.draw(&Rectangle::new(corners, self.colour.mix(BAND_OPACITY).filled()))?;
        }
        self.draw_line(page, vec![(left, y), (right, y)], THICK)?;
        let style = text(TEXT_SIZE).pos(Pos::new(HPos::Left, VPos::Center));
        (0..).zip(&self.legend).try_for_each(|(row, line)| {
            page.draw_text(line, &style, (LEGEND_TEXT_LEFT, y + UNIT + row * LINE_HEIGHT))
        })
    }
}
