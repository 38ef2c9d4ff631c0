use std::time::Duration;

use tolman_log::{Metric, Metrics, rate};

#[test]
fn keys_are_sorted_and_the_latest_value_wins() {
    let mut metrics = Metrics::default();
    metrics.record("b", 1_u64);
    metrics.record(String::from("a"), "text");
    metrics.record("b", true);
    let pairs: Vec<_> = metrics.iter().collect();
    assert_eq!(pairs, [("a", &Metric::Text("text".into())), ("b", &Metric::Bool(true))]);
    assert_eq!(metrics.get("c"), None);
    metrics.clear();
    assert!(metrics.is_empty());
}

#[test]
fn conversions_keep_the_number() {
    assert_eq!(Metric::from(3e-4_f32), Metric::Real(3e-4));
    assert_eq!(Metric::from(f32::NEG_INFINITY), Metric::Real(f64::NEG_INFINITY));
    assert_eq!(Metric::from(7_usize), Metric::Integer(7));
    assert_eq!(Metric::from(u64::MAX), Metric::Real(1.8446744073709552e19));
    assert_eq!(Metric::from(-2_i64).as_f64(), Some(-2.0));
    assert_eq!(Metric::from(true).as_f64(), Some(1.0));
    assert_eq!(Metric::from("1").as_f64(), None);
}

#[test]
fn rates_are_finite_for_any_clock() {
    assert_eq!(rate(100, Duration::from_millis(500)), 200.0);
    for count in [0, 1, u64::MAX] {
        for elapsed in [Duration::ZERO, Duration::from_nanos(1), Duration::MAX] {
            assert!(rate(count, elapsed).is_finite());
        }
    }
}
