//! What to make of the records.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow};

use crate::render::Format;

#[derive(Debug, Clone, Copy)]
pub enum Form {
    Tables(Format),
    Csv,
    Gif,
    Play,
}

impl FromStr for Form {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Form, Self::Err> {
        match name {
            "terminal" | "table" | "text" | "txt" => Ok(Form::Tables(Format::Terminal)),
            "markdown" | "md" => Ok(Form::Tables(Format::Markdown)),
            "html" | "htm" => Ok(Form::Tables(Format::Html)),
            "csv" => Ok(Form::Csv),
            "gif" => Ok(Form::Gif),
            "play" => Ok(Form::Play),
            _ => Err("expected terminal, markdown, html, csv, gif or play"),
        }
    }
}

impl Form {
    pub fn for_file(path: Option<&Path>) -> Result<Form> {
        let Some(path) = path else { return Ok(Form::Tables(Format::Terminal)) };
        path.extension().unwrap_or_default().to_string_lossy().to_lowercase().parse().map_err(|_| {
            anyhow!(
                "the format of {} is not known; use .md, .html, .csv, .txt or .gif, or give --format",
                path.display()
            )
        })
    }
}
