//! A header as a file among others: its names, its size, and the programs that include it.

use tolman_c::{save_c, to_c};
use tolman_policy::{Activation, Graph, Op, Policy};
use tolman_spaces::Space;

use crate::policies::{Design, GAUSSIAN};
use crate::program::{C, CPP, Folder};

fn plain(widths: &[usize]) -> Policy {
    Design::new(Space::unbounded(&[4]), 1, Space::discrete(2), GAUSSIAN)
        .mlp(widths, Activation::Tanh)
}

fn macro_of(header: &str, name: &str) -> usize {
    let (_, rest) = header.split_once(&format!("#define POLICY_{name} ")).unwrap();
    rest.lines().next().unwrap().parse().unwrap()
}

#[test]
fn it_can_be_included_twice_from_two_files_and_beside_other_policies() {
    let folder = Folder::with(&plain(&[3]));
    folder.export(&plain(&[5]), "2 -legs.v1.h");
    folder.export(&plain(&[]), "int.h");
    let includes = ["policy.h", "2 -legs.v1.h", "int.h", "policy.h"];
    let includes = includes.map(|name| format!("#include \"{name}\"\n")).concat();
    let other = "int other(void) { return policy_self_test() + policy_2_legs_v1_self_test(); }";
    let main = "int other(void);\nint main(void) { return other() + policy_self_test() + int_self_test(); }";
    folder.write("other.c", format!("{includes}{other}\n"));
    folder.write("main.c", format!("{includes}{main}\n"));
    folder.write("idle.c", includes);
    for compiler in [C, &format!("{CPP} -x c++")] {
        folder.compile(compiler, "main.c other.c idle.c");
        folder.run("./a.out");
    }
}

#[test]
fn two_policies_of_one_prefix_clash_although_their_weights_are_equal() {
    let design = || Design::new(Space::unbounded(&[4]), 1, Space::discrete(2), GAUSSIAN);
    let [raw, normalized] =
        [design(), design().normalized()].map(|design| design.mlp(&[3], Activation::Tanh));
    assert_eq!(raw.weights_hash(), normalized.weights_hash());
    let folder = Folder::with(&raw);
    folder.export(&normalized, "右.h");
    folder.write("main.c", "#include \"policy.h\"\n#include \"右.h\"\n");
    let errors = folder.refusal(C, "-c main.c");
    assert!(errors.contains("policy_act"), "{errors}");
}

#[test]
fn flags_that_remove_the_checks_for_nan_are_refused() {
    let folder = Folder::with(&plain(&[3]));
    let main = r#"#include "policy.h"
        #include <stdlib.h>
        int main(void) {
            const float observation[4] = {strtof("nan", 0), 0, 0, 0};
            int32_t action[1];
            policy_state state;
            if (policy_self_test_in(&state) != 0) return 1;
            return policy_act(&state, observation, action) != POLICY_BAD_OBSERVATION;
        }
    "#;
    folder.write("main.c", main);
    for flag in ["-Ofast", "-ffast-math", "-ffinite-math-only"] {
        let errors = folder.refusal("cc -O2", &format!("{flag} main.c"));
        assert!(errors.contains("add -fno-finite-math-only"), "{errors}");
        folder.compile("cc -O2", &format!("{flag} -fno-finite-math-only main.c"));
        folder.run("./a.out");
    }
}

#[test]
fn the_documented_plug_in_builds_only_for_the_policy_that_it_fits() {
    let page = std::fs::read_to_string("../../docs/c.md").unwrap().replace('\r', "");
    let (_, recipe) = page.split_once("**Unity**").unwrap();
    let between = |start, end| recipe.split_once(start).unwrap().1.split_once(end).unwrap().0;
    for (inputs, actions, fits) in [
        (3, Space::unbounded(&[1]), true),
        (3, Space::discrete(2), false),
        (3, Space::unbounded(&[2]), false),
        (4, Space::unbounded(&[1]), false),
    ] {
        let design = Design::new(Space::unbounded(&[inputs]), 1, actions, GAUSSIAN);
        let folder = Folder::with(&design.mlp(&[3], Activation::Tanh));
        folder.write("agent.c", between("```c\n", "```"));
        let line = format!("cc {}", between("`cc ", "`"));
        folder.run(&if fits { line } else { format!("! {line}") });
    }
}

