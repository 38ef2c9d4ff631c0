use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_spaces::{Batch, Layout, Plane, Rng, Space};

pub fn batch(space: &Space, rows: usize) -> Batch {
    Batch::new(&Layout::new(space).unwrap(), rows)
}

fn any_space() -> impl Strategy<Value = Space> {
    let shape = || prop::collection::vec(1usize..4, 0..4);
    let leaf = prop_oneof![
        (shape(), -5f32..5.0, 0f32..3.0).prop_map(|(s, low, span)| Space::uniform_box(
            &s,
            low,
            low + span
        )),
        shape().prop_map(|shape| Space::unbounded(&shape)),
        Just(Space::vector(&[2.0, f32::NEG_INFINITY, f32::MIN], &[f32::INFINITY, -2.0, f32::MAX])),
        shape().prop_map(|shape| Space::bytes(&shape)),
        shape().prop_map(|shape| Space::integers(&shape, -3, 9)),
        Just(Space::integers(&[2], i64::MIN, i64::MAX)),
        shape().prop_map(|shape| Space::multi_binary(&shape)),
        (-4i64..4, 1usize..6).prop_map(|(start, n)| Space::discrete_from(start, n)),
        prop::collection::vec(1usize..5, 1..4).prop_map(|counts| Space::multi_discrete(&counts)),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..4).prop_map(Space::Tuple),
            prop::collection::btree_map("[a-c.]{1,2}", inner, 1..4).prop_map(Space::Dict),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn samples_are_members_that_flatten_and_survive_serde(space in any_space(), seed: u64) {
        let (mut batch, mut rng) = (batch(&space, 3), Rng::new(seed));
        (0..3).for_each(|row| batch.row_mut(row).sample(&mut rng));
        for row in 0..3 {
            prop_assert_eq!(batch.row(row).check(), Ok(()));
            prop_assert_eq!(batch.row(row).check_finite(), Ok(()));
            prop_assert_eq!(batch.row(row).flatten().unwrap().len(), batch.layout().features());
        }
        let bytes = rmp_serde::to_vec_named(&batch).unwrap();
        prop_assert_eq!(rmp_serde::from_slice::<Batch>(&bytes).unwrap(), batch);
    }
}

#[test]
fn discrete_honours_its_start() {
    let (mut value, mut rng) = (batch(&Space::discrete_from(-1, 3), 1), Rng::new(0));
    let mut counts = [0; 3];
    for _ in 0..3000 {
        value.row_mut(0).sample(&mut rng);
        counts[(value.row(0).discrete().unwrap() + 1) as usize] += 1;
    }
    assert!(counts.iter().all(|count| (900..1100).contains(count)), "{counts:?}");

    value.row_mut(0).set_discrete(-1).unwrap();
    assert_eq!(value.row(0).flatten().unwrap(), [1.0, 0.0, 0.0]);
    value.row_mut(0).set_discrete(2).unwrap();
    let error = value.row(0).flatten().unwrap_err().to_string();
    assert_eq!(error, "element 0 is 2, which is not between -1 and 1");
}

#[test]
fn a_matrix_of_choices_is_one_hot_per_element() {
    let space =
        Space::MultiDiscrete { shape: vec![2, 2], counts: vec![2, 3, 4, 5], starts: vec![0; 4] };
    let mut value = batch(&space, 1);
    value.row_mut(0).set(&[1i64, 0, 3, 2]).unwrap();
    let expected = [0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0].map(|x| x as f32);
    assert_eq!(value.row(0).flatten().unwrap(), expected);
    assert_eq!(value.row(0).array::<i64>().unwrap()[[1, 0]], 3);
}

#[test]
fn key_order_never_matters_and_a_missing_key_gives_its_path() {
    let (a, b) = (("a", Space::discrete(2)), ("b", Space::unbounded(&[1])));
    let inner = Space::dict([b.clone(), a.clone()]);
    assert_eq!(inner, Space::dict([a, b]));

    let value = batch(&Space::dict([("arm", Space::tuple([inner]))]), 1);
    let error = value.row(0).field("arm").unwrap().field("0").unwrap().field("c").unwrap_err();
    assert_eq!(error.to_string(), "no field `arm.0.c`; the fields there are: `a`, `b`");
}

#[test]
fn arrays_put_the_batch_axis_first() {
    let space = Space::dict([("a", Space::unbounded(&[1])), ("b", Space::unbounded(&[2, 3]))]);
    let mut values = batch(&space, 4);
    values.row_mut(3).field("b").unwrap().set(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    let array = values.array::<f32>(&["b"]).unwrap();
    assert_eq!((array.shape(), array[[3, 1, 0]], array.sum()), (&[4, 2, 3][..], 4.0, 21.0));
    assert_eq!(batch(&space, 0).array::<f32>(&["b"]).unwrap().shape(), [0, 2, 3]);
}

#[test]
fn wrong_sizes_and_types_are_named() {
    let mut value = batch(&Space::dict([("x", Space::unbounded(&[3]))]), 1);
    let mut row = value.row_mut(0);
    assert!(row.set(&[0.0; 3]).unwrap_err().to_string().contains("pick one of the fields `x`"));
    let mut field = row.field("x").unwrap();
    let short = field.set(&[0.0; 2]).unwrap_err().to_string();
    assert_eq!(short, "wrong value at `x`: 2 numbers given for a space of 3");
    assert!(field.set_discrete(0).unwrap_err().to_string().contains("holds f32, not i64"));
}

#[test]
fn impossible_spaces_are_refused() {
    let deep = (0..40).fold(Space::discrete(2), |space, _| Space::tuple([space]));
    for (space, cause) in [
        (Space::discrete(0), "at least one choice"),
        (Space::discrete(usize::MAX), "more than 16777216"),
        (Space::discrete_from(i64::MAX, 2), "start"),
        (Space::unbounded(&[2, 0]), "no elements"),
        (Space::unbounded(&[usize::MAX, 2]), "more than 16777216"),
        (Space::uniform_box(&[1], 1.0, 0.0), "from 1 to 0"),
        (Space::uniform_box(&[1], f32::NAN, 0.0), "from NaN"),
        (Space::vector(&[0.0; 3], &[1.0; 2]), "2 upper bounds"),
        (Space::new_box(Plane::Bytes, &[1], &[0.0], &[300.0]), "no u8 box"),
        (Space::dict([("a", Space::tuple([]))]), "at `a`"),
        (deep, "levels deep"),
    ] {
        let error = Layout::new(&space).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
