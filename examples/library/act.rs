//! act MODEL [BACKEND] <observations.txt
use rldb_policy::{Options, Policy};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = std::env::args().nth(1).ok_or("name a model")?;
    let mut options = Options::default();
    options.backend = std::env::args().nth(2);
    let mut policy = Policy::open_with(model, &options)?;
    for line in std::io::stdin().lines() {
        let observation: Result<Vec<f32>, _> = line?.split_whitespace().map(str::parse).collect();
        let action: Vec<String> = policy.act(&observation?)?.iter().map(f32::to_string).collect();
        println!("{}", action.join(" "));
    }
    Ok(())
}
