/// TEMP
pub struct Report;
/// TEMP
pub fn check_env() {}