#[test]
fn text_from_the_policy_stays_text() {
    let text = "*/\n#error out\n/* ??/\n\\\n\r\0 \" é \u{202e} $_act( $$ *\\\n/ ??/";
    let keys =
        ["", "1st", "NAN", "a.b", "a_b", "a_b_2", "class", "class_", "errno", "int32_t", "é", text];
    let fields = keys.map(|key| (key, Space::discrete(2))).into_iter();
    let space = Space::dict(fields.chain([("a", Space::dict([("b", Space::discrete(2))]))]));
    let mut design = Design::new(space.clone(), 1, space, GAUSSIAN);
    design.origin.algo = text.into();
    design.origin.labels =
        [(text, text), ("robot", "arm 7")].map(|(key, value)| (key.into(), value.into())).into();
    let mut graph = design.input();
    graph.push(text, Op::Dense { outputs: 2 }).unwrap();
    let folder = Folder::with(&design.finish(graph));

    let header = folder.read("policy.h");
    assert!(header.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)));
    assert!(header.contains(" * robot: arm 7\n"));
    let members =
        header.lines().filter_map(|line| line.strip_prefix("    int32_t ")?.split_once("; /*"));
    let members: Vec<_> = members.map(|(name, _)| name).take(13).collect();
    let expected = "field error_out_act field_1st nan a_b_3 a_b_4 a_b a_b_2 class_2 class_ errno_ int32_t_ field_2";
    assert_eq!(members.join(" "), expected);
    let main = "#include <errno.h>\n#include \"policy.h\"\nint main(void) { return policy_self_test(); }\n";
    folder.write("main.c", main);
    folder.compile(CPP, "-x c++ -c main.c");
    folder.compile(C, "main.c");
    folder.run("./a.out");
}

#[test]
fn it_holds_only_what_the_policy_needs() {
    let header = to_c(&plain(&[64; 6]), "policy").unwrap();
    assert!(header.contains("policy_tanh(") && !header.contains("policy_convolve("));
    // Six layers take turns in the room of two.
    assert_eq!(macro_of(&header, "RAM_BYTES"), 4 * (4 + 2 * 64));
    let beside_weights = macro_of(&header, "FLASH_BYTES") - 4 * macro_of(&header, "WEIGHTS");
    assert!(beside_weights < 200, "{beside_weights}");

    let design = Design::new(Space::bytes(&[84, 84, 3]), 1, Space::discrete(2), GAUSSIAN);
    let header = to_c(&design.mlp(&[], Activation::Tanh), "policy").unwrap();
    let beside_weights = macro_of(&header, "FLASH_BYTES") - 4 * macro_of(&header, "WEIGHTS");
    assert!(beside_weights < 400, "{beside_weights}");
}

#[test]
fn a_network_may_read_nothing() {
    let mut graph = Graph::default();
    graph.add("", Op::Weights(2), &[]).unwrap();
    let observations = Space::tuple([Space::discrete(2), Space::discrete(3)]);
    let folder =
        Folder::with(&Design::new(observations, 2, Space::discrete(2), GAUSSIAN).finish(graph));
    folder
        .write("main.c", "#include \"policy.h\"\nint main(void) { return policy_self_test(); }\n");
    folder.compile(C, "main.c");
    folder.run("./a.out");
}

#[test]
fn the_arduino_example_balances_a_simulated_pole() {
    let folder = Folder::with(&Policy::load("../policy/examples/cart-pole.tolman").unwrap());
    folder.write("cart_pole.ino", include_str!("../../examples/cart_pole/cart_pole.ino"));
    folder.write("arduino.cpp", include_str!("arduino.cpp"));
    folder.compile(CPP, "arduino.cpp");
    assert_eq!(String::from_utf8(folder.run("./a.out")).unwrap(), "upright for 10000 ms\n");
}

#[test]
fn saving_replaces_only_an_earlier_header() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("main.c");
    std::fs::write(&path, "").unwrap();
    save_c(&plain(&[]), &path).unwrap();
    save_c(&plain(&[3]), &path).unwrap();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), to_c(&plain(&[3]), "main").unwrap());
    for own in ["int main(void) { return 0; }", "/* A"] {
        std::fs::write(&path, own).unwrap();
        let error = save_c(&plain(&[]), &path).unwrap_err().to_string();
        assert!(error.contains("main.c: it exists, and is not a C header that Tolman"), "{error}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), own);
    }
}
