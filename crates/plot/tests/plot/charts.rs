use std::fs;
use std::io::Cursor;

use roxmltree::{Document, Node};
use tolman_plot::{Curve, PlotOptions, Series, plot};

use crate::assert_mentions;

type Point = (f64, f64);

const FIRST_COLOUR: &str = "#0072B2";

fn curve(runs: &[&[Point]]) -> Curve {
    Curve::new("test", runs.iter().map(|run| Series::new(run.iter().copied())).collect())
}

fn file(curves: &[Curve], options: &PlotOptions, name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    plot(curves, options, folder.path().join(name)).unwrap();
    fs::read(folder.path().join(name)).unwrap()
}

/// A plot, read as a person would: by the labels of its ticks.
struct Svg(String);

impl Svg {
    fn new(curves: &[Curve], options: &PlotOptions) -> Self {
        Self(String::from_utf8(file(curves, options, "plot.svg")).unwrap())
    }

    fn of(runs: &[&[Point]]) -> Self {
        Self::new(&[curve(runs)], &PlotOptions::new("y"))
    }

    fn all<T>(&self, tag: &str, read: impl Fn(Node<'_, '_>) -> Option<T>) -> Vec<T> {
        let document = Document::parse(&self.0).unwrap();
        document.descendants().filter(|node| node.has_tag_name(tag)).filter_map(read).collect()
    }

    fn texts(&self) -> Vec<String> {
        self.all("text", |node| Some(node.text()?.trim().into()))
    }

    /// The labels with their places. Those of x are anchored in the middle, and of y at the end.
    fn ticks(&self, axis: &str) -> Vec<(String, f64)> {
        let anchor = if axis == "x" { "middle" } else { "end" };
        self.all("text", |node| {
            let text = node.text()?.trim();
            let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
            (is_number && node.attribute("text-anchor")? == anchor)
                .then(|| (text.into(), node.attribute(axis).unwrap().parse().unwrap()))
        })
    }

    fn labels(&self, axis: &str) -> Vec<String> {
        self.ticks(axis).into_iter().map(|(label, _)| label).collect()
    }

    /// The points of the first curve's shapes of this kind, in the units of the axes.
    fn shapes(&self, tag: &str) -> Vec<Vec<Point>> {
        let [x, y] = ["x", "y"].map(|axis| {
            let ticks = self.ticks(axis);
            let [(a, from), (b, to)] =
                [&ticks[0], &ticks[ticks.len() - 1]].map(|(label, place)| {
                    (label.replace('k', "e3").replace('M', "e6").parse::<f64>().unwrap(), *place)
                });
            move |text: &str| a + (b - a) * (text.parse::<f64>().unwrap() - from) / (to - from)
        });
        let mut shapes = self.all(tag, |node| {
            node.attributes().find(|attribute| attribute.value() == FIRST_COLOUR)?;
            Some(match node.attribute("points") {
                Some(points) => (points.split_whitespace().filter_map(|pair| pair.split_once(',')))
                    .map(|(across, down)| (x(across), y(down)))
                    .collect(),
                None => vec![(x(node.attribute("cx")?), y(node.attribute("cy")?))],
            })
        });
        // The last line is the legend's.
        shapes.truncate(shapes.len() - usize::from(tag == "polyline"));
        shapes
    }
}

#[track_caller]
fn assert_shapes(actual: Vec<Vec<Point>>, expected: &[&[Point]]) {
    let near = |(a, b): (&Point, &Point)| (a.0 - b.0).abs() < 0.1 && (a.1 - b.1).abs() < 0.1;
    let same = |(a, b): (&Vec<Point>, &&[Point])| a.len() == b.len() && a.iter().zip(*b).all(near);
    let all_same = actual.len() == expected.len() && actual.iter().zip(expected).all(same);
    assert!(all_same, "{actual:?} is not {expected:?}");
}

fn pairs(firsts: &[f64], lasts: &[f64]) -> Svg {
    let runs: Vec<_> = firsts.iter().zip(lasts).map(|(&a, &b)| [(0.0, a), (10.0, b)]).collect();
    Svg::of(&runs.iter().map(|run| &run[..]).collect::<Vec<_>>())
}

