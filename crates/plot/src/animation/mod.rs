//! Pictures as a GIF that loops.

mod palette;
mod patch;

use std::io::Write;

use gif::{Encoder, Frame, Repeat};
use tolman_env::Picture;

use crate::{Error, Result};

/// A GIF counts hundredths of a second, and browsers play a frame of fewer than 2 as one of 10.
pub(crate) const MAX_FRAMES_PER_SECOND: f64 = 50.0;

/// Streams pictures of one size into a GIF that loops. Each frame holds only what has changed.
pub struct GifEncoder<W: Write> {
    /// Here until the first picture gives the size.
    out: Option<W>,
    encoder: Option<Encoder<W>>,
    /// The latest picture and its frame, which is kept back so that `pause` can lengthen it.
    latest: Option<(Picture, Frame<'static>)>,
    /// In hundredths of a second: the length of a frame, and that of all so far.
    period: f64,
    elapsed: f64,
}

impl<W: Write> GifEncoder<W> {
    /// An encoder with no frames yet. A rate above 50 plays at 50, the most that browsers show.
    pub fn new(out: W, frames_per_second: f64) -> Result<Self> {
        if !(frames_per_second.is_finite() && frames_per_second > 0.0) {
            return Err(Error::Setting(format!(
                "frames per second must be a positive number, not {frames_per_second}"
            )));
        }
        let period = (100.0 / frames_per_second.min(MAX_FRAMES_PER_SECOND)).min(u16::MAX.into());
        Ok(Self { out: Some(out), encoder: None, latest: None, period, elapsed: 0.0 })
    }

    /// Adds a frame.
    pub fn push(&mut self, picture: Picture) -> Result<()> {
        let (width, height) = self.size_of(&picture)?;
        if let Some(out) = self.out.take() {
            let mut encoder = Encoder::new(out, width, height, &[]).map_err(Error::encode)?;
            encoder.set_repeat(Repeat::Infinite).map_err(Error::encode)?;
            self.encoder = Some(encoder);
        }
        let mut frame = patch::between(self.write_latest()?.as_ref(), &picture);
        // Rounding the clock, not each frame, keeps a rate such as 30 right on average.
        frame.delay = ((self.elapsed + self.period).round() - self.elapsed.round()) as u16;
        self.elapsed += self.period;
        self.latest = Some((picture, frame));
        Ok(())
    }

    /// Shows the latest frame for this much longer.
    pub fn pause(&mut self, seconds: f64) {
        if let Some((_, frame)) = &mut self.latest {
            frame.delay = frame.delay.saturating_add((100.0 * seconds).round() as u16);
        }
    }

    /// Completes the GIF, which must have a frame, and gives back the writer.
    pub fn finish(mut self) -> Result<W> {
        self.write_latest()?;
        let encoder = self.encoder.ok_or_else(|| Error::Setting("a GIF needs a frame".into()))?;
        encoder.into_inner().map_err(Error::encode)
    }

    fn write_latest(&mut self) -> Result<Option<Picture>> {
        let (Some(encoder), Some((picture, frame))) = (&mut self.encoder, self.latest.take())
        else {
            return Ok(None);
        };
        encoder.write_frame(&frame).map_err(Error::encode)?;
        Ok(Some(picture))
    }

    fn size_of(&self, picture: &Picture) -> Result<(u16, u16)> {
        let size = |picture: &Picture| (picture.width(), picture.height());
        let (width, height) = size(picture);
        let refuse =
            |why: &str| Error::Setting(format!("a frame is {width} by {height} pixels, but {why}"));
        if let Some((earlier, _)) = self.latest.as_ref().filter(|(p, _)| size(p) != (width, height))
        {
            return Err(refuse(&format!(
                "the first was {} by {}",
                earlier.width(),
                earlier.height()
            )));
        }
        (u16::try_from(width).ok().zip(u16::try_from(height).ok()))
            .ok_or_else(|| refuse("a GIF's sides are at most 65,535"))
    }
}
