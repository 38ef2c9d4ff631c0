//! Imports the models that `scripts/record_sb3_zips.py` recorded, whole and damaged.

mod cases;
mod damage;
mod files;
mod limits;
mod parity;
mod refusals;
mod warnings;