#[test]
fn one_run_is_a_line_through_its_finite_points_in_order() {
    let bad = [(15.0, f64::NAN), (f64::NAN, 1.0), (17.0, f64::INFINITY)];
    let svg = Svg::of(&[&[&[(20.0, 5.0), (0.0, 1.0), (10.0, 30.0)], &bad[..]].concat(), &bad]);
    assert_shapes(svg.shapes("polyline"), &[&[(0.0, 1.0), (10.0, 30.0), (20.0, 5.0)]]);
    assert_shapes(svg.shapes("polygon"), &[]);
    assert_eq!(svg.texts().last().unwrap(), "test");
}

#[test]
fn four_runs_are_a_median_between_their_extremes() {
    let svg = pairs(&[1.0, 9.0, 2.0, 4.0], &[40.0, 10.0, 20.0, 12.0]);
    assert_shapes(svg.shapes("polyline"), &[&[(0.0, 3.0), (10.0, 16.0)]]);
    assert_shapes(svg.shapes("polygon"), &[&[(0.0, 9.0), (10.0, 40.0), (10.0, 10.0), (0.0, 1.0)]]);
    assert_eq!(svg.texts().last().unwrap(), "test (median of 4 runs, min to max)");
}

#[test]
fn five_runs_or_more_have_an_interquartile_band() {
    let svg = pairs(&[1.0, 2.0, 4.0, 8.0, 99.0], &[50.0, 40.0, 30.0, 20.0, 10.0]);
    assert_shapes(svg.shapes("polyline"), &[&[(0.0, 4.0), (10.0, 30.0)]]);
    assert_shapes(svg.shapes("polygon"), &[&[(0.0, 8.0), (10.0, 40.0), (10.0, 20.0), (0.0, 2.0)]]);
    assert_eq!(svg.texts().last().unwrap(), "test (median of 5 runs, interquartile range)");

    // Of six values, the quartiles lie at ranks 1.25 and 3.75 from 0.
    let svg = pairs(&[0.0, 4.0, 8.0, 16.0, 32.0, 64.0], &[1.0; 6]);
    assert_shapes(svg.shapes("polyline"), &[&[(0.0, 12.0), (10.0, 1.0)]]);
    assert_shapes(svg.shapes("polygon"), &[&[(0.0, 28.0), (10.0, 1.0), (10.0, 1.0), (0.0, 5.0)]]);
}

#[test]
fn runs_are_interpolated_but_never_extended() {
    let svg = Svg::of(&[&[(0.0, 0.0), (40.0, 40.0)], &[(10.0, 30.0), (20.0, 0.0)]]);
    let shared = [(10.0, 20.0), (20.0, 10.0)];
    assert_shapes(
        svg.shapes("polyline"),
        &[&[(0.0, 0.0), shared[0], shared[1], (40.0, 40.0)], &shared],
    );
    assert_mentions(svg.texts().concat(), &["thin where some have no data"]);

    let apart: [&[Point]; 2] = [&[(0.0, 1.0), (10.0, 2.0)], &[(30.0, 3.0), (40.0, 4.0)]];
    assert_shapes(Svg::of(&apart).shapes("polyline"), &apart);
}

#[test]
fn a_lone_point_is_a_dot_and_a_constant_is_level() {
    assert_shapes(Svg::of(&[&[(50.0, 7.0)]]).shapes("circle"), &[&[(50.0, 7.0)]]);
    assert_shapes(Svg::of(&[&[(0.0, 1.0)], &[(0.0, 4.0)]]).shapes("circle"), &[&[(0.0, 2.5)]]);
    for level in [0.0, -200.0] {
        let run = [(0.0, level), (10.0, level)];
        assert_shapes(Svg::of(&[&run]).shapes("polyline"), &[&run]);
    }
}

#[test]
fn ticks_are_round_and_short() {
    let svg = Svg::of(&[&[(2048.0, -0.1), (1e6, 0.3)]]);
    assert_eq!(svg.labels("x"), ["0", "200k", "400k", "600k", "800k", "1M"]);
    assert_eq!(
        svg.labels("y"),
        ["-0.1", "-0.05", "0", "0.05", "0.1", "0.15", "0.2", "0.25", "0.3"]
    );
    let svg = Svg::of(&[&[(0.0, 0.0), (2e6, 2e-7)]]);
    assert_eq!(svg.labels("x"), ["0", "500k", "1M", "1.5M", "2M"]);
    assert_eq!(svg.labels("y"), ["0", "5e-8", "1e-7", "1.5e-7", "2e-7"]);
}

