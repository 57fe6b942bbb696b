//! Splits an entry's README into its opening paragraph and the rest.

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};

pub(crate) struct Readme<'a> {
    /// The first paragraph as plain text, with code in backticks. It is empty if the README does
    /// not start with a paragraph.
    pub opening: String,
    /// The README without its title and badges.
    body: &'a str,
    /// The text after the opening. It includes the opening if that has links, which plain text
    /// would lose.
    rest: &'a str,
}

impl<'a> Readme<'a> {
    pub(crate) fn parse(markdown: &'a str) -> Self {
        let (mut events, mut start) = (Parser::new(markdown).into_offset_iter(), 0);
        while let Some((Event::Start(block), range)) = events.next() {
            let inner = events.by_ref().map(|it| it.0).take_while(|it| *it != Event::End(block.to_end()));
            let (opening, has_link) = plain_text(inner);
            match block {
                Tag::Heading { level: HeadingLevel::H1, .. } if start == 0 => {}
                Tag::Paragraph if opening.is_empty() => {}
                Tag::Paragraph if !opening.starts_with('|') => {
                    let body = markdown[start..].trim();
                    return Self {
                        opening,
                        body,
                        rest: if has_link { body } else { markdown[range.end..].trim() },
                    };
                }
                _ => break,
            }
            start = range.end;
        }
        let body = markdown[start..].trim_start_matches('\n').trim_end();
        Self { opening: String::new(), body, rest: body }
    }

    /// Returns the text to show below the title and `description`, without repeating the
    /// description.
    pub(crate) fn after(&self, description: &str) -> &'a str {
        if self.opening == description { self.rest } else { self.body }
    }
}

/// Returns the text without images, and whether it had a link or an image.
fn plain_text<'a>(events: impl Iterator<Item = Event<'a>>) -> (String, bool) {
    let (mut text, mut images, mut has_link) = (String::new(), 0, false);
    for event in events {
        match event {
            Event::Start(Tag::Image { .. }) => (images, has_link) = (images + 1, true),
            Event::End(TagEnd::Image) => images -= 1,
            _ if images > 0 => {}
            Event::Start(Tag::Link { .. }) => has_link = true,
            Event::Text(words) | Event::InlineHtml(words) => text.push_str(&words),
            Event::Code(code) => text.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => text.push(' '),
            _ => {}
        }
    }
    (text.split_whitespace().collect::<Vec<_>>().join(" "), has_link)
}

#[cfg(test)]
mod tests {
    use super::Readme;

    #[test]
    fn the_opening_is_the_first_paragraph_of_words() {
        for (markdown, opening, rest) in [
            ("# a\n\nSays\nhello.\n\nMore.\n", "Says hello.", "More."),
            ("# a\n[![ci](b.svg)](c)\n\n**Says** `hi`.\n\nMore.", "Says `hi`.", "More."),
            ("a\n===\nSays hello.\n## Use\n", "Says hello.", "## Use"),
            ("Like [b](https://b.example).", "Like b.", "Like [b](https://b.example)."),
            ("# a\n\n## Use\n\nCall it.", "", "## Use\n\nCall it."),
            ("# a\n\n| b |\n|---|\n", "", "| b |\n|---|"),
        ] {
            let readme = Readme::parse(markdown);
            assert_eq!((&*readme.opening, readme.after(opening)), (opening, rest), "{markdown}");
        }
    }
}
