use allocation_counter::measure;
use tolman_buffers::{Samples, Sequences, Transition, View};
use tolman_spaces::transform::Preparer;

use crate::common::*;

#[test]
fn adding_and_sampling_allocate_nothing() {
    let preparer = Preparer::new(&goals(), 3).unwrap().normalizing(10.0, 1e-8).unwrap();
    let view = View::new(&preparer, &|reward| reward / 2.0);
    let (obs, action) = (floats(&goals(), &[1.0, 2.0]), floats(&scalar(), &[3.0]));
    let (obs, action) = (obs.row(0), action.row(0));
    for kind in KINDS {
        let mut buffer = buffer(300, kind, |config| {
            (config.n_envs, config.n_steps, config.frame_stack) = (2, 3, 3);
            config.n_sampled_goal = 4;
        });
        let mut raw = buffer.samples(100);
        let mut prepared = Samples::new(preparer.layout(), &scalar(), 100).unwrap();
        let mut sequences = Sequences::new(preparer.layout(), &scalar());
        let mut round = || {
            for step in 0..80 {
                let ending = TERMINATED.filter(|_| step >= 78);
                let transition = Transition { obs, action, reward: 1.0, next_obs: obs, ending };
                buffer.add(step % 2, transition).unwrap();
            }
            buffer.sample(0.4, &mut raw).unwrap();
            buffer.sample_with(0.4, view, &mut prepared).unwrap();
            if kind.is_prioritized() {
                buffer.update_priorities(&raw.handles, &raw.rewards).unwrap();
            }
            if kind.is_episodic() {
                buffer.sample_episodes_with(4, 0.4, view, &mut sequences).unwrap();
                buffer.sample_sequences_with(4, 8, 0.4, view, &mut sequences).unwrap();
            }
        };
        // The first round sizes the sequences and the room for a frame.
        round();
        assert_eq!(measure(|| (0..10).for_each(|_| round())).count_total, 0, "{kind}");
    }
}
