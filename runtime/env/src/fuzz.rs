//! Whatever a model's metadata or the far end of the bridge says is taken or refused.

use anyhow::Result;
use rldb_fuzz::Target;

use crate::{Environments, Order, Slot, Spec, Wrapped, Wrapper, Wrappers};

const JSON_WORDS: &[&[u8]] = &[b"null", b"[]", b"{}", b"[", b",", b"\"", b"true", b"0,", b"999999"];

const IMAGE: &str = r#"{"id":"a","observation":[{"key":null,"dtype":"uint8","shape":[3,4,3]}],
"action":{"shape":[],"is_discrete":true,"low":[0],"high":[5]},"has_masks":false,"warnings":[]}"#;
const PARTS: &str = r#"{"id":"b","observation":[{"key":"observation","dtype":"float32","shape":[2]},
{"key":"g","dtype":"int64","shape":[1]}],"max_episode_steps":9,"step_s":0.1,"has_masks":true,
"action":{"shape":[2],"is_discrete":false,"low":[-1,null],"high":[1,null]},"warnings":["w"]}"#;

/// Observes ones, in whatever shape it was described with.
struct FakeOnes(Spec);

impl Environments for FakeOnes {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn advance(&mut self, slots: &mut [Slot]) -> Result<()> {
        slots[0].observation.resize(self.0.observation_len(), 1.0);
        Ok(())
    }
}

fn steps(spec: &Spec, wrappers: &[Wrapper]) -> bool {
    let Ok(mut wrapped) = Wrapped::new(Box::new(FakeOnes(spec.clone())), wrappers, 1) else {
        return false;
    };
    let (mut slots, length) = ([Slot::default()], wrapped.spec().observation_len());
    // Large ones differ only in taking longer.
    if length.max(spec.observation_len()) < 10_000 {
        for order in [Order::Reset { seed: 0 }, Order::Step] {
            slots[0].order = order;
            wrapped.advance(&mut slots).unwrap();
            assert_eq!(slots[0].observation.len(), length);
        }
    }
    true
}

#[test]
fn wrappers_in_metadata() {
    let specs = [IMAGE, PARTS].map(|text| Spec::parse(text.as_bytes()).unwrap());
    let seeds = [
        r#"[{"name":"a.AtariWrapper","kwargs":{"screen_size":2,"noop_max":3}},
        {"name":"VecFrameStack","kwargs":{"n_stack":4,"channels_order":"first"}}]"#,
        r#"[{"name":"WarpFrame","kwargs":{"height":2,"width":3}},{"name":"Monitor"},
        {"name":"FrameStack","kwargs":{"num_stack":2,"padding_type":"reset"}}]"#,
        r#"[{"name":"TimeFeatureWrapper","kwargs":{"max_steps":5}},
        {"name":"VecFrameStack","kwargs":{"n_stack":2,"fill":{"g":[0.5]}}}]"#,
    ];
    Target::new("Wrappers in a model's metadata").tokens(JSON_WORDS).bytes(&seeds, |bytes| {
        let mut listed = Wrappers::default();
        listed.add_listed(&String::from_utf8_lossy(bytes)).is_ok()
            && specs.iter().any(|spec| steps(spec, &listed.list))
    });
}

#[test]
fn description_of_an_environment() {
    let warp = Wrapper::Warp { height: 2, width: 2 };
    let lists = [[Wrapper::TIME_FEATURE, Wrapper::stack(2)], [warp, Wrapper::Scale]];
    // An observation at the limit, as float64, with its padding.
    let target = Target::new("Gymnasium bridge: description").tokens(JSON_WORDS).cap_mb(512);
    target.bytes(&[IMAGE, PARTS], |bytes| {
        Spec::parse(bytes).is_ok_and(|spec| lists.iter().any(|wrappers| steps(&spec, wrappers)))
    });
}

#[test]
fn a_shape_that_overflows_or_bounds_that_do_not_fit_are_refused() {
    for (from, to, cause) in [
        ("[3,4,3]", "[4294967296,4294967296,3]", "limit"),
        (r#""high":[5]"#, r#""high":[]"#, "bounds"),
    ] {
        let error = Spec::parse(IMAGE.replace(from, to).as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
