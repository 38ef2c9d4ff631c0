use serde::{Deserialize, Serialize};
use tolman_kernels::{Activation, PoolKind, Window};

use crate::{Error, Filters, Graph, Op, Result, Shape};

const RELU: Op = Op::Activation(Activation::Relu);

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

    /// The design whose first convolution this is.
    pub fn beginning_with(filters: Filters) -> Option<Self> {
        [Self::Nature, Self::Impala, Self::Small]
            .into_iter()
            .find(|kind| kind.convs()[0] == filters)
    }

    /// Its convolutions, or for IMPALA that of each stage.
    fn convs(self) -> Vec<Filters> {
        let all: &[_] = match self {
            Self::Nature => &[[32, 8, 4, 0], [64, 4, 2, 0], [64, 3, 1, 0]],
            Self::Impala => &[[16, 3, 1, 1], [32, 3, 1, 1], [32, 3, 1, 1]],
            Self::Small => &[[16, 3, 1, 0]],
        };
        let filters = |&[count, kernel, stride, padding]: &[usize; 4]| Filters {
            count,
            window: Window::square(kernel, stride, padding),
        };
        all.iter().map(filters).collect()
    }
}

/// A convolutional network on one image.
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

impl CnnSpec {
    /// A network for images of these channels, height and width.
    pub fn new(kind: CnnKind, image: [usize; 3], outputs: usize) -> Self {
        Self { kind, image, outputs }
    }

    /// Adds its steps on the observation's field `index`, and returns the last one's number.
    pub fn add_to(&self, graph: &mut Graph, name: &str, index: usize) -> Result<usize> {
        let Self { kind, image, outputs } = *self;
        let [channels, height, width] = self.image;
        let shape = Shape::image(image);
        let least = kind.least_side();
        if height.min(width) < least || !(1..=1 << 24).contains(&shape.width()) {
            let kind = kind.name();
            return Err(Error::Setting(format!(
                "the {kind} encoder needs images of at least {least}×{least}, but this one is \
                 {height}×{width} with {channels} channels"
            )));
        }
        let mut numbers = 0..;
        let mut layer = |graph: &mut Graph, op| {
            graph.push(&format!("{name}.{}", numbers.next().expect("they do not end")), op)
        };
        graph.add("", Op::Field { index, shape }, &[])?;
        for conv in kind.convs().into_iter().map(Op::Conv) {
            layer(graph, conv.clone())?;
            if kind != CnnKind::Impala {
                graph.push("", RELU)?;
                continue;
            }
            let halving = Op::Pool { kind: PoolKind::Max, window: Window::square(3, 2, 1) };
            let mut skipped = graph.push("", halving)?;
            for _ in 0..2 {
                for _ in 0..2 {
                    graph.push("", RELU)?;
                    layer(graph, conv.clone())?;
                }
                skipped = graph.add("", Op::Add, &[graph.last(), skipped])?;
            }
        }
        if kind == CnnKind::Impala {
            graph.push("", RELU)?;
        }
        let left = graph.outputs();
        layer(graph, Op::Dense { outputs }).map_err(|_| {
            Error::Setting(format!(
                "features_dim is {outputs}, but must be at least 1, and few enough for a dense layer \
                 on the {left} numbers that are left of a {height}×{width} image"
            ))
        })?;
        graph.push("", RELU)
    }
}
