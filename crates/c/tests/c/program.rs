//! Builds and runs programs around a header.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tolman_policy::Policy;
use tolman_spaces::{Batch, Layout, Plane, Space};

const WARNINGS: &str = "-pedantic -Wall -Wextra -Wshadow -Wconversion -Wdouble-promotion -Werror";
pub const C: &str =
    "cc -std=c99 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";
pub const CPP: &str = "c++ -std=c++11 -O2";

/// A folder to compile in.
pub struct Folder(TempDir);

impl Folder {
    /// One with a `policy.h`.
    pub fn with(policy: &Policy) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.export(policy, "policy.h");
        folder
    }

    pub fn export(&self, policy: &Policy, name: &str) {
        tolman_c::save_c(policy, self.0.path().join(name)).unwrap();
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    #[track_caller]
    pub fn compile(&self, compiler: &str, arguments: &str) {
        self.run(&format!("{compiler} {WARNINGS} {arguments} -lm"));
    }

    /// The messages of a compiler, which must fail.
    #[track_caller]
    pub fn refusal(&self, compiler: &str, arguments: &str) -> String {
        String::from_utf8_lossy(&self.run(&format!("! {compiler} {arguments} -lm 2>&1"))).into()
    }

    /// What a line of the shell prints. It must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Vec<u8> {
        let mut shell = Command::new("sh");
        // Nothing here has a heap, and looking for leaks needs rights that containers may lack.
        shell.args(["-c", line]).current_dir(&self.0).env("ASAN_OPTIONS", "detect_leaks=0");
        let output = shell.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{line}: {}\n{errors:.4000}", output.status);
        output.stdout
    }
}

/// What `policy_act` did in one step.
pub struct Answer {
    pub status: i32,
    /// The action's elements afterwards.
    pub action: Vec<f64>,
}

/// Passes the self-test, and then acts on each row, in episodes of some length.
///
/// Dict keys must be their members' names, and those that begin with `critic` must have none.
pub fn play(policy: &Policy, observations: &Batch, episode: usize) -> Vec<Answer> {
    let folder = Folder::with(policy);
    folder.write("main.c", driver(policy, episode));
    folder.compile(C, "main.c");
    folder.compile(CPP, "-x c++ -c main.c");

    let mut input = Vec::new();
    for row in (0..observations.rows()).map(|row| observations.row(row)) {
        let elements = row.layout().elements().filter(|(leaf, _)| !leaf.path.starts_with("critic"));
        elements.for_each(|(leaf, index)| input.extend(row.element(leaf, index).to_ne_bytes()));
    }
    folder.write("input", input);
    let output = folder.run("./a.out <input");
    let numbers: Vec<_> = output.as_chunks().0.iter().map(|&x| f64::from_ne_bytes(x)).collect();
    let rows = numbers.chunks(1 + policy.action_layout().elements().count());
    assert_eq!(rows.len(), observations.rows());
    rows.map(|row| Answer { status: row[0] as i32, action: row[1..].into() }).collect()
}

/// A program that reads observations and writes each status and action, all as `double`.
fn driver(policy: &Policy, episode: usize) -> String {
    let (observation, reads) = argument("observation", policy.observation_layout(), "uint8_t");
    let (action, writes) = argument("action", policy.action_layout(), "int32_t");
    let each = |arrays: Vec<Array>, statement: &dyn Fn(&str) -> String| -> String {
        let visit = |Array { of, pointer, len }| {
            format!("for ({of} *p = {pointer}; p < {pointer} + {len}; p++) {}\n", statement(of))
        };
        arrays.into_iter().map(visit).collect()
    };
    let reads =
        each(reads, &|of| format!("{{ if (!fread(&x, 8, 1, stdin)) return 0; *p = ({of})x; }}"));
    let writes = each(writes, &|_| "put((double)*p);".into());
    format!(
        r#"#include "policy.h"
        #include <stdio.h>
        #include <string.h>
        static void put(double x) {{ fwrite(&x, 8, 1, stdout); }}
        int main(void) {{
            static {observation};
            static {action};
            policy_state state;
            double x;
            if (sizeof state != POLICY_RAM_BYTES) return 100;
            if (policy_self_test() != 0) return 101;
            memset(&state, 0xff, sizeof state);
            for (int step = 0;; step++) {{
                if (step % {episode} == 0) policy_reset(&state);
                {reads}
                put(policy_act(&state, observation, action));
                {writes}
            }}
        }}"#
    )
}

struct Array {
    of: &'static str,
    pointer: String,
    len: usize,
}

/// An argument's declaration and its arrays, with the types that the documentation gives.
fn argument(name: &str, layout: &Layout, for_bytes: &'static str) -> (String, Vec<Array>) {
    let is_struct = matches!(layout.space(), Space::Dict(_) | Space::Tuple(_));
    let mut arrays = Vec::new();
    for leaf in layout.leaves().iter().filter(|leaf| !leaf.path.starts_with("critic")) {
        let of = match leaf.plane {
            Plane::Floats => "float",
            Plane::Bytes => for_bytes,
            Plane::Ints if leaf.bounds(0).1 > 3e9 => "int64_t",
            Plane::Ints => "int32_t",
        };
        let address = if leaf.shape.is_empty() { "&" } else { "" };
        let member = format!("{address}{name}->{}", leaf.path.replace('.', "_"));
        arrays.push(Array {
            of,
            pointer: if is_struct { member } else { name.into() },
            len: leaf.range.len(),
        });
    }
    let declaration = match is_struct {
        true => format!("policy_{name} {name}[1]"),
        false => format!("{} {name}[POLICY_{}_SIZE]", arrays[0].of, name.to_uppercase()),
    };
    (declaration, arrays)
}
