//! How a message crosses the socket: encoded, and followed by any number of byte strings that are
//! too large to be worth copying into it.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Up to this size, memory is set aside for a part before any of it has come.
const TRUSTED_BYTES: u64 = 4 << 20;

pub type Attachments = Vec<Vec<u8>>;

pub fn send(mut to: impl Write, message: &impl Serialize, attachments: &[&[u8]]) -> io::Result<()> {
    let encoded = postcard::to_allocvec(message).map_err(io::Error::other)?;
    let parts = || std::iter::once(&encoded[..]).chain(attachments.iter().copied());
    let lengths = std::iter::once(parts().count()).chain(parts().map(<[u8]>::len));
    to.write_all(&lengths.flat_map(|length| (length as u64).to_le_bytes()).collect::<Vec<u8>>())?;
    parts().try_for_each(|part| to.write_all(part))
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<(T, Attachments)> {
    let mut number = || {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    };
    let lengths = (0..number()?).map(|_| number()).collect::<io::Result<Vec<u64>>>()?;
    let mut parts = lengths.into_iter().map(|length| {
        // A backend that has corrupted its process may claim any length, so a start must come first.
        let mut part = Vec::new();
        for end in [length.min(TRUSTED_BYTES), length] {
            let more = end - part.len() as u64;
            part.try_reserve_exact(more as usize)?;
            if from.by_ref().take(more).read_to_end(&mut part)? as u64 != more {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
            }
        }
        Ok(part)
    });
    let encoded = parts.next().transpose()?.unwrap_or_default();
    let message = postcard::from_bytes(&encoded).map_err(io::Error::other)?;
    Ok((message, parts.collect::<io::Result<_>>()?))
}

#[cfg(test)]
mod tests {
    use rldb_abi::{DataType, TensorInfo};
    use rldb_env::Spec;
    use rldb_measure::rollout::EpisodeResult;
    use rldb_policy::internal::Loaded;

    use super::*;
    use crate::protocol::{Answer, Progress};

    fn sent(reply: impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        send(&mut bytes, &Answer::Done(reply), &[&[7; 16]]).map(|()| bytes).unwrap()
    }

    fn is_taken<Reply: DeserializeOwned>(bytes: &[u8]) -> bool {
        receive::<Answer<Reply>>(bytes)
            .map(|(_, all)| assert!(all.concat().len() < bytes.len()))
            .is_ok()
    }

    #[test]
    fn fuzz_worker_replies() {
        let input =
            TensorInfo { name: "observation".into(), data_type: DataType::F32, shape: vec![1, 3] };
        let seeds = [
            sent(Loaded {
                inputs: vec![input],
                settings: vec![Default::default()],
                ..Loaded::default()
            }),
            sent(Progress { finished: vec![EpisodeResult::default()], steps: 200, has_more: true }),
            sent(Spec::default()),
        ];
        rldb_fuzz::Target::new("worker replies").bytes(&seeds, |bytes| {
            is_taken::<Loaded>(bytes) | is_taken::<Progress>(bytes) | is_taken::<Spec>(bytes)
        });
    }

    #[test]
    fn a_long_attachment_arrives_whole_and_a_false_length_takes_no_memory() {
        let (long, mut bytes) = (vec![1; TRUSTED_BYTES as usize + 1], Vec::new());
        send(&mut bytes, &(), &[&long]).unwrap();
        assert!(receive::<()>(&bytes[..]).unwrap().1 == [long]);
        let claim = [1, 1 << 33].map(u64::to_le_bytes).concat();
        assert!(rldb_fuzz::heap::capped(8 << 20, || receive::<()>(&claim[..])).0.is_err());
    }
}
