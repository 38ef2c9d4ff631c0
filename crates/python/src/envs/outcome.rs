//! What follows a step, between SB3's `infos` and our [`VecStep`].

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use tolman::env::{Ending, Episode, Info, TrialPlace, VecStep};

use crate::codec::Codec;
use crate::error::unless_refused;

const FINAL_OBS: &str = "terminal_observation";
const TRUNCATED: &str = "TimeLimit.truncated";
const TOTALS: &str = "episode";
const FILLER: &str = "filler";
const TRIAL: &str = "trial";

/// Fills everything of one environment's row but the observation. If it is `monitored`, only the
/// endings that the monitor has seen are scored.
pub(super) fn read_outcome(
    [reward, done, info]: [&Bound<'_, PyAny>; 3],
    observations: &Codec,
    env: usize,
    monitored: bool,
    out: &mut VecStep,
) -> PyResult<()> {
    let py = info.py();
    let not_a_dict = |_| PyTypeError::new_err(format!("`info` is {info:?}, but must be a dict"));
    let info = info.cast::<PyDict>().map_err(not_a_dict)?;
    let flag = |key| info.get_item(key)?.map_or(Ok(false), |value| value.is_truthy());

    out.rewards[env] = Codec::number(reward, "the reward")?;
    (out.filler[env], out.endings[env]) = (flag(intern!(py, FILLER))?, None);
    out.infos[env].clear();
    if !done.is_truthy()? {
        return Ok(());
    }
    let truncated = flag(intern!(py, TRUNCATED))?;
    out.endings[env] = Ending::from_flags(!truncated, truncated);
    match info.get_item(FINAL_OBS)? {
        Some(last) => {
            observations.read(&last, out.final_obs.row_mut(env), "an episode's last observation")?
        }
        None if truncated => {
            return Err(PyValueError::new_err(format!(
                "an episode was truncated without info[{FINAL_OBS:?}], whose value stands for the rest of it"
            )));
        }
        // Nothing follows a termination, so no target reads this.
        None => out.final_obs.copy_row(env, &out.obs, env),
    }
    if monitored && !info.contains(TOTALS)? {
        out.infos[env].set_unscored();
    }
    read_numbers(info, &mut out.infos[env])
}

fn read_numbers(info: &Bound<'_, PyDict>, out: &mut Info) -> PyResult<()> {
    for item in info.items() {
        let (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
        let Ok(key) = key.cast::<PyString>() else { continue };
        let part = |name| {
            let item = unless_refused(info.py(), value.get_item(name))?;
            item.map_or(Ok(None), |item| Codec::if_number(&item))
        };
        // Unlike `to_string`, this runs no signal handler whose exception it would drop.
        match &*key.to_string_lossy() {
            FINAL_OBS | TRUNCATED | FILLER => {}
            TOTALS if let (Some(sum), Some(length)) = (part("r")?, part("l")?) => {
                out.set_totals(sum, length as u64)
            }
            TRIAL if let (Some(index), Some(count)) = (part("episode")?, part("episodes")?) => {
                out.trial = Some(TrialPlace { episode: index as usize, episodes: count as usize })
            }
            key => {
                let number = Codec::if_number(&value)?;
                number.into_iter().for_each(|number| out.record(key.to_owned(), number));
            }
        }
    }
    Ok(())
}

/// SB3's `infos` for a step of built-in environments.
pub(crate) fn infos_of<'py>(
    py: Python<'py>,
    step: &VecStep,
    finished: &[Episode],
    observations: &Codec,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let infos: Vec<_> = step.endings.iter().map(|_| PyDict::new(py)).collect();
    for (info, ending) in infos.iter().zip(&step.endings) {
        info.set_item(intern!(py, TRUNCATED), *ending == Some(Ending::Truncated))?;
    }
    for (info, _) in infos.iter().zip(&step.filler).filter(|(_, is_filler)| **is_filler) {
        info.set_item(intern!(py, FILLER), true)?;
    }
    for &Episode { env, total_reward, length, .. } in finished {
        let info = &infos[env];
        let totals = PyDict::new(py);
        step.infos[env].iter().try_for_each(|(name, number)| info.set_item(name, number))?;
        totals.set_item("r", total_reward)?;
        totals.set_item("l", length)?;
        info.set_item(TOTALS, totals)?;
        if let Some(TrialPlace { episode, episodes }) = step.infos[env].trial {
            let place = [("episode", episode), ("episodes", episodes)];
            info.set_item(TRIAL, place.into_py_dict(py)?)?;
        }
        info.set_item(FINAL_OBS, observations.write(py, &step.final_obs, env)?)?;
    }
    Ok(infos)
}
