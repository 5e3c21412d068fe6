//! `rldb-report stats`, `plot` and `plot-all`.

use rldb_tests::{Run, Sandbox, files_under, reference_data};

const HOSTILE: &str = "</script><b>|=1+1&";

fn with_logs() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("run/loss.csv", "1,100,-4.0\n2,200,2.0\n3,300,-4.0\n4,400,2.0\n");
    sandbox.write("run/w_grad.csv", "epoch,step,min,max,mean,std\n1,100,-1.0,1.0,0.25,0.5\n");
    sandbox.write("run/params.json", r#"{"config": {"gamma": 0.99, "name": "a\u001b[2J"}}"#);
    sandbox
}

/// The last epoch, the total steps, the maximum, the minimum and the standard deviation.
fn figures(run: Run) -> Vec<f64> {
    let stats = run.exits(0).stdout;
    stats.lines().skip(2).map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn stats_are_the_same_after_a_spreadsheet_has_saved_the_log() {
    let sandbox = with_logs();
    let text = "\u{feff}Run 1;;\r\n1;100;-4,0\r\n2;200;2,0\r\n;;\r\n3;300;-4,0\r\n4;400;2,0\r\n";
    sandbox.write("utf8.csv", text);
    sandbox.write("utf16.csv", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for file in ["run/loss.csv", "utf8.csv", "utf16.csv", "- < utf8.csv"] {
        let run = sandbox.run(&format!("rldb-report stats {file}"));
        assert_eq!(figures(run), [4.0, 400.0, 2.0, -4.0, 3.0], "{file}");
    }
}

#[test]
fn what_is_unclear_or_not_finite_is_said() {
    let sandbox = Sandbox::default();
    sandbox.write("a.csv", "1;10;1,234\n");
    sandbox.run("rldb-report stats a.csv").exits(2).says(&["a.csv", "--decimal"]);
    assert_eq!(figures(sandbox.run("rldb-report stats a.csv --decimal comma"))[2], 1.234);
    sandbox.write("b.csv", "1,10,1.5\n2,20,nan\n3,30,\n4,40,2.5\n5,50,7");
    let run = sandbox.run("rldb-report plot b.csv").exits(0).says(&["NaN", "empty", "line 5"]);
    run.prints(&["nan (2.5 of the finite values)"]);
}

#[test]
fn a_reward_log_counts_episodes_and_has_other_columns() {
    let sandbox = Sandbox::default();
    let evaluate = "rldb evaluate pendulum.onnx --env Pendulum-v1 --n-episodes 3 --reward-log logs";
    let evaluation = sandbox.run(evaluate).exits(0).only("evaluation");
    let stats = "rldb-report stats $(find logs* -type f)";
    let found = figures(sandbox.run(stats));
    assert_eq!(found[..2], [3.0, 600.0]);
    assert!((found[4] - evaluation["std_reward"].as_f64().unwrap()).abs() < 1e-5);
    assert_eq!(figures(sandbox.run(&format!("{stats} --column l")))[2..], [200.0, 200.0, 0.0]);
    sandbox.run(&format!("{stats} --column x")).exits(2).says(&["one of: r, l, t"]);
}

#[test]
fn the_flags_of_plot_show_in_the_terminal() {
    let sandbox = with_logs();
    let plot = |flags: &str| sandbox.run(&format!("rldb-report plot run/loss.csv {flags}"));
    let flags = "run/w_grad.csv --label one --label=--a=b --show-steps --show-max --title T \
                 --ylabel gain --xlim=-500 500 --ylim -20 10";
    let parts = ["** one", "oo --a=b", "max 2.00", "steps\n", "T\n", "gain\n", "-20 ┤", "-400"];
    assert!(!plot(flags).exits(0).prints(&parts).stdout.contains('\x1b'));
    // The means are -4, then -1 three times.
    plot("").exits(0).prints(&["-1.0 ┤", "run/loss.csv", "epochs"]);
    plot("--window 0").exits(0).prints(&[" 2 ┤"]);
    plot("--ylim 50 60").exits(0).says(&["no point lies within the limits"]);
    plot("--xlim 1").exits(2).says(&["two numbers"]);
    plot("--label a --label b").exits(2).says(&["once for each path"]);
}

#[test]
fn a_saved_plot_keeps_text_as_text() {
    let sandbox = with_logs();
    let plot = |text: &str, file: &str| {
        let flags = format!("--title '{text}' --label '{text}' --ylabel '{text}' --save {file}");
        sandbox.run(&format!("rldb-report plot run/loss.csv {flags}")).exits(0);
        sandbox.read(file)
    };
    let svg = String::from_utf8(plot(HOSTILE, "a.svg")).unwrap();
    assert_eq!(svg.matches("&lt;/script&gt;&lt;b&gt;|=1+1&amp;").count(), 3);
    assert!(!String::from_utf8(plot(HOSTILE, "a.html")).unwrap().contains("</script><b>"));
    let png = plot("ab", "a.png");
    assert!(png.starts_with(b"\x89PNG") && png != plot("ba", "b.png"), "the text is drawn");
}

#[test]
fn a_plot_is_never_saved_over_its_log() {
    let sandbox = with_logs();
    sandbox.write("log.svg", "1,1,1\n");
    sandbox.run("rldb-report plot log.svg --save log.svg").exits(2).says(&["is an input"]);
    assert_eq!(sandbox.text("log.svg"), "1,1,1\n");
    sandbox.run("rldb-report plot log.svg --save a.pdf").exits(2).says(&[".png"]);
}

#[test]
fn plot_all_prints_the_parameters_and_draws_what_it_can_read() {
    let sandbox = with_logs();
    sandbox.write("run/progress.csv", "time/total_timesteps,train/kl,eval/x\n8,0.5,\n9,,3\n");
    let parts = ["config.gamma=0.99", " loss", "w_grad", "std", "train/kl", "eval/x"];
    let run = sandbox.run("rldb-report plot-all run").exits(0).prints(&parts);
    assert!(!run.stdout.contains('\x1b'));
    sandbox.write("run/bad.csv", "1,100,oops\n");
    sandbox.run("rldb-report plot-all run --save all.svg").exits(2).says(&["bad.csv: line 1"]);
    assert!(sandbox.text("all.svg").contains("w_grad"));
    sandbox.run("rldb-report plot-all .").exits(2).says(&["no CSV files"]);
}

const NUMPY_STATS: &str = r##"
import sys
import numpy as np

for path in sys.argv[1:]:
    lines = [line for line in open(path) if not line.startswith("#")]
    names = [] if lines[0][0].isdigit() else lines.pop(0).strip().split(",")
    rows = np.genfromtxt(lines, delimiter=",", ndmin=2).T
    column = dict(zip(names or ["epoch", "step", "mean"], rows))
    if "r" in column:
        epoch, steps, values = len(lines), column["l"].sum(), column["r"]
    elif "epoch" in column:
        epoch, steps, values = column["epoch"][-1], column["step"][-1], column["mean"]
    else:
        epoch, steps = column["time/iterations"][-1], column["time/total_timesteps"][-1]
        values = column["rollout/ep_rew_mean"]
    print(epoch, steps, values.max(), values.min(), values.std())
"##;

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_log_of_the_reference_data_plots_and_its_stats_agree_with_numpy() {
    let sandbox = Sandbox::default();
    let logs = files_under(&reference_data().join("logs"), ".csv");
    let quoted: Vec<String> = logs.iter().map(|log| format!("'{}'", log.display())).collect();
    sandbox.write("expected.py", NUMPY_STATS);
    let python = format!("\"${{RLDB_PYTHON:-python3}}\" expected.py {}", quoted.join(" "));
    let expected = sandbox.run(&python).exits(0).stdout;
    assert!(!logs.is_empty() && expected.lines().count() == logs.len());
    for (log, expected) in quoted.iter().zip(expected.lines()) {
        let found = figures(sandbox.run(&format!("rldb-report stats {log}")));
        let expected: Vec<f64> = expected.split(' ').map(|word| word.parse().unwrap()).collect();
        assert_eq!(found[..4], expected[..4], "{log}");
        assert!((found[4] - expected[4]).abs() <= 1e-12 * expected[4], "{log}");
        let run = sandbox.run(&format!("rldb-report plot {log} --save a.svg")).exits(0);
        assert!(run.stderr.is_empty() && sandbox.text("a.svg").contains("#0072b2"), "{log}");
    }
    let folders: std::collections::BTreeSet<_> = logs.iter().flat_map(|log| log.parent()).collect();
    for folder in folders {
        let run = sandbox.run(&format!("rldb-report plot-all '{}' --save a.svg", folder.display()));
        assert_eq!(run.exits(0).stderr, "");
    }
}