#[test]
fn any_finite_numbers_get_distinct_ticks() {
    let (max, tiny) = (f64::MAX, 5e-324);
    for (a, b) in [
        (-max, max),
        (max, max),
        (0.0, tiny),
        (1e-270, 2e-270),
        (1.0, 1.0 + 1e-15),
        (1e20, 1.000001e20),
    ] {
        let runs: [&[Point]; 2] = [&[(a, a), (b, b)], &[(a, b), (b, a)]];
        for axis in ["x", "y"] {
            let mut labels = Svg::of(&runs).labels(axis);
            let count = labels.len();
            labels.dedup();
            assert!((2..=11).contains(&count) && labels.len() == count, "{a} to {b}: {labels:?}");
        }
    }
}

#[test]
fn millions_of_rows_make_a_small_file_that_keeps_a_spike() {
    let value = |step| if step == 1_234_567 { 90.0 } else { f64::from(step % 7) };
    let run: Vec<_> = (0..2_000_000).map(|step| (f64::from(step), value(step))).collect();
    let svg = Svg::of(&[&run]);
    let top =
        svg.shapes("polyline").concat().into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    assert!((top.0 - 1_234_567.0).abs() < 2e3 && (top.1 - 90.0).abs() < 0.1, "{top:?}");
    assert!(svg.0.len() < 50_000 && Svg::of(&[&run, &run[9..]]).0.len() < 50_000);
}

#[test]
fn labels_stay_text() {
    let text = "</text><b a='1'>\"&amp; ]]> Привет 学习 🙂\u{0}\n\u{ffff}";
    let shown = r#"</text><b a='1'>"&amp; ]]> Привет 学习 🙂\u{0}\n\u{ffff}"#;
    let mut options = PlotOptions::new("<y>");
    (options.title, options.x_label) = (Some(text.into()), text.into());
    let runs = curve(&[&[(0.0, 0.0), (1.0, 1.0)] as &[Point]; 2]).runs;
    let curves = [
        Curve::new(text, runs[..1].into()),
        Curve::new("é".repeat(9_999), runs),
        Curve::new("", vec![]),
    ];

    let texts = Svg::new(&curves, &options).texts();
    assert_eq!(texts.iter().filter(|text| *text == shown).count(), 3, "{texts:?}");
    assert_mentions(texts.join(" "), &["<y>", "é… (median of 2 runs, min to max)", "(no data)"]);
    assert!(file(&curves, &options, "plot.png").starts_with(b"\x89PNG"));
}

#[test]
fn a_png_shows_the_curve_and_its_text() {
    let bytes = file(&[curve(&[&[(0.0, 0.0), (10.0, 10.0)]])], &PlotOptions::new("y"), "PLOT.Png");
    let mut reader = png::Decoder::new(Cursor::new(bytes)).read_info().unwrap();
    let mut rgb = vec![0; reader.output_buffer_size().unwrap()];
    assert_eq!(reader.next_frame(&mut rgb).unwrap().width, 1600);
    let rows: Vec<_> = rgb.as_chunks::<3>().0.chunks(1600).collect();
    let line_at = |y: usize| rows[y].iter().position(|pixel| *pixel == [0, 114, 178]).unwrap();
    let [top, middle, bottom] = [100, 400, 700].map(line_at);
    assert!(top > bottom + 1000 && middle.abs_diff(top.midpoint(bottom)) <= 2);
    // The legend is below the 900 rows of the axes.
    assert!(rows[900..].concat().iter().filter(|pixel| **pixel == [40, 44, 52]).count() > 50);
}

#[test]
fn what_cannot_be_plotted_is_an_error_that_leaves_the_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let error = |curves: &[Curve], name| {
        plot(curves, &PlotOptions::new("y"), folder.path().join(name)).unwrap_err()
    };
    let good = vec![curve(&[&[(0.0, 1.0)]]); 101];
    fs::write(folder.path().join("old.svg"), "old").unwrap();
    assert_mentions(error(&good[..1], "plot.pdf"), &["plot.pdf", ".svg or .png"]);
    assert_mentions(error(&good[..1], "missing/plot.svg"), &["cannot write", "plot.svg"]);
    assert_mentions(error(&good, "old.svg"), &["100 curves, not 101"]);
    assert_mentions(error(&[], "old.svg"), &["nothing to plot"]);
    assert_mentions(error(&[curve(&[&[(0.0, f64::NAN)]])], "old.svg"), &["nothing to plot"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read(folder.path().join("old.svg")).unwrap(), b"old");
}
