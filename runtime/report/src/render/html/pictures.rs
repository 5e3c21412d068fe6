//! Episodes as animated GIFs inside the page.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{element, escape};
use crate::document::Picture;

pub fn of(pictures: &[Picture]) -> String {
    let figures: String = pictures.iter().filter_map(figure).collect();
    let hint = match pictures.iter().filter(|picture| picture.gif.is_none()).count() {
        0 => String::new(),
        left_out => format!(
            "<p class=\"hint\">Episodes that the page has no room for: {left_out}. To see one, give \
             its line to rldb-report --output episode.gif.</p>"
        ),
    };
    format!("<div class=\"pictures\">{figures}</div>{hint}")
}

fn figure(picture: &Picture) -> Option<String> {
    let content = match picture.gif.as_ref()? {
        Ok(gif) => format!(
            "<img alt=\"{}\" src=\"data:image/gif;base64,{}\">{}",
            escape(&picture.title).replace('"', "&quot;"),
            BASE64_STANDARD.encode(gif),
            element("p", &picture.notes.join(" "))
        ),
        Err(reason) => element("p", reason),
    };
    Some(format!("<figure>{}{content}</figure>\n", element("figcaption", &picture.title)))
}
