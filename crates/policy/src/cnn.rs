use serde::{Deserialize, Serialize};
use tolman_kernels::{Activation, Conv, Grid, MaxPool};

use crate::{Error, MlpSpec, Result, Visitor};

/// A design of convolutional network. Each ends in a dense layer and a ReLU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CnnKind {
    /// Three convolutions (Mnih and others, 2015), for images of at least 36×36.
    Nature,
    /// Three stages of a convolution, a pooling and two residual blocks, with 16, 32 and 32
    /// channels (Espeholt and others, 2018).
    Impala,
    /// One 3×3 convolution with 16 channels (Young and Tian, 2019), for boards and tiny screens.
    Small,
}

impl CnnKind {
    /// The name that settings give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nature => "nature",
            Self::Impala => "impala",
            Self::Small => "small",
        }
    }

    /// The shortest side that an image may have.
    pub fn least_side(self) -> usize {
        match self {
            Self::Nature => 36,
            Self::Impala => 1,
            Self::Small => 3,
        }
    }
}

/// The shape of a convolutional network on one image.
///
/// Its parameters are those of each convolution in order, then those of its
/// [`dense`](Self::dense) layer, which reads the last map by row, column and channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct CnnSpec {
    /// The design.
    pub kind: CnnKind,
    /// The image's channels, height and width.
    pub image: [usize; 3],
    /// How many features it puts out.
    pub outputs: usize,
}

/// One operation of a [`CnnSpec`]. Step `i` turns map `i` into map `i + 1`; map 0 is the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum CnnStep {
    /// A convolution.
    Conv {
        /// Its shape.
        conv: Conv,
        /// Whether a ReLU follows.
        relu: bool,
    },
    /// A pooling.
    Pool(MaxPool),
    /// A ReLU.
    Relu,
    /// Adds the earlier map of this number.
    Add(usize),
}

impl CnnStep {
    /// How many parameters it has.
    pub fn parameters(&self) -> usize {
        if let Self::Conv { conv, .. } = self { conv.dense().parameters() } else { 0 }
    }
}

/// The steps of a network so far, and the size of its latest map.
struct Plan(Vec<CnnStep>, Grid);

impl Plan {
    fn conv(&mut self, filters: usize, [kernel, stride, padding]: [usize; 3], relu: bool) {
        let channels_first = self.0.is_empty();
        let conv = Conv { input: self.1, channels_first, filters, kernel, stride, padding };
        self.0.push(CnnStep::Conv { conv, relu });
        self.1 = conv.output();
    }

    fn impala_stage(&mut self, filters: usize) {
        const SAME_SIZE: [usize; 3] = [3, 1, 1];
        self.conv(filters, SAME_SIZE, false);
        let pool = MaxPool { input: self.1 };
        self.0.push(CnnStep::Pool(pool));
        self.1 = pool.output();
        for _ in 0..2 {
            let skipped = self.0.len();
            self.0.push(CnnStep::Relu);
            self.conv(filters, SAME_SIZE, true);
            self.conv(filters, SAME_SIZE, false);
            self.0.push(CnnStep::Add(skipped));
        }
    }
}

impl CnnSpec {
    /// A network for images of these channels, height and width.
    pub fn new(kind: CnnKind, image: [usize; 3], outputs: usize) -> Self {
        Self { kind, image, outputs }
    }

    /// Refuses images too small and sizes past the limits. The other methods rely on this.
    pub fn check(&self) -> Result<()> {
        let ([channels, height, width], least) = (self.image, self.kind.least_side());
        let elements = channels.saturating_mul(height).saturating_mul(width);
        if height.min(width) < least || !(1..=1 << 24).contains(&elements) {
            let kind = self.kind.name();
            return Err(Error::Setting(format!(
                "the {kind} encoder needs images of at least {least}×{least}, but this one is \
                 {height}×{width} with {channels} channels"
            )));
        }
        self.dense().check().map_err(|_| {
            Error::Setting(format!(
                "features_dim is {}, but must be at least 1, and few enough for a dense layer \
                 on the {} numbers that are left of a {height}×{width} image",
                self.outputs,
                self.dense().inputs()
            ))
        })
    }

    fn plan(&self) -> Plan {
        let [channels, height, width] = self.image;
        let mut plan = Plan(Vec::new(), Grid { height, width, channels });
        match self.kind {
            CnnKind::Nature => {
                plan.conv(32, [8, 4, 0], true);
                plan.conv(64, [4, 2, 0], true);
                plan.conv(64, [3, 1, 0], true);
            }
            CnnKind::Impala => {
                [16, 32, 32].into_iter().for_each(|filters| plan.impala_stage(filters));
                plan.0.push(CnnStep::Relu);
            }
            CnnKind::Small => plan.conv(16, [3, 1, 0], true),
        }
        plan
    }

    /// The operations before the dense layer.
    #[doc(hidden)]
    pub fn steps(&self) -> Vec<CnnStep> {
        self.plan().0
    }

    /// The convolutions among them.
    #[doc(hidden)]
    pub fn convs(&self) -> impl Iterator<Item = Conv> + use<> {
        let steps = self.steps().into_iter();
        steps.filter_map(
            |step| if let CnnStep::Conv { conv, .. } = step { Some(conv) } else { None },
        )
    }

    /// The layer that ends it.
    pub fn dense(&self) -> MlpSpec {
        MlpSpec::hidden(self.plan().1.elements(), &[self.outputs], Activation::Relu)
    }

    /// How many bytes an image has.
    #[doc(hidden)]
    pub fn pixels(&self) -> usize {
        self.image.iter().product()
    }

    /// How many parameters come before the dense layer's.
    #[doc(hidden)]
    pub fn conv_parameters(&self) -> usize {
        self.convs().map(|conv| conv.dense().parameters()).sum()
    }

    /// The length of the flat parameters.
    pub fn parameters(&self) -> usize {
        self.conv_parameters() + self.dense().parameters()
    }

    /// The multiplications that one image takes.
    #[doc(hidden)]
    pub fn work(&self) -> u64 {
        let of_conv = |conv: Conv| conv.output().elements() as u64 * conv.dense().inputs as u64;
        self.convs().map(of_conv).sum::<u64>() + self.dense().parameters() as u64
    }

    /// Shows the convolutions' arrays to a visitor, under names such as `NAME.0.weight`. A weight's
    /// axes are the kernel's row and column, the input's channel and the filter.
    #[doc(hidden)]
    pub fn visit(&self, mut parameters: &mut [f32], name: &str, visit: &mut Visitor<'_>) {
        for (index, conv) in self.convs().enumerate() {
            let shape = [conv.kernel, conv.kernel, conv.input.channels, conv.filters];
            for (array, shape) in [("weight", &shape[..]), ("bias", &shape[3..])] {
                let values = parameters.split_off_mut(..shape.iter().product());
                visit(
                    &format!("{name}.{index}.{array}"),
                    shape,
                    values.expect("they are all there"),
                );
            }
        }
    }
}
