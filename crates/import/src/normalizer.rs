//! A pickled `VecNormalize`.

use std::iter::repeat_n;

use tolman_spaces::transform::{Preparer, RunningMoments};
use tolman_spaces::{Leaf, Space};

use crate::error::{Fault, Result};
use crate::numpy::{Array, number};
use crate::pickle::{Object, Pickle};
use crate::space::Observations;

const CLASS: &str = "stable_baselines3.common.vec_env.vec_normalize.VecNormalize";

/// Makes `preparer` normalise as the pickle does.
pub fn apply(
    mut pickle: &[u8],
    preparer: Preparer,
    warnings: &mut Vec<String>,
) -> Result<Preparer> {
    let pickle = Pickle::read(&mut pickle)?;
    let saved = pickle.root();
    if !saved.is_call_of(CLASS) {
        return Err(Fault::Unsupported(format!(
            "`{}` in place of VecNormalize",
            saved.call()?.0.name()
        )));
    }
    if number(saved.attribute("norm_obs")?)? == 0.0 {
        return Ok(preparer);
    }
    check_space(saved, &preparer, warnings)?;

    let statistics = saved.attribute("obs_rms")?;
    let layout = preparer.raw_layout();
    let keys = matches!(layout.space(), Space::Dict(_)).then(|| keys(saved)).transpose()?;
    if let Some(key) =
        keys.iter().flatten().find(|&&key| layout.leaves().iter().all(|leaf| leaf.path != key))
    {
        return Err(Fault::Mismatch(format!(
            "it normalises `{key}`, which the model does not observe"
        )));
    }
    let mut columns = Vec::new();
    for leaf in layout.leaves() {
        match &keys {
            None => columns.extend(moments(statistics, leaf)?),
            Some(keys) if keys.contains(&leaf.path.as_str()) => {
                columns.extend(moments(statistics.get(&leaf.path)?, leaf)?);
            }
            // Images stay bytes, and so have no columns.
            Some(_) if leaf.is_image() => {}
            Some(_) => columns.extend(repeat_n(None, leaf.features)),
        }
    }
    if columns.iter().all(Option::is_none) {
        return Ok(preparer);
    }

    let clip = number(saved.attribute("clip_obs")?)?;
    let epsilon = number(saved.attribute("epsilon")?)?;
    if !(clip > 0.0 && epsilon >= 0.0 && epsilon.is_finite()) {
        return Err(Fault::Damaged(format!("`clip_obs` is {clip:?} and `epsilon` is {epsilon:?}")));
    }
    let preparer = preparer.normalizing(clip, epsilon).map_err(Fault::damaged)?;
    preparer.with_columns(columns).map_err(Fault::damaged)
}

fn check_space(saved: Object<'_>, preparer: &Preparer, warnings: &mut Vec<String>) -> Result<()> {
    // What is odd about the space has been said of the model already.
    let own = Observations::read(saved.attribute("observation_space")?, &mut Vec::new())?.layout;
    let model = preparer.raw_layout();
    let difference = format!("is for {}, but the model observes {}", own.space(), model.space());
    if !own.has_arrays_of(model) {
        return Err(Fault::Mismatch(format!("it {difference}")));
    }
    if own != *model {
        warnings.push(format!("the normaliser {difference}; check that they belong together"));
    }
    Ok(())
}

/// The fields of a Dict that are normalised. Before 1.3, all were.
fn keys(saved: Object<'_>) -> Result<Vec<&str>> {
    match saved.attribute("norm_obs_keys") {
        Ok(keys) => keys.items()?.map(Object::text).collect(),
        Err(_) => saved.attribute("obs_rms")?.entries()?.map(|(key, _)| key.text()).collect(),
    }
}

/// The columns of a `RunningMeanStd`.
fn moments(statistics: Object<'_>, leaf: &Leaf) -> Result<Vec<Option<RunningMoments>>> {
    if leaf.is_image() || !matches!(leaf.space, Space::Box(_)) {
        return Err(Fault::Unsupported(format!("normalising of {}", leaf.space)));
    }
    let array = |name| {
        let Array { shape, values, .. } = Array::read(statistics.attribute(name)?)?;
        if shape != leaf.shape {
            return Err(Fault::Mismatch(format!(
                "its `{name}` has the shape {shape:?}, not {:?}",
                leaf.shape
            )));
        }
        Ok(values)
    };
    let count = number(statistics.attribute("count")?)?;
    let column = |(mean, variance): (f64, f64)| {
        if [mean, variance, count].iter().all(|x| x.is_finite()) && variance >= 0.0 {
            return Ok(Some(RunningMoments { mean, variance, count }));
        }
        Err(Fault::Damaged(format!(
            "it has a mean of {mean:?} with a variance of {variance:?} and a count of {count:?}"
        )))
    };
    array("mean")?.into_iter().zip(array("var")?).map(column).collect()
}
