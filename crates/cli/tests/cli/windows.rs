//! Windows has its own locks, forbids renaming open files, and has no signal for a closed console.

use std::fs::{self, File};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;
use std::{mem, ptr};

use windows_sys::Win32::Foundation::FARPROC;
use windows_sys::Win32::System::Console::CTRL_CLOSE_EVENT;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::{
    CreateRemoteThread, LPTHREAD_START_ROUTINE, WaitForSingleObject,
};

use crate::Shell;

const TRAIN: &str = "train ppo CartPole-v1 --n-envs 1 --set params.n_steps=64 \
    --set params.n_epochs=1 --out run --quiet";

/// Starts a run that only the test can end, and waits until it trains.
fn endless(shell: &Shell) -> Child {
    let mut command = shell.command(&format!("{TRAIN} --steps 1e12 --json"));
    let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
    while fs::read_to_string(shell.path("run/monitor.csv")).map_or(0, |log| log.lines().count()) < 3
    {
        assert!(process.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(10));
    }
    process
}

#[test]
fn a_second_process_is_refused_the_folder() {
    let shell = Shell::new();
    let mut first = endless(&shell);
    let second = shell.run("resume run --steps 64");
    first.kill().and_then(|()| first.wait()).unwrap();
    let said = String::from_utf8_lossy(&second.stderr);
    assert!(said.contains("another process is running in run"), "{second:?}");
}

#[test]
fn a_run_goes_on_while_a_spreadsheet_holds_its_log() {
    let shell = Shell::new();
    shell.json(&format!("{TRAIN} --steps 128 --set eval.every=256 --set eval.episodes=1"));
    let log = || String::from_utf8(shell.read("run/progress.csv")).unwrap();
    assert!(!log().contains("eval/"));
    // Others may read and write, but not delete.
    let _held =
        File::options().read(true).share_mode(3).open(shell.path("run/progress.csv")).unwrap();
    shell.json("resume run --steps 384 --quiet");

    let log = log();
    let steps = Vec::from_iter(log.lines().skip(1).filter_map(|row| row.split(',').next()));
    assert_eq!(steps, ["64", "128", "192", "256", "320", "384"]);
    assert!(log.contains("eval/"));
}

#[test]
fn closing_the_console_saves() {
    let shell = Shell::new();
    let mut process = endless(&shell);
    close_console(&mut process);
    // The status tells nothing: a process ends its threads as it exits, so the kill may still land.
    let summary = process.wait_with_output().unwrap().stdout;
    let summary: serde_json::Value = serde_json::from_slice(&summary).unwrap();
    assert!(summary["steps"].as_u64() > Some(0));
    assert_eq!(shell.json("inspect run/checkpoint.tolman")["steps"], summary["steps"]);
}

/// Does as Windows does: runs the process's handlers on a new thread, and kills it when they return.
#[allow(unsafe_code, reason = "no safe call sends this event")]
fn close_console(process: &mut Child) {
    // SAFETY: The names end in a zero, and the handle is the child's. `CtrlRoutine` is the start of
    // a thread that takes the event, and lies at the same address in every process.
    unsafe {
        let library = GetModuleHandleA(c"kernel32.dll".as_ptr().cast());
        let routine = GetProcAddress(library, c"CtrlRoutine".as_ptr().cast());
        assert!(routine.is_some());
        let routine = mem::transmute::<FARPROC, LPTHREAD_START_ROUTINE>(routine);
        let event = ptr::without_provenance(CTRL_CLOSE_EVENT as usize);
        let handle = process.as_raw_handle();
        let thread = CreateRemoteThread(handle, ptr::null(), 0, routine, event, 0, ptr::null_mut());
        WaitForSingleObject(thread, 60_000);
    }
    // It may be exiting already.
    let _ = process.kill();
}
