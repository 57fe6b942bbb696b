//! The guide's transcript is true, from its first command to its last.

use crate::support::Desk;
use crate::support::manual::{follow, page};

#[test]
fn the_guide_is_true() {
    let desk = Desk::new();
    desk.passes("ln -s work/site site");
    follow(&desk, &page("docs/sharing.md").replace("https://fn.acme.example", &desk.serve()));
}
