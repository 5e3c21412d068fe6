//! Fuzzes the readers of training logs, with their statistics and their plots.

use std::path::Path;

use rldb_fuzz::Target;

use super::curve::Curve;
use super::draw::{self, Figure, Medium};
use super::folder;
use super::log::Log;
use crate::render::html;

const LOGS: [&str; 5] = [
    "1,100,0.5\n2,200,-1e-05\n3,300,nan\n",
    "Run;;\r\n1;1.000;0,5\r\n2;2.000;-1.234,25",
    "epoch,step,min,mean\n1,10,-1,0.25\n2,20,0,3\n",
    "#{\"t\": 1}\nr,l,t\n0.5,9,1\n-4,9,2\n",
    "time/total_timesteps,rollout/ep_rew_mean,a\n8,0.5,\n9,,x\n",
];

#[test]
fn any_log_is_summed_up_and_drawn_or_refused() {
    let tokens =
        [",", ";", "\t", "\n", "\r", "\"", "inf", "-1.7e308", "5e-324", "step", "r,l", "−"];
    Target::new("training logs: CSV").tokens(&tokens.map(str::as_bytes)).bytes(&LOGS, |bytes| {
        let Ok(log) = Log::parse("a.csv".into(), bytes, None) else {
            return false;
        };
        let Ok(metric) = log.metric(None) else { return false };
        let curve = Curve::new(&log, metric);
        curve.stats();
        // By the input alone, so that a case can be tried again.
        let luck = bytes.iter().fold(0usize, |sum, &it| sum.wrapping_mul(31) ^ usize::from(it));
        let charts = match luck % 3 {
            0 => folder::charts(&log, true),
            _ => super::chart(&[curve], vec![log.name.clone()], luck % 2 == 0, luck % 7)
                .map(|chart| vec![chart]),
        };
        let Ok(charts) = charts else { return false };
        let figure = Figure { title: None, charts };
        // The dearer formats get fewer of the inputs.
        match luck % 1999 {
            0 => drop(Medium::Png.render(figure).unwrap()),
            1..100 => drop(Medium::Svg.render(figure).unwrap()),
            100..200 => drop(Medium::Terminal.render(figure).unwrap()),
            200..300 => drop(html::body(&draw::page(figure))),
            _ => {}
        }
        true
    });
}

#[test]
fn any_parameters_are_printed_safely_or_refused() {
    let seeds = [r#"{"config": {"gamma": 0.99, "a": {}}, "n": [1, "b"]}"#, "{\"clip\": Infinity}"];
    let tokens: [&[u8]; 4] = [b"{\"a\":", b"}", b"\\u001b", b"\xff\xfe"];
    Target::new("training logs: params.json").tokens(&tokens).bytes(&seeds, |bytes| {
        let lines = folder::parameters(Path::new("params.json"), bytes);
        lines.inspect(|lines| assert!(!lines.contains('\x1b'))).is_ok()
    });
}
