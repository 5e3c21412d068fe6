//! A colour frame to a small grey one, as Stable Baselines3's `WarpFrame` makes it.

use anyhow::{Result, bail, ensure};
use rldb_tensor::pixels::{AreaWeights, GREY_DIVISOR, GREY_WEIGHTS};

use crate::{Part, Spec};

pub struct Warp {
    width: usize,
    down: AreaWeights,
    across: AreaWeights,
    grey: Vec<u32>,
    row: Vec<u64>,
}

impl Warp {
    pub fn new(spec: &mut Spec, rows: usize, columns: usize) -> Result<Warp> {
        let (shape, height, width) = match &mut spec.observation[..] {
            [Part { dtype, shape, .. }] if dtype == "uint8" && matches!(shape[..], [_, _, 3]) => {
                let (height, width) = (shape[0], shape[1]);
                (shape, height, width)
            }
            _ => bail!("it needs RGB frames, of shape [height, width, 3]"),
        };
        ensure!(
            rows <= height && columns <= width,
            "frames of {height}x{width} cannot be enlarged"
        );
        *shape = vec![rows, columns, 1];
        let down = AreaWeights::new(height, rows);
        let across = AreaWeights::new(width, columns);
        Ok(Warp { width, down, across, grey: Vec::new(), row: vec![0; width] })
    }

    pub fn apply(&mut self, frame: &[f64], output: &mut Vec<f64>) {
        self.grey.clear();
        self.grey.extend(frame.as_chunks::<3>().0.iter().map(|colours| {
            let weighted = colours.iter().zip(GREY_WEIGHTS).map(|(&c, w)| u32::from(c as u8) * w);
            (weighted.sum::<u32>() + GREY_DIVISOR / 2) / GREY_DIVISOR
        }));
        let divisor = u64::from(self.down.divisor) * u64::from(self.across.divisor);
        output.clear();
        for (first, weights) in &self.down.spans {
            self.row.fill(0);
            for (line, weight) in self.grey.chunks_exact(self.width).skip(*first).zip(weights) {
                self.row.iter_mut().zip(line).for_each(|(sum, g)| *sum += u64::from(g * weight));
            }
            output.extend(self.across.spans.iter().map(|(first, weights)| {
                let covered = self.row[*first..].iter().zip(weights);
                let sum: u64 = covered.map(|(sum, &weight)| sum * u64::from(weight)).sum();
                ((sum + divisor / 2) / divisor) as f64
            }));
        }
    }
}
