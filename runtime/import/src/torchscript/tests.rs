//! What is refused, and the form of the graph. `tests/python` compares actions with PyTorch's.

use std::path::Path;

use anyhow::Result;
use rldb_onnx::{Port, shape_text};
use rldb_record::ErrorCode;

use crate::fuzz::{fixture, with_member};
use crate::{Format, Imported, Options};

const EMPTY_MODULE: &[u8] = b"\x80\x02c__torch__\nM\n)\x81}b.";

fn archive(data: &[u8], code: &str) -> Vec<u8> {
    let members = [
        ("p/constants.pkl", &b"\x80\x02)."[..]),
        ("p/data.pkl", data),
        ("p/code/__torch__.py", b""),
    ];
    let members = members.map(|(name, contents)| (name.to_owned(), contents.to_vec()));
    with_member(&members.into(), ".py", code.as_bytes())
}

fn with_forward(body: &str) -> Vec<u8> {
    let start = "class M(Module):\n  def forward(self: __torch__.M,\n    x: Tensor) -> Tensor:";
    archive(EMPTY_MODULE, &format!("{start}\n    {}\n    return x\n", body.replace('\n', "\n    ")))
}

fn import(bytes: &[u8], size: Option<usize>) -> Result<Imported> {
    let obs_shapes = Vec::from_iter(size.map(|size| (None, vec![size])));
    let options = Options { obs_shapes, ..Options::default() };
    Format::of(Path::new("any name"), bytes).unwrap().import(Path::new(""), bytes, &options)
}

fn import_fixture(name: &str, size: Option<usize>) -> Result<Imported> {
    import(&fixture(&format!("torchscript/{name}.pt")), size)
}

