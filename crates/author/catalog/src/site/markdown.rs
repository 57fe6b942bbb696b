//! Renders publishers' Markdown as safe HTML. Embedded HTML is escaped, and images become links.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use crate::urls::is_url;

pub(super) fn render(markdown: &str) -> Markup {
    // This stack records, for each open link, whether it was kept.
    let mut links = Vec::new();
    // The page itself uses `h1` and `h2`, so these headings start at `h3`.
    let lower =
        |level| HeadingLevel::try_from(level as usize + 1).unwrap_or(HeadingLevel::H6).max(HeadingLevel::H3);
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter_map(|event| {
            Some(match event {
                Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
                Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
                Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
                Event::Start(Tag::Heading { level, id, classes, attrs }) => {
                    Event::Start(Tag::Heading { level: lower(level), id, classes, attrs })
                }
                Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lower(level))),
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id }
                    | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    let is_safe =
                        is_url(&dest_url) || dest_url.starts_with("mailto:") || link_type == LinkType::Email;
                    let is_kept = is_safe && !links.contains(&true);
                    links.push(is_kept);
                    is_kept.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    links.pop()?.then_some(Event::End(TagEnd::Link))?
                }
                other => other,
            })
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn markdown_can_neither_run_nor_load_anything() {
        for (markdown, expected) in [
            ("<script>x()</script>", "<p>&lt;script&gt;x()&lt;/script&gt;</p>\n"),
            ("a <b onclick=x>", "<p>a &lt;b onclick=x&gt;</p>\n"),
            ("[a](javascript:x) [b](//b.example)", "<p>a b</p>\n"),
            ("![a](https://a.example/a.png)", "<p><a href=\"https://a.example/a.png\">a</a></p>\n"),
            ("[![a](https://a.example)](https://b.example)", "<p><a href=\"https://b.example\">a</a></p>\n"),
            ("# a", "<h3>a</h3>\n"),
        ] {
            assert_eq!(render(markdown).0, expected);
        }
    }
}
