//! Logs that another program has open, which on Windows forbids replacing them.

use std::fs::{self, File};
use std::path::Path;

use tolman_log::{CsvWriter, Start, Writer};

use crate::support::{log_losses, one, read, scratch};

const STEP: &str = "time/total_timesteps";

/// Opens a file as a spreadsheet does, so that on Windows nobody may delete it.
fn hold(path: &Path, #[cfg_attr(not(windows), expect(unused))] others_may_write: bool) -> File {
    let mut options = File::options();
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(
        &mut options,
        if others_may_write { 3 } else { 1 },
    );
    options.read(true).open(path).unwrap()
}

#[test]
fn a_held_log_takes_new_columns_and_is_cut_back() {
    let (folder, path) = scratch();
    let mut writer = CsvWriter::open(&path, Start::Overwrite).unwrap();
    writer.write(1, &one("loss", 0.5)).unwrap();
    let _held = hold(&path, true);
    writer.write(2, &one("late", 7_i64)).unwrap();
    log_losses(Ok(writer), &[(3, 0.25), (4, 0.125)]);
    assert_eq!(read(&path), format!("{STEP},loss,late\n1,0.5,\n2,,7\n3,0.25,\n4,0.125,\n"));

    log_losses(CsvWriter::open(&path, Start::KeepUpTo(1)), &[(2, 0.75)]);
    assert_eq!(read(&path), format!("{STEP},loss,late\n1,0.5,\n2,0.75,\n"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_kill_while_a_held_log_is_written_over_loses_no_row() {
    let [old, new] = [format!("{STEP}\n1\n2\n3\n"), format!("{STEP},loss\n1,\n2,\n3,\n")];
    for (start, kept) in
        [(Start::Append, new.clone()), (Start::Overwrite, format!("{STEP},loss\n"))]
    {
        for length in 0..=new.len() {
            let (folder, path) = scratch();
            let pending = folder.path().join(format!(".{:08x}.pending", crc32c::crc32c(b"log")));
            fs::write(&pending, &new).unwrap();
            fs::write(&path, [&new[..length], old.get(length..).unwrap_or("")].concat()).unwrap();
            log_losses(CsvWriter::open(&path, start), &[(4, 0.5)]);
            assert_eq!(read(&path), format!("{kept}4,0.5\n"), "{length}");
            assert!(!pending.exists());
        }
    }
}

#[cfg(windows)]
#[test]
fn a_log_that_may_not_be_written_is_refused_and_left_alone() {
    let (folder, path) = scratch();
    log_losses(CsvWriter::open(&path, Start::Overwrite), &[(1, 0.5)]);
    let _held = hold(&path, false);
    let error = CsvWriter::open(&path, Start::KeepUpTo(0)).unwrap_err();
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    assert_eq!(read(&path), format!("{STEP},loss\n1,0.5\n"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
