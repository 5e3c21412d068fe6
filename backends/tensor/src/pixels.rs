//! Grey and resize as OpenCV does them, in whole numbers so that every backend agrees.

/// `cvtColor`'s weights of red, green and blue, over [`GREY_DIVISOR`]. Halves round up.
pub const GREY_WEIGHTS: [u32; 3] = [9798, 19235, 3735];
pub const GREY_DIVISOR: u32 = 1 << 15;

/// `INTER_AREA` along one axis, for shrinking: each output is the mean of the inputs it covers.
#[derive(Debug, Clone)]
pub struct AreaWeights {
    /// For each output: the first input that it covers, and the weight of each from there on.
    pub spans: Vec<(usize, Vec<u32>)>,
    /// The sum of any span's weights.
    pub divisor: u32,
}

impl AreaWeights {
    pub fn new(from: usize, to: usize) -> AreaWeights {
        let divides_both = |d: &usize| from.is_multiple_of(*d) && to.is_multiple_of(*d);
        let common = (1..=to).rev().find(divides_both).unwrap_or(1);
        // These are the lengths of one input pixel and one output pixel, in the largest unit that
        // makes both of them whole numbers.
        let input = to / common;
        let output = from / common;
        let span = |index: usize| {
            let (start, end) = (index * output, (index + 1) * output);
            let overlap = |at: usize| (end.min((at + 1) * input) - start.max(at * input)) as u32;
            (start / input, (start / input..end.div_ceil(input)).map(overlap).collect())
        };
        AreaWeights { spans: (0..to).map(span).collect(), divisor: output as u32 }
    }
}
