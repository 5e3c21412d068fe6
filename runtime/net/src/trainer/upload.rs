//! Checks a trajectory's arrays, and makes its file.

use anyhow::{Context, Result, ensure};
use rldb_tensor::{DataType, Tensor};
use rldb_wire::limits;
use rldb_wire::training::Array;

pub fn npz(arrays: Vec<Array>) -> Result<Vec<u8>> {
    let mut tensors: Vec<(String, Tensor)> = Vec::new();
    for Array { name, dtype, shape, data } in arrays {
        ensure!((1..=200).contains(&name.len()), "an array's name must have 1 to 200 bytes");
        // It becomes a path if someone unzips the file.
        let is_path = name.split(['/', '\\']).any(|part| part.is_empty() || part == "..");
        ensure!(!is_path && !name.contains(char::is_control), "{name:?} cannot name an array");
        ensure!(tensors.iter().all(|(other, _)| *other != name), "two arrays are named {name:?}");
        ensure!(shape.len() <= limits::AXES, "{name:?} has too many axes");
        let data_type = DataType::from_numpy_code(&dtype);
        let data_type = data_type.with_context(|| format!("{name:?} has an unknown dtype"))?;
        let shape = shape.into_iter().map(usize::try_from).collect::<Result<_, _>>()?;
        let tensor = Tensor::from_bytes(data_type, shape, data.into());
        let tensor = tensor.with_context(|| format!("{name:?}"))?;
        tensors.push((name, tensor));
    }
    let rows = |wanted: &str| {
        let found = tensors.iter().find(|(name, _)| name == wanted);
        found.and_then(|(_, tensor)| tensor.shape().first().copied())
    };
    let steps = rows("rewards").context("it has no rewards")?;
    ensure!(rows("actions") == Some(steps), "it needs one action for each reward");
    let names = tensors.iter().map(|(name, _)| name.as_str());
    let observed: Vec<_> =
        names.filter(|name| *name == "observations" || name.starts_with("obs.")).collect();
    ensure!(
        !observed.is_empty() && observed.iter().all(|name| rows(name) == Some(steps + 1)),
        "it needs one observation for each reward, and the last"
    );
    rldb_arrays::encode_plain_npz(&tensors)
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use prost::Message;
    use rldb_wire::training::{ModelQuery, Receipt, Rejection, Trajectory};

    use super::*;
    use crate::trainer::store::AgentId;

    fn trajectory(observed: &str) -> Vec<u8> {
        let array = |(name, dtype, shape, bytes): (&str, &str, &[u64], usize)| Array {
            name: name.into(),
            dtype: dtype.into(),
            shape: shape.into(),
            data: vec![1; bytes].into(),
        };
        let arrays = [
            (observed, "u1", &[2, 2][..], 4),
            ("actions", "i8", &[1], 8),
            ("rewards", "f2", &[1], 2),
            ("x", "b1", &[], 1),
        ];
        Trajectory { agent: "a".into(), sequence: 1, arrays: arrays.map(array).into() }
            .encode_to_vec()
    }

    #[test]
    fn a_fuzzed_upload_is_refused_or_makes_a_file_that_holds_its_arrays() {
        let target = rldb_fuzz::Target::new("training messages").tokens(&[b"/", b"..", b"\\"]);
        target.cap_mb(4).bytes(&["observations", "obs.a/b"].map(trajectory), |bytes| {
            let _ = (ModelQuery::decode(bytes), Receipt::decode(bytes), Rejection::decode(bytes));
            let Ok(sent) = Trajectory::read(Bytes::copy_from_slice(bytes)) else { return false };
            let file = AgentId::new(&sent.agent).and_then(|_| npz(sent.arrays.clone()).ok());
            let Some(file) = file else { return false };
            let stored = rldb_arrays::Arrays::decode(&file).unwrap();
            for array in &sent.arrays {
                let kept = stored.get(&array.name).unwrap().unwrap();
                // The reader makes every true a 1.
                assert!(kept.bytes() == array.data || kept.data_type() == DataType::Bool);
            }
            true
        });
    }
}
