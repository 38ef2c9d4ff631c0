//! Anti-aliased shapes, in pixels from the top left corner.

use tiny_skia::{
    Color, FillRule, LineCap, LineJoin, Paint, Path, PathBuilder, Pixmap, Stroke, Transform,
};
use tolman_env::{EnvResult, Picture};

use super::{ACTION, Colour, GOAL, INK, PAPER};

pub(super) const WIDTH: f64 = 400.0;
pub(super) const HEIGHT: f64 = 300.0;

pub(super) type Point = (f64, f64);

/// The point at a distance from another, at an angle clockwise from straight up.
pub(super) fn towards((x, y): Point, angle: f64, distance: f64) -> Point {
    (x + distance * angle.sin(), y - distance * angle.cos())
}

pub(super) struct Canvas(Pixmap);

impl Canvas {
    /// The picture that `draw` makes on blank paper.
    pub(super) fn picture(draw: impl FnOnce(&mut Self)) -> EnvResult<Option<Picture>> {
        let mut canvas = Self(Pixmap::new(WIDTH as u32, HEIGHT as u32).ok_or("an empty canvas")?);
        canvas.0.fill(Color::from_rgba8(PAPER[0], PAPER[1], PAPER[2], u8::MAX));
        draw(&mut canvas);
        let rgb: Vec<_> =
            canvas.0.data().as_chunks().0.iter().map(|&[r, g, b, _]| [r, g, b]).collect();
        Ok(Some(Picture::new(WIDTH as usize, HEIGHT as usize, rgb.into_flattened())?))
    }

    /// A line with round ends and corners.
    pub(super) fn line(&mut self, points: &[Point], width: f64, colour: Colour) {
        let width = width as f32;
        let line_cap = LineCap::Round;
        let line_join = LineJoin::Round;
        let stroke = Stroke { width, line_cap, line_join, ..Stroke::default() };
        self.fill(path(points).and_then(|path| path.stroke(&stroke, 1.0)), colour);
    }

    pub(super) fn polygon(&mut self, corners: &[Point], colour: Colour) {
        self.fill(path(corners), colour);
    }

    /// A rectangle between two opposite corners, rounded with this radius.
    pub(super) fn block(&mut self, from: Point, to: Point, radius: f64, colour: Colour) {
        let left = from.0 + radius;
        let top = from.1 + radius;
        let right = to.0 - radius;
        let bottom = to.1 - radius;
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)];
        self.line(&corners, 2.0 * radius, colour);
        self.polygon(&corners, colour);
    }

    pub(super) fn disc(&mut self, centre: Point, radius: f64, colour: Colour) {
        let (x, y) = near_canvas(centre);
        self.fill(PathBuilder::from_circle(x, y, radius as f32), colour);
    }

    /// A wheel or a joint.
    pub(super) fn hub(&mut self, centre: Point, radius: f64) {
        self.disc(centre, radius, INK);
        self.disc(centre, 0.4 * radius, PAPER);
    }

    /// A flag that marks a goal.
    pub(super) fn flag(&mut self, (x, y): Point, height: f64) {
        let top = y - height;
        self.polygon(
            &[(x, top), (x + 0.6 * height, top + 0.22 * height), (x, top + 0.44 * height)],
            GOAL,
        );
        self.line(&[(x, y), (x, top)], height / 18.0, INK);
    }

    /// An arrow that shows an action. One too short to have a direction is left out.
    pub(super) fn arrow(&mut self, points: &[Point]) {
        let &[.., before, end] = points else { return };
        if (end.0 - points[0].0).hypot(end.1 - points[0].1) < 1.0 {
            return;
        }
        let heading = (end.0 - before.0).atan2(before.1 - end.1);
        self.line(points, 3.0, ACTION);
        let head = [(0.0, 8.0), (1.8, 5.5), (-1.8, 5.5)];
        self.polygon(&head.map(|(turn, reach)| towards(end, heading + turn, reach)), ACTION);
    }

    /// An arrow around a joint, clockwise if the effort is positive.
    pub(super) fn torque(&mut self, joint: Point, radius: f64, effort: f64) {
        let along = |part| towards(joint, 2.0 * effort * (f64::from(part) / 12.0 - 1.0), radius);
        self.arrow(&(0..=24).map(along).collect::<Vec<_>>());
    }

    fn fill(&mut self, path: Option<Path>, [r, g, b]: Colour) {
        let mut paint = Paint::default();
        paint.set_color_rgba8(r, g, b, u8::MAX);
        if let Some(path) = path {
            self.0.fill_path(&path, &paint, FillRule::Winding, Transform::identity(), None);
        }
    }
}

/// `None` if a point is NaN.
fn path(points: &[Point]) -> Option<Path> {
    let mut points = points.iter().copied().map(near_canvas);
    let mut path = PathBuilder::new();
    let (x, y) = points.next()?;
    path.move_to(x, y);
    points.for_each(|(x, y)| path.line_to(x, y));
    path.finish()
}

/// A state can be far out of view, beyond the range of the rasteriser's fixed-point numbers.
fn near_canvas((x, y): Point) -> (f32, f32) {
    (x.clamp(-4e3, 4e3) as f32, y.clamp(-4e3, 4e3) as f32)
}