#[track_caller]
fn assert_refused(result: Result<Imported>, code: ErrorCode, words: &str) {
    let error = result.err().expect("it is refused");
    assert_eq!(error.downcast_ref::<rldb_record::Error>().map(|it| it.code), Some(code), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

fn ports(imported: &Imported) -> String {
    let text = |port: &Port| format!("{} {}", port.name, shape_text(port.dims()));
    Vec::from_iter(imported.model.inputs().iter().chain(imported.model.outputs()).map(text))
        .join("; ")
}

#[test]
fn a_normalised_mlp_is_as_plain_as_an_export() {
    let imported = import_fixture("mlp_scripted", None).unwrap();
    let nodes = imported.model.graph().nodes.iter().map(|node| &*node.op_type);
    assert_eq!(Vec::from_iter(nodes), ["Sub", "Div", "Clip", "Gemm", "Elu", "Gemm"]);
    assert_eq!(ports(&imported), "observation [batch, 6]; action [batch, 3]");
}

#[test]
fn state_in_another_order_than_the_arguments_is_refused() {
    let code = "class M(Module):\n  def forward(self: __torch__.M, x: Tensor, h: Tensor, c: Tensor) -> Tensor:\n    return (torch.add(h, c), x, h)\n";
    let bytes = archive(EMPTY_MODULE, code);
    let shapes = [("x", vec![6]), ("c_in", vec![1, 6]), ("h_in", vec![1, 6])];
    let obs_shapes = Vec::from(shapes.map(|(name, shape)| (Some(name.to_owned()), shape)));
    let options = Options { obs_shapes, ..Options::default() };
    let result = super::FORMAT.import(Path::new(""), &bytes, &options);
    assert_refused(result, ErrorCode::ObservationShape, "order of (x, h, c)");
}

#[test]
fn state_has_its_attributes_name_and_shape() {
    let lstm = ports(&import_fixture("lstm_layers_scripted", None).unwrap());
    assert!(lstm.contains("cell_state_in [2, batch, 4]; hidden_state_in [2, batch, 4]; action"));
    let history = import_fixture("history_scripted", None).unwrap();
    assert!(ports(&history).ends_with("history_out [batch, 3, 6]; started_out [batch, 1]"));
    assert_eq!(history.warnings.len(), 1, "its `reset` differs from its stored state");
}

#[test]
fn code_for_one_observation_is_not_given_a_batch() {
    for body in [
        "_0 = torch.mul_(torch.slice(x, 0, 3, 6), 2.)",
        "_0 = torch.mul_(torch.slice(x, 0, -3), 2.)",
        "x = torch.softmax(x, 0)",
        "x = torch.flip(x, [0])",
    ] {
        // Only an observation with no batch axis becomes a vector of 6 here.
        let body = format!("x = torch.tanh(x)\n{body}\nx = torch.ones([torch.size(x, 0)])");
        let imported = import(&with_forward(&body), Some(6)).unwrap();
        assert!(ports(&imported).ends_with("action [batch, 6]"), "{body}");
    }
}

#[test]
fn a_size_that_the_weights_leave_open_or_rule_out_is_asked_for() {
    let code = ErrorCode::ObservationShape;
    assert_refused(import_fixture("prefix_scripted", None), code, "several sizes");
    assert_refused(import_fixture("mlp_scripted", Some(7)), code, "shape [7]");
    let every_other = "_0 = torch.view(torch.slice(x, 1, None, None, 2), [1, 5])";
    assert_refused(import(&with_forward(every_other), None), code, "");
    let any_frames = "x = torch.mean(torch.view(x, [1, -1, 7]), [1])";
    assert_refused(import(&with_forward(any_frames), None), code, "several sizes");
    assert!(ports(&import_fixture("prefix_scripted", Some(9)).unwrap()).contains("[batch, 9]"));
}

#[test]
fn the_length_of_the_name_that_a_file_was_saved_under_is_of_no_account() {
    const END_BYTES: usize = 22;
    for length in 1..40 {
        let mut bytes =
            with_member(&vec![("n".repeat(length), vec![]), ("b".into(), vec![])], "b", b"");
        // PyTorch has its zip64 records here, although nothing points to them.
        let end = bytes.split_off(bytes.len() - END_BYTES);
        let bytes = [bytes, vec![0; 76], end].concat();
        assert_eq!(crate::archive::Archive::open(&bytes).unwrap().names().len(), 2);
    }
}

#[test]
fn a_file_that_is_cut_short_is_called_so() {
    let whole = fixture("torchscript/mlp_scripted.pt");
    let error = import(&whole[..whole.len() / 2], None).err().unwrap();
    assert!(error.to_string().contains("truncated"), "{error}");
}

#[test]
fn what_is_outside_the_subset_is_refused_by_name() {
    for (body, words) in [
        ("x = torch.fft_fft(x)", "torch.fft_fft"),
        ("x = torch.dropout(x, 0.5, True)", "at random with torch.dropout"),
        ("x = torch.normal_(x)", "at random"),
        ("x = torch.tanh(x, out=x)", "torch.tanh with unusual arguments"),
        ("x = torch.to(x, 5)", "narrow"),
        ("_0 = bool(torch.sum(x))", "a tensor's value"),
        ("self.count = 1", "'count'"),
        ("a = torch.to(x, 3)\nx = torch.to(a, 4)\n_0 = torch.add_(a, 1)", "a view or a copy"),
        ("_0 = torch.copy_(torch.slice(x, 1, 1), torch.slice(x, 1, 0, -1))", "overlaps"),
        ("x = x + 1", "`x = x + 1`"),
    ] {
        assert_refused(import(&with_forward(body), Some(6)), ErrorCode::NeedsPytorch, words);
    }
    assert!(import(&with_forward("if False:\n  x = x + torch.fft_fft(x)"), Some(6)).is_ok());
    assert!(import(&with_forward("x = torch.add(x, 0.5, 1)"), Some(6)).is_ok());
    let exported =
        with_member(&vec![("p/archive_format".to_owned(), Vec::new())], "format", b"pt2");
    assert_refused(import(&exported, None), ErrorCode::NeedsCode, "torch.export");
}

#[test]
fn a_program_that_would_never_end_or_fill_the_memory_stops_at_a_limit() {
    let nested = format!("x = {}x{}", "[".repeat(100_000), "]".repeat(100_000));
    for (body, words) in [
        ("while True:\n  pass", "steps"),
        ("x = (self).forward(x, )", "nested calls"),
        ("while True:\n  x = torch.tanh(x)", "nodes"),
        ("a = [1]\nwhile True:\n  a = torch.add(a, a)", "memory"),
        ("x = torch.zeros([10000, 10000])", "memory"),
        ("x = torch.expand(x, [1000000, 1000000, 6])", "elements"),
        (&nested, "statement"),
    ] {
        assert_refused(import(&with_forward(body), Some(6)), ErrorCode::NeedsPytorch, words);
    }
}

#[test]
fn a_file_that_names_other_code_runs_none_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("mark").display().to_string();
    let text = [b"X", &(mark.len() as u32).to_le_bytes()[..], mark.as_bytes()].concat();
    let pickle =
        [b"\x80\x02c__torch__\nM\n)\x81}X\x01\0\0\0acos\nmkdir\n", &text[..], b"\x85Rsb."].concat();
    for (file, name) in [
        (archive(&pickle, "class M(Module):\n  a : int\n"), "os.mkdir"),
        (with_forward(&format!("torch.save(x, \"{mark}\")")), "torch.save"),
        (with_forward(&format!("_0 = open(\"{mark}\", \"w\")")), "open"),
        (with_forward(&format!("ops.custom.write(\"{mark}\")")), "ops.custom.write"),
    ] {
        assert_refused(import(&file, Some(6)), ErrorCode::NeedsPytorch, name);
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
