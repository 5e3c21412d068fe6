//! Command lines are parsed, and nothing is run.

use rldb_fuzz::Target;

use crate::Program;

#[test]
fn a_command_line_is_taken_or_refused() {
    let seeds = [
        "benchmark a.onnx --rate=50 --cpu 2,3 --obs-shape x=3,84,84 --lock-memory -o=a.md",
        "export a.zip --action-low [-1,-inf] --raw-frames 210,160 --opset 17",
        "tune a.zip --reward-tolerance 5% --state a=b --backend-option ort:provider=cpu",
        "zoo --shard 1/4 --timeout 0.5 -n 9",
    ];
    let tokens: &[&[u8]] = &[b" ", b"=", b"--", b",", b"/", b"-h", b"0", "é".as_bytes()];
    Target::new("command line of rldb").tokens(tokens).bytes(&seeds, |bytes| {
        let words = Vec::from_iter(String::from_utf8_lossy(bytes).split(' ').map(String::from));
        rldb_program::parse::<Program>("rldb", &words).is_ok()
    });
}
