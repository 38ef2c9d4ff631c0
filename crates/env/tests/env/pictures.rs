use tolman_env::{
    Env, EnvResult, MapAction, Picture, Rng, SerialVecEnv, Space, Step, ThreadedVecEnv, TimeLimit,
    Value, ValueMut, VecEnv,
};

use crate::support::{Walk, assert_mentions};

/// One pixel of this grey. Number 3 fails to draw.
struct Grey(u8);

impl Env for Grey {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[1])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn reset(&mut self, _: &mut Rng, _: ValueMut<'_>) -> EnvResult {
        Ok(())
    }

    fn step(&mut self, _: Value<'_>, _: &mut Rng, _: ValueMut<'_>) -> EnvResult<Step> {
        Ok(Step::new(0.0))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        if self.0 == 3 {
            return Err("out of paint".into());
        }
        Ok(Some(Picture::new(1, 1, vec![self.0; 3])?))
    }

    fn frames_per_second(&self) -> f64 {
        7.0
    }
}

#[test]
fn a_picture_has_three_bytes_for_each_of_at_least_one_pixel() {
    let picture = Picture::new(2, 1, vec![1, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!((picture.width(), picture.height(), picture.rgb()), (2, 1, &[1, 2, 3, 4, 5, 6][..]));
    assert_mentions(Picture::new(2, 1, vec![0; 8]).unwrap_err(), &["2 wide", "1 high", "has 8"]);
    assert_mentions(Picture::new(0, 5, Vec::new()).unwrap_err(), &["no pixels"]);
    assert_mentions(Picture::new(usize::MAX / 2 + 2, 2, vec![0; 6]).unwrap_err(), &["has 6"]);
}

#[test]
fn pictures_and_rates_pass_through_wrappers_and_vectors() {
    let wrapped = |index| MapAction::clip(TimeLimit::new(Box::new(Grey(index as u8)), 9));
    let serial = || SerialVecEnv::try_new(5, wrapped).unwrap();
    let vectors: [Box<dyn VecEnv>; 2] =
        [Box::new(serial()), Box::new(ThreadedVecEnv::new(serial(), 3).unwrap())];
    for envs in vectors {
        for index in [0, 1, 2, 4] {
            assert_eq!(envs.render(index).unwrap().unwrap().rgb(), [index as u8; 3]);
        }
        assert_mentions(envs.render(3).unwrap_err(), &["environment 3", "out of paint"]);
        assert_mentions(envs.render(5).unwrap_err(), &["no environment 5"]);
        assert_eq!(envs.frames_per_second(), 7.0);
    }
}

#[test]
fn by_default_there_is_no_picture() {
    let envs = SerialVecEnv::new(1, |_| Walk::default()).unwrap();
    assert_eq!((envs.render(0).unwrap(), envs.frames_per_second()), (None, 30.0));
}
