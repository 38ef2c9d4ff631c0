//! Small files that claim, or unfold into, something huge.

use tolman_import::import_sb3;

use crate::files::{Unzipped, assert_refused, import_bytes, replaced};

#[track_caller]
fn assert_refused_cheaply(model: Unzipped, words: &str) {
    let zip = model.zip();
    let memory = allocation_counter::measure(|| assert_refused(import_bytes(&zip, None), words));
    assert!(memory.bytes_max < 48 << 20, "{} bytes", memory.bytes_max);
}

fn with_space(pickle: &[&[u8]]) -> Unzipped {
    Unzipped::model("ppo").with_pickle("observation_space", &pickle.concat())
}

/// `ppo`, with a change to the pickle of its tensors.
fn with_tensors(old: &[u8], new: &[u8]) -> Unzipped {
    let model = Unzipped::model("ppo");
    let tensors = Unzipped::new(&model.0["policy.pth"]);
    let pickle = replaced(&tensors.0["archive/data.pkl"], old, new);
    model.with("policy.pth", tensors.with("archive/data.pkl", pickle).zip())
}

#[test]
fn a_huge_file_is_not_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(513 << 20).unwrap();
    assert_refused(import_sb3(file.path(), None), "more than 512 MiB");
}

#[test]
fn a_zip_may_not_expand_without_bound() {
    let zeros = vec![0; 40 << 20];
    assert_refused_cheaply(
        Unzipped::model("ppo").with("policy.pth", zeros.clone()),
        "unpacks to over",
    );
    let inner = Unzipped([("archive/data.pkl".into(), zeros)].into()).zip();
    assert_refused_cheaply(Unzipped::model("ppo").with("policy.pth", inner), "unpacks to over");
}

#[test]
fn json_is_limited_in_size_and_depth() {
    let with = |json: String| Unzipped::model("ppo").with("data", format!(r#"{{"x":{json}}}"#));
    assert_refused_cheaply(with(format!("[{}0]", "0,".repeat(2_000_000))), "over 100000 values");
    assert_refused_cheaply(with("[".repeat(50_000)), "recursion limit");
}

#[test]
fn a_pickle_is_limited_in_length_and_cheap_at_any_depth() {
    let nested = |depth| with_space(&[b"\x80\x04N", &vec![0x85; depth], b"."]);
    assert_refused_cheaply(nested(200_000), "a tuple or list stands where");
    assert_refused_cheaply(nested(300_000), "over 250000 instructions");
}

#[test]
fn the_memo_copies_nothing() {
    // Each step pairs the last value with itself.
    let doubling = with_space(&[b"\x80\x04N", &b"q\x00h\x00\x86".repeat(10_000), b"."]);
    assert_refused_cheaply(doubling, "a tuple or list stands where");
    let cycle = with_space(&[b"\x80\x04]r\xff\xff\xff\xffj\xff\xff\xff\xffa."]);
    assert_refused_cheaply(cycle, "a tuple or list stands where");
}

#[test]
fn claimed_lengths_are_checked_first() {
    assert_refused_cheaply(with_space(&[b"\x80\x04\x8e", &[0x7f; 8], b"."]), "cut short");
    let choices = b"\x80\x02cgym.spaces.discrete\nDiscrete\n)\x81}\x8c\x01nJ\x00\x00\x80\x00sb.";
    assert_refused_cheaply(with_space(&[choices]), "over 4194304 elements");
    let array = |length: &[u8]| {
        let start =
            b"\x80\x05cgym.spaces.box\nBox\n)\x81}\x8c\x03lowcnumpy.core.numeric\n_frombuffer\n(";
        let dtype = b"cnumpy\ndtype\n\x8c\x02f4\x85RK\x03\x8c\x01<\x86b";
        with_space(&[start, b"C\x04zero", dtype, length, b"\x85\x8c\x01CtRsb."])
    };
    assert_refused_cheaply(array(b"J\xff\xff\xff\x7f"), "over 4194304 elements");
    assert_refused_cheaply(array(b"K\x02"), "does not fit its 4 bytes");
}

#[test]
fn a_tensor_must_fit_its_storage_and_the_budget() {
    // The first layer's shape is (8, 3).
    assert_refused_cheaply(
        with_tensors(b"K\x08K\x03\x86", b"K\x09K\x03\x86"),
        "does not fit its 96 bytes",
    );
    assert_refused_cheaply(
        with_tensors(b"K\x08K\x03\x86", b"J\xff\xff\xff\x7fK\x03\x86"),
        "unpacks to over",
    );
}
