//! How observations reach an algorithm's networks, and on which device.

use tolman_nn::burn::tensor::Device;
use tolman_nn::{EncoderKind, EncoderPlan, EncoderSettings, Observations, choose_device};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Result, Setup};

/// The plan for an encoder that reads all of an observation but the `unread` keys.
pub(crate) fn plan(
    (kind, features_dim, scale_images): (EncoderKind, Option<usize>, bool),
    unread: &[String],
    setup: &Setup<'_>,
) -> Result<EncoderPlan> {
    let mut settings = EncoderSettings::default();
    (settings.kind, settings.features_dim) = (kind, features_dim);
    (settings.unread, settings.scale_images) = (unread, scale_images);
    EncoderPlan::new(settings, setup)
}

/// How batches become tensors.
#[derive(Clone)]
pub(crate) struct Encoding {
    pub scale_images: bool,
    pub device: Device,
    pub kind: DeviceKind,
}

impl Encoding {
    /// For minibatches of `rows`, through an encoder and then layers of these widths.
    pub fn new(
        scale_images: bool,
        encoder: &EncoderPlan,
        widths: &[usize],
        rows: usize,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let inputs = [encoder.outputs()].into_iter().chain(widths.iter().copied());
        let layers = inputs.zip(widths).map(|(inputs, &outputs)| inputs as u128 * outputs as u128);
        let work = layers.fold(encoder.work(), u128::saturating_add).saturating_mul(rows as u128);
        let (device, kind) = choose_device(setup.device, work)?;
        Ok(Self { scale_images, device, kind })
    }

    pub fn observations(&self, prepared: &Batch) -> Observations {
        Observations::new(prepared, self.scale_images, &self.device)
    }
}
