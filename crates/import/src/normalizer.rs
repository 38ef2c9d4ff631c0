//! A pickled `VecNormalize`.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tolman_spaces::transform::{Preparer, RunningMoments};
use tolman_spaces::{Layout, Leaf, Space};

use crate::archive::read_file;
use crate::error::{Error, Fault, Result};
use crate::numpy::{Array, check_elements, number};
use crate::pickle::{Object, Pickle};
use crate::space::Observations;

const CLASS: &str = "stable_baselines3.common.vec_env.vec_normalize.VecNormalize";

/// What a `VecNormalize` of Stable-Baselines3 saved. Its fields have their names there.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "they are SB3's arguments")]
pub struct VecNormalize {
    pub training: bool,
    pub norm_obs: bool,
    pub norm_reward: bool,
    pub clip_obs: f64,
    pub clip_reward: f64,
    pub gamma: f64,
    pub epsilon: f64,
    /// The statistics of each key that is normalised, or under an empty one of the whole array.
    pub obs_rms: BTreeMap<String, RunningMeanStd>,
    pub ret_rms: RunningMeanStd,
    #[serde(skip)]
    observations: Layout,
    #[serde(skip)]
    path: PathBuf,
}

/// The statistics of one array.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunningMeanStd {
    /// Its axes.
    pub shape: Vec<usize>,
    /// Each element's mean, in row-major order.
    pub mean: Vec<f64>,
    /// Each one's variance.
    pub var: Vec<f64>,
    /// The weight of what has been seen.
    pub count: f64,
}

impl VecNormalize {
    /// Reads the pickle that the wrapper's `save` wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let read = |bytes: Vec<u8>| Self::read(Pickle::read(&mut &bytes[..])?.root(), path);
        read_file(path).and_then(read).map_err(|fault| fault.of_file(path))
    }

    fn read(saved: Object<'_>, path: &Path) -> Result<Self> {
        if !saved.is_call_of(CLASS) {
            let class = saved.call()?.0.name();
            return Err(Fault::Unsupported(format!("`{class}` in place of VecNormalize")));
        }
        let setting = |name| number(saved.attribute(name)?);
        let (clip_obs, epsilon) = (setting("clip_obs")?, setting("epsilon")?);
        if !(clip_obs > 0.0 && epsilon >= 0.0 && epsilon.is_finite()) {
            return Err(Fault::Damaged(format!(
                "`clip_obs` is {clip_obs:?} and `epsilon` is {epsilon:?}"
            )));
        }
        // What is odd about the space is said of the model.
        let observations =
            Observations::read(saved.attribute("observation_space")?, &mut Vec::new())?.layout;
        let norm_obs = setting("norm_obs")? != 0.0;
        let mut obs_rms = BTreeMap::new();
        if let Some(all) = saved.attribute("obs_rms").ok().filter(|all| !all.is_none()) {
            let is_dict = matches!(observations.space(), Space::Dict(_));
            let mut elements = 0;
            for key in if is_dict { keys(saved)? } else { vec![""] } {
                let own = RunningMeanStd::read(if is_dict { all.get(key)? } else { all })?;
                // Every key may refer to one large array.
                elements += own.mean.len();
                check_elements(elements)?;
                obs_rms.insert(key.into(), own);
            }
        }
        if norm_obs && saved.attribute("obs_rms")?.is_none() {
            return Err(Fault::damaged("`obs_rms` is missing"));
        }
        Ok(Self {
            training: setting("training")? != 0.0,
            norm_reward: setting("norm_reward")? != 0.0,
            clip_reward: setting("clip_reward")?,
            gamma: setting("gamma")?,
            ret_rms: RunningMeanStd::read(saved.attribute("ret_rms")?)?,
            path: path.into(),
            norm_obs,
            clip_obs,
            epsilon,
            obs_rms,
            observations,
        })
    }

    /// Makes `preparer` normalise observations as it does.
    pub fn apply(&self, preparer: Preparer, warnings: &mut Vec<String>) -> Result<Preparer, Error> {
        self.normalizing(preparer, warnings).map_err(|fault| fault.of_file(&self.path))
    }

    fn normalizing(&self, preparer: Preparer, warnings: &mut Vec<String>) -> Result<Preparer> {
        if !self.norm_obs {
            return Ok(preparer);
        }
        let model = Observations::in_order(preparer.raw_layout().clone(), &[]);
        self.check_space(&model, warnings)?;
        let fields = model.fields();
        if let Some(key) = self.obs_rms.keys().find(|&key| !model.keys().contains(&key.as_str())) {
            return Err(Fault::Mismatch(format!(
                "it normalises `{key}`, which the model does not observe"
            )));
        }
        let mut columns = Vec::new();
        for (field, leaf) in fields.iter().enumerate() {
            match self.obs_rms.get(model.key(field)) {
                Some(statistics) => columns.extend(statistics.columns_of(leaf)?.map(Some)),
                // Images stay bytes, and so have no columns.
                None if leaf.is_image() => {}
                None => columns.extend(repeat_n(None, leaf.features)),
            }
        }
        if columns.iter().all(Option::is_none) {
            return Ok(preparer);
        }
        let preparer = preparer.normalizing(self.clip_obs, self.epsilon).map_err(Fault::damaged)?;
        preparer.with_columns(columns).map_err(Fault::damaged)
    }

    fn check_space(&self, model: &Observations, warnings: &mut Vec<String>) -> Result<()> {
        let (own, model) = (&self.observations, &model.without_mask()?);
        let difference =
            format!("is for {}, but the model observes {}", own.space(), model.space());
        if !own.has_arrays_of(model) {
            return Err(Fault::Mismatch(format!("it {difference}")));
        }
        if own != model {
            warnings.push(format!("the normaliser {difference}; check that they belong together"));
        }
        Ok(())
    }
}

