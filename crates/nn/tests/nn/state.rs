//! What comes of declaring a model's state.

use tolman_nn::burn::tensor::Device;
use tolman_nn::{Network, Optimized, OptimizerSpec, Parameter, State, Target, state};
use tolman_policy::{CHECKPOINT_FORMAT, Stateful};
use tolman_spaces::Rng;
use tolman_store::{Reader, save_to_bytes};

use crate::layers::stack;
use crate::twins::random;

struct Model {
    online: Optimized<Vec<Network>>,
    target: Target<Network>,
    spread: Option<Parameter>,
    rounds: u64,
}
state!(Model { online: "q", target: "target", spread: "spread", rounds: "" });

impl Model {
    fn new() -> Self {
        let online = vec![stack([2, 3, 1], true, false), stack([2, 3, 1], false, true)];
        let spread = Some(Parameter::new(vec![0.5; 6], &Device::flex()).with_axes(&[2, 3]));
        let target = Target::of(&online[0]);
        Self {
            online: Optimized::new(online, OptimizerSpec::adam(1e-8)),
            target,
            spread,
            rounds: 0,
        }
    }

    fn learn(&mut self) {
        let x = random(&mut Rng::new(self.rounds), 5, 2);
        let loss = (self.online[0].forward(x.clone()) * self.online[1].forward(x)).sum();
        self.online.descend(loss, 0.1, 1.0).unwrap();
        self.target.follow(&mut self.online[0], 0.5);
        self.rounds += 1;
    }

    fn saved(&mut self) -> Vec<u8> {
        save_to_bytes(CHECKPOINT_FORMAT, |file| self.write(file)).unwrap()
    }
}

#[test]
fn arrays_are_named_by_their_place() {
    let mut names = Vec::new();
    Model::new().visit_weights(&mut |name, shape, _| names.push(format!("{name} {shape:?}")));
    for name in [
        "q0.0.weight [2, 3]",
        "q0.0.norm.var [3]",
        "q1.noise.1.bias [1]",
        "target.0.norm.bias [3]",
        "spread [2, 3]",
    ] {
        assert!(names.iter().any(|own| own == name), "{name} is not among {names:?}");
    }
    assert_eq!(names.len(), 8 + 8 + 8 + 1);
}

#[test]
fn targets_and_running_statistics_are_no_parameters() {
    let lengths: Vec<_> = Model::new().parameters().iter().map(|own| own.values().len()).collect();
    assert_eq!(lengths, [19, 13, 13, 6]);
}

#[test]
fn a_loaded_model_learns_on_as_the_saved_one_does() {
    let (mut saved, mut loaded) = (Model::new(), Model::new());
    saved.learn();
    assert_ne!(saved.saved(), loaded.saved());
    loaded.read(&mut Reader::from_bytes(&saved.saved()).unwrap()).unwrap();
    saved.learn();
    loaded.learn();
    assert_eq!(saved.saved(), loaded.saved());
}