/// The fields of a Dict that are normalised. Before 1.3, all were.
fn keys(saved: Object<'_>) -> Result<Vec<&str>> {
    match saved.attribute("norm_obs_keys") {
        Ok(keys) => keys.items()?.map(Object::text).collect(),
        Err(_) => saved.attribute("obs_rms")?.entries()?.map(|(key, _)| key.text()).collect(),
    }
}

impl RunningMeanStd {
    fn read(statistics: Object<'_>) -> Result<Self> {
        let [mean, var] = ["mean", "var"].map(|name| Array::read(statistics.attribute(name)?));
        let (Array { shape, values: mean, .. }, var) = (mean?, var?.values);
        let count = number(statistics.attribute("count")?)?;
        if var.len() != mean.len() {
            return Err(Fault::Damaged(format!(
                "it has {} means and {} variances",
                mean.len(),
                var.len()
            )));
        }
        let is_sound = |(mean, variance): &(&f64, &f64)| {
            [**mean, **variance, count].iter().all(|x| x.is_finite()) && **variance >= 0.0
        };
        if let Some((mean, variance)) = mean.iter().zip(&var).find(|pair| !is_sound(pair)) {
            return Err(Fault::Damaged(format!(
                "it has a mean of {mean:?} with a variance of {variance:?} and a count of {count:?}"
            )));
        }
        Ok(Self { shape, mean, var, count })
    }

    /// The moments of each element.
    pub fn moments(&self) -> impl Iterator<Item = RunningMoments> {
        let count = self.count;
        self.mean.iter().zip(&self.var).map(move |(&mean, &variance)| RunningMoments {
            mean,
            variance,
            count,
        })
    }

    fn columns_of(&self, leaf: &Leaf) -> Result<impl Iterator<Item = RunningMoments>> {
        if leaf.is_image() || !matches!(leaf.space, Space::Box(_)) {
            return Err(Fault::Unsupported(format!("normalising of {}", leaf.space)));
        }
        if self.shape != leaf.shape {
            return Err(Fault::Mismatch(format!(
                "its `mean` has the shape {:?}, not {:?}",
                self.shape, leaf.shape
            )));
        }
        Ok(self.moments())
    }
}
